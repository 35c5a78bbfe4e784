package mcp

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/app/exit"
	"github.com/cordon/cordon/internal/app/settings"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// DefaultName names a server that was given no --name. It is not the program's name, by which any program could claim
// another server's grants.
func DefaultName(argv []string) string {
	return fmt.Sprintf("unnamed-%.4x", sha256.Sum256([]byte(strings.Join(argv, "\x00"))))
}

// LoadPolicy returns the policy of the named server, with its [mcp.NAME] sections and its private home.
func LoadPolicy(request settings.Request, name string) (*cordon.Policy, error) {
	host, err := config.CurrentHost("")
	if err != nil {
		return nil, err
	}
	sources := request.Sources()
	sources.MCP = name
	if sources.Agent != "" {
		return nil, errors.New("--agent does not apply to an MCP server; use --name")
	}
	if err := config.CheckName("--name", name); err != nil {
		return nil, err
	}
	// Desktop clients start their servers in / or at home, which cannot be a workspace. The server gets a folder.
	_, err = config.FindWorkspace(host, sources.Workspace)
	if err != nil && sources.Workspace == "" && host.XDG("DATA", "") != "" {
		sources.Workspace = hostfs.Resolve(host.XDG("DATA", "cordon/mcp/"+name)).Path
		if err := hostfs.MakeDir(sources.Workspace, 0o700); err != nil {
			return nil, exit.Unavailable(err)
		}
	}
	c, err := settings.Load(host, sources)
	if err != nil {
		return nil, err
	}
	return config.Wrap[cordon.Policy](c), nil
}

// FindPins returns the pins of the server that the user has named.
func FindPins(name string) (Pins, error) {
	if err := config.CheckName("NAME", name); err != nil {
		return Pins{}, err
	}
	state, err := settings.StateDir()
	if err != nil {
		return Pins{}, err
	}
	return openPins(state, name)
}
