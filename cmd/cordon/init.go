package main

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"path"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

//go:embed starter.toml
var starter []byte

func initCommand() *cobra.Command {
	var workspace string
	var user bool
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Write a starter cordon.toml in the workspace",
		Args:  noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			name, err := starterPath(workspace, user)
			if err == nil {
				err = writeStarter(name)
			}
			if err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), "wrote", printable.Line(name))
			}
			return err
		},
	}
	once(cmd.Flags(), &workspace, "workspace", "write it in `DIR`")
	cmd.Flags().BoolVar(&user, "user", false, "write your own config instead, which applies everywhere and may grant access")
	cmd.MarkFlagsMutuallyExclusive("workspace", "user")
	return cmd
}

func starterPath(workspace string, user bool) (string, error) {
	host, err := config.CurrentHost("")
	if err != nil {
		return "", err
	}
	if !user {
		workspace, err = config.FindWorkspace(host, workspace)
		return path.Join(workspace, config.WorkspaceFile), err
	}
	if host.ConfigDir() == "" {
		return "", errors.New("set HOME or XDG_CONFIG_HOME to say where your config goes")
	}
	dir := hostfs.Resolve(host.ConfigDir()).Path
	return path.Join(dir, config.UserFile), hostfs.MakeDir(dir, 0o700)
}

func writeStarter(name string) error {
	err := fs.ErrExist
	if _, exists := hostfs.Owner(name); !exists {
		var file *hostfs.Output
		if file, err = hostfs.OpenOutput(name, func(string) bool { return true }); err != nil {
			return err
		}
		defer file.Close()
		err = file.Create(starter)
	}
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s already exists; edit it, or remove it first", name)
	}
	return err
}
