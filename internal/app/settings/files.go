package settings

import (
	_ "embed" // for go:embed
	"errors"
	"fmt"
	"io/fs"
	"path"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// StateDir returns the real path of Cordon's state directory.
func StateDir() (string, error) {
	host, err := config.CurrentHost("/")
	if err != nil {
		return "", err
	}
	if host.StateDir() == "" {
		return "", errors.New("set HOME or XDG_STATE_HOME to say where records and secrets are")
	}
	return hostfs.Resolve(host.StateDir()).Path, nil
}

// UserFile returns the path of the user's own config, for messages.
func UserFile(host config.Host) string { return host.ConfigDir() + "/" + config.UserFile }

//go:embed starter.toml
var starter []byte

// InitWorkspace writes a starter config in a workspace, or with "" in the current one. It returns the file's path.
func InitWorkspace(workspace string) (string, error) {
	host, err := config.CurrentHost("")
	if err != nil {
		return "", err
	}
	workspace, err = config.FindWorkspace(host, workspace)
	if err != nil {
		return "", err
	}
	name := path.Join(workspace, config.WorkspaceFile)
	return name, writeStarter(name)
}

// InitUser writes a starter for the user's own config. It returns the file's path.
func InitUser() (string, error) {
	host, err := config.CurrentHost("")
	if err != nil {
		return "", err
	}
	if host.ConfigDir() == "" {
		return "", errors.New("set HOME or XDG_CONFIG_HOME to say where your config goes")
	}
	dir := hostfs.Resolve(host.ConfigDir()).Path
	if err := hostfs.MakeDir(dir, 0o700); err != nil {
		return "", err
	}
	name := path.Join(dir, config.UserFile)
	return name, writeStarter(name)
}

func writeStarter(name string) error {
	taken := fmt.Errorf("%s already exists; edit it, or remove it first", name)
	if _, exists := hostfs.Owner(name); exists {
		return taken
	}
	file, err := hostfs.OpenOutput(name, func(string) bool { return true }) // distrusts every link
	if err != nil {
		return err
	}
	defer file.Close()
	err = file.Create(starter)
	if errors.Is(err, fs.ErrExist) {
		return taken
	}
	return err
}
