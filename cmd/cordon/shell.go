package main

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/supervisor"
)

func shellCommand() *cobra.Command {
	var flags policyFlags
	var report string
	verb := &cobra.Command{
		Use:   "shell [flags]",
		Short: "Open a shell in a sandbox, with no network and a throw-away home",
		Args:  noArguments,
		RunE: func(*cobra.Command, []string) error {
			flags.settings = append(shellSettings(flags.settings), flags.settings...)
			loaded, err := flags.load()
			if err != nil {
				reportBadConfig(report)
				return err
			}
			cmd := loaded.Command(supervisor.ShellArgv("")[0])
			standIn(cmd, report)
			cmd.Undoable = config.Library.Unwrap(loaded).Policy.On(policy.Undo)
			err = cmd.Start()
			if err == nil {
				err = cmd.Wait()
				summarize(cmd, nil)
			}
			return conclude(cmd, err)
		},
	}
	reportFlag(verb, &report)
	flags.register(verb.Flags())
	return verb
}

// shellSettings leaves the network on only if a flag asks for it.
func shellSettings(flags []cordon.Setting) []cordon.Setting {
	const origin = policy.ShellOrigin
	settings := []cordon.Setting{
		{Key: "filesystem.home", Values: []string{"ephemeral"}, Origin: origin},
		// Debian's bash sets a prompt of its own, with the second in it.
		{Key: "env.set", Values: []string{`PS1=(cordon) \w\$ `, "debian_chroot=cordon"}, Origin: origin},
	}
	if !slices.ContainsFunc(flags, func(s cordon.Setting) bool {
		return s.Key == "use_credentials" || (strings.HasPrefix(s.Key, "network.") && s.Key != "network.deny")
	}) {
		settings = append(settings, cordon.Setting{Key: "network.offline", Values: []string{"true"}, Origin: origin})
	}
	return settings
}
