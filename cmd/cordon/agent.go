package main

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon"
)

func agentCommand(name, title string) *cobra.Command {
	var flags policyFlags
	var report string
	var inWorktree, showsPolicy bool
	agent := cordon.Agent{Name: name}
	verb := &cobra.Command{
		Use:                   name + " [flags] [-- ARG...]",
		Short:                 "Run " + title + " in a sandbox, with no questions asked",
		Example:               fmt.Sprintf("  cordon %s\n  cordon %[1]s --allow docs.example.com -- --help\n  cordon %[1]s --login", name),
		DisableFlagsInUseLine: true,
		RunE: func(verb *cobra.Command, args []string) error {
			if agent.Options, agent.Settings = flags.options, flags.settings; flags.options.Agent != "" {
				return fmt.Errorf("--agent has no place here, as [agents.%s] applies; %s's own flags go after --", name, title)
			}
			cmd, err := agent.Command(context.Background(), args...)
			if err != nil {
				reportBadConfig(report)
				return err
			} else if showsPolicy {
				return showPolicy(verb.OutOrStdout(), cmd.Policy, false)
			}
			standIn(cmd, report)
			cmd.Worktree, cmd.Undoable = inWorktree, cmd.Undoable && !inWorktree
			return runQuietly(cmd)
		},
	}
	verb.SetFlagErrorFunc(func(verb *cobra.Command, err error) error {
		return fmt.Errorf("%w; %s's own flags go after --; see `%s --help`", err, title, verb.CommandPath())
	})
	set := verb.Flags()
	set.SetInterspersed(false)
	set.BoolVar(&agent.Login, "login", false, "log in with a subscription, for all workspaces")
	set.StringArrayVar(&agent.Permit, "permit", nil, "do not deny the commands of `SET`, such as @remote-git, or all of @dangerous")
	set.BoolVar(&showsPolicy, "show-policy", false, "print the policy, and start nothing")
	set.BoolVar(&inWorktree, "worktree", false, "run in a fresh git worktree, and leave the result on a new branch")
	reportFlag(verb, &report)
	flags.register(set)
	_ = set.MarkHidden("agent")
	return verb
}

// runQuietly says nothing while the command has the screen.
func runQuietly(cmd *cordon.Cmd) error {
	var hasStarted atomic.Bool
	var shown atomic.Int32
	cmd.OnBlock = nil
	cmd.OnWarning = func(warning string) {
		if !hasStarted.Load() {
			shown.Add(1)
			warn(warning)
		}
	}
	err := cmd.Start()
	if hasStarted.Store(true); err == nil {
		err = cmd.Wait()
	}
	for _, warning := range cmd.Report.Warnings[shown.Load():] {
		warn(warning)
	}
	summarize(cmd, cmd.Report.Blocked)
	return conclude(cmd, err)
}
