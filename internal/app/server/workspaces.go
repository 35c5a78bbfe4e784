package server

import (
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// fixWorkspaces resolves both folders once, so that no link that is made later can move them.
func (s *Server) fixWorkspaces() (err error) {
	sources, host := &s.operator.sources, s.options.Host
	if s.options.Workspaces == "" {
		sources.Workspace, err = config.FindWorkspace(host, sources.Workspace)
		return err
	}
	place := hostfs.Resolve(host.Abs(s.options.Workspaces))
	if sources.Workspace != "" {
		return errors.New("give --workspace or --workspaces, and not both")
	}
	if !place.Mode.IsDir() {
		return fmt.Errorf("--workspaces: %s is not a directory; make it first", s.options.Workspaces)
	} else if paths.Within(hostfs.Resolve(host.Home).Path, place.Path) {
		return fmt.Errorf("--workspaces: a caller could take any folder of %s; give one that holds only workspaces", place.Path)
	}
	s.options.Workspaces = place.Path
	sources.Workspace, err = s.workspaceNamed("default")
	return err
}

func (s *Server) isInWorkspaces(name string) bool {
	return s.options.Workspaces != "" && paths.Within(name, s.options.Workspaces)
}

// workspaceNamed makes the folder. It takes only children: a deeper one could be a protected folder of another.
func (s *Server) workspaceNamed(name string) (string, error) {
	switch {
	case name == "":
		return s.operator.sources.Workspace, nil
	case s.options.Workspaces == "":
		return "", failf(http.StatusForbidden, "this server has one workspace; to offer more, start it with --workspaces DIR")
	case len(name) > 100 || name[0] == '.' || strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "":
		return "", failf(http.StatusBadRequest, "a workspace's name has up to 100 letters, digits, -, _ and dots, and no dot first")
	}
	dir := path.Join(s.options.Workspaces, name)
	if err := hostfs.MakeDir(dir, 0o777); err != nil {
		return "", failf(http.StatusBadRequest, "the workspace %s must be a plain folder: %v", name, err)
	}
	return dir, nil
}
