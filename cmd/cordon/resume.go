package main

import (
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/app/console"
	"github.com/cordon/cordon/internal/app/resumeline"
)

// sayHowToResume prints the command that continues an agent's session, with this run's flags. args are the agent's.
func sayHowToResume(verb *cobra.Command, name string, cmd *cordon.Cmd, args []string) {
	run := resumeline.Run{Verb: []string{os.Args[0], verb.Name()}, Args: cmd.ResumeArgs(), Getenv: os.Getenv}
	if run.Args == nil {
		return
	}
	if verb.Name() != name {
		run.Verb = append(run.Verb, name)
	}
	run.Flags = givenFlags(verb.Flags(), os.Args[1:len(os.Args)-len(args)])
	run.Flags = slices.DeleteFunc(run.Flags, func(flag resumeline.Flag) bool { return flag.Name == "worktree" })
	if cmd.Worktree {
		run.Flags = append(run.Flags, resumeline.Flag{Name: "worktree", IsSwitch: true})
	}
	for _, line := range run.Lines() {
		console.Say(line)
	}
}

// givenFlags lists the flags among words that have been parsed before, in their order, and sets none.
func givenFlags(set *pflag.FlagSet, words []string) (flags []resumeline.Flag) {
	set.SetInterspersed(true) // the subcommand and the agent's name are among them
	_ = set.ParseAll(words, func(flag *pflag.Flag, value string) error {
		isSwitch := flag.NoOptDefVal != ""
		if isSwitch && strings.EqualFold(value, flag.NoOptDefVal) {
			value = ""
		}
		flags = append(flags, resumeline.Flag{Name: flag.Name, Value: value, IsSwitch: isSwitch})
		return nil
	})
	return flags
}
