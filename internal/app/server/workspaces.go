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

// fixWorkspaces resolves --workspace and --workspaces once, so that a link that is made later cannot move them.
func (s *Server) fixWorkspaces() (err error) {
	sources := &s.operator.sources
	host := s.options.Host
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
	}
	if paths.Within(hostfs.Resolve(host.Home).Path, place.Path) {
		return fmt.Errorf("--workspaces: a caller could take any folder of %s; give one that holds only workspaces",
			place.Path)
	}
	s.options.Workspaces = place.Path
	sources.Workspace, err = s.workspaceNamed("default")
	return err
}

func (s *Server) isInWorkspaces(name string) bool {
	return s.options.Workspaces != "" && paths.Within(name, s.options.Workspaces)
}

// workspaceNamed returns the folder for a caller's name, and makes it if need be. Only a direct child will do: a deeper
// folder could be a protected one in another workspace.
func (s *Server) workspaceNamed(name string) (string, error) {
	const allowed = "abcdefghijklmnopqrstuvwxyz0123456789-_."
	switch {
	case name == "":
		return s.operator.sources.Workspace, nil
	case s.options.Workspaces == "":
		return "", failf(http.StatusForbidden,
			"this server has one workspace; to offer more, start it with --workspaces DIR")
	case len(name) > 100 || name[0] == '.' || strings.Trim(strings.ToLower(name), allowed) != "":
		return "", failf(http.StatusBadRequest,
			"a workspace's name has up to 100 letters, digits, -, _ and dots, and no dot first")
	}
	dir := path.Join(s.options.Workspaces, name)
	if err := hostfs.MakeDir(dir, 0o777); err != nil {
		return "", failf(http.StatusBadRequest, "the workspace %s must be a plain folder: %v", name, err)
	}
	return dir, nil
}
