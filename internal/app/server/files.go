package server

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

func (s *Server) fileOf(r *request) (files *cordon.Files, name string, err error) {
	box, p, err := s.policyOf(r)
	if err != nil {
		return nil, "", err
	}
	if name = r.URL.Query().Get("path"); name == "" || strings.ContainsRune(name, 0) {
		return nil, "", failf(http.StatusBadRequest, "name the file as ?path=PATH, absolute or from the workspace")
	}
	return p.Files(), inWorkspace(box, name), nil
}

// noteRefusal publishes the block of a file request. A command's blocks are published as it runs.
func (s *Server) noteRefusal(r *request, err error) error {
	if blocked, ok := errors.AsType[*cordon.BlockedError](err); ok {
		block := blocked.Block
		block.What = brief(block.What)
		block.Hint = brief(block.Hint)
		s.metrics.blocks.add(block.Category)
		s.events.publish(event{Type: "block", Sandbox: r.PathValue("id"), Block: &block})
	}
	return err
}

func (s *Server) readFile(w http.ResponseWriter, r *request) error {
	files, name, err := s.fileOf(r)
	if err != nil {
		return err
	}
	file, err := files.Open(name)
	if err != nil {
		return s.noteRefusal(r, err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.IsDir() {
		return failf(http.StatusBadRequest, "%s is a folder; list it with a command", name)
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", "attachment")
	w.Header().Set("Content-Length", strconv.FormatInt(info.Size(), 10))
	_, _ = io.CopyN(deadlineWriter{w}, file, info.Size()) // Content-Length tells the client if this falls short
	return nil
}

func (s *Server) writeFile(w http.ResponseWriter, r *request) error {
	files, name, err := s.fileOf(r)
	if err != nil {
		return err
	}
	isProgram, err := strconv.ParseBool(cmp.Or(r.URL.Query().Get("executable"), "false"))
	if err != nil {
		return failf(http.StatusBadRequest, "executable must be true or false")
	}
	// Read the whole body first, so that a request that breaks off leaves the old file.
	data, err := readBody(w, r, maxBody)
	if err != nil {
		return err
	}
	if err = save(files, name, data, isProgram); errors.Is(err, fs.ErrNotExist) {
		if err = files.MkdirAll(path.Dir(name), 0o777); err == nil {
			err = save(files, name, data, isProgram)
		}
	}
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return s.noteRefusal(r, err)
}

func save(files *cordon.Files, name string, data []byte, isProgram bool) error {
	if !isProgram {
		return files.WriteFile(name, data, 0o666)
	}
	if err := files.WriteFile(name, data, 0o777); err != nil {
		return err
	}
	info, err := files.Stat(name)
	if err != nil {
		return err
	}
	mode := info.Mode().Perm() | info.Mode().Perm()&0o444>>2
	if mode == info.Mode().Perm() {
		return nil
	}
	file, err := files.OpenFile(name, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(file.Chmod(mode), file.Close())
}

// listTools lists the programs that every sandbox finds first on its PATH.
//
//nolint:forbidigo // it opens no file, and only lists a folder in the user's data directory
func (s *Server) listTools(w http.ResponseWriter, _ *request) error {
	type tool struct {
		Name     string    `json:"name"`
		Size     int64     `json:"size"`
		Modified time.Time `json:"modified"`
	}
	tools := []tool{}
	dir := s.options.Host.ToolsDir()
	entries, err := os.ReadDir(dir)
	if err != nil && !hostfs.IsAbsent(err) {
		return err
	}
	for _, entry := range entries {
		if info, err := os.Stat(path.Join(dir, entry.Name())); err == nil && info.Mode().IsRegular() {
			tools = append(tools, tool{entry.Name(), info.Size(), info.ModTime().UTC()})
		}
	}
	return reply(w, http.StatusOK, map[string]any{"dir": dir, "tools": tools})
}
