package oldpresets

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/host/program"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// answersDir is in the state directory. Its last name is the format's version.
const answersDir = "registries/v1"

// tool returns a program, or "", and the PATH to give it.
func (f Finder) tool(name string) (found, search string) {
	value, _ := f.Getenv("PATH")
	finder := program.Finder{Path: value, Dir: "/", IsHostile: f.IsHostile}
	finder.Path = strings.Join(finder.Dirs("node", "npm", "go"), ":")
	found, _ = finder.Find(name)
	return found, finder.Path
}

// managerVariables are what a version manager's shim needs to find the real tool.
var managerVariables = []string{"HOME", "VOLTA_HOME", "ASDF_DATA_DIR", "MISE_DATA_DIR", "XDG_DATA_HOME", "XDG_CONFIG_HOME", "PREFIX"}

// ask runs a tool outside the workspace, once for each build of that tool.
func (s *search) ask(argv []string, env ...string) string {
	tool, search := s.tool(argv[0])
	if tool == "" {
		s.LacksTool = true
		s.warn("%s is not on PATH and no registry is set, so this stands for no host", argv[0])
		return ""
	}
	for _, name := range managerVariables {
		if dir := s.PathVariable(name, ""); dir != "" && !s.isTrusted(hostfs.Resolve(dir)) {
			s.warn("%s is not asked for its registry, as a sandboxed command can change $%s; name the host instead", argv[0], name)
			return ""
		} else if dir != "" {
			env = append(env, name+"="+dir)
		}
	}
	file := s.answerFile(tool, slices.Concat(argv, env))
	var kept struct {
		Answer string `json:"answer"`
	}
	if data, err := hostfs.ReadFile(file, maxFileSize); err == nil && json.Unmarshal(data, &kept) == nil {
		return kept.Answer
	}
	const patience = 20 * time.Second
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, tool, argv[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = "/", slices.Concat(env, []string{"PATH=" + search}), time.Second
	output, err := cmd.Output()
	if err != nil {
		s.warn("`%s` failed (%v); name the host instead", strings.Join(argv, " "), err)
		return ""
	}
	kept.Answer = string(output)
	if data, _ := json.Marshal(kept); file != "" {
		keep(file, data)
	}
	return kept.Answer
}

func (s *search) answerFile(tool string, question []string) string {
	info, err := os.Stat(tool)
	if err != nil || s.StateDir() == "" {
		return ""
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %d %d", hostfs.Resolve(tool).Path, question, info.Size(), info.ModTime().UnixNano()))
	return fmt.Sprintf("%s/%s/%s-%x.json", s.StateDir(), answersDir, question[0], sum[:8])
}

// keep may fail: the tool is then asked again.
func keep(file string, data []byte) {
	if output, err := hostfs.OpenState(file); err == nil {
		_, _ = output.Replace(data), output.Close()
	}
}
