package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

// These checks replace Cobra's own, which say "unknown command" or "accepts 1 arg(s)" and not what to do about it.

func misused(verb *cobra.Command, advice string) error {
	return fmt.Errorf("%s; see `%s --help`", advice, verb.CommandPath())
}

func noArguments(verb *cobra.Command, args []string) error {
	if len(args) > 0 {
		return misused(verb, "this takes only flags")
	}
	return nil
}

func exactlyOne(what string) cobra.PositionalArgs {
	return func(verb *cobra.Command, args []string) error {
		if len(args) != 1 {
			return misused(verb, "give one "+what)
		}
		return nil
	}
}

func atMostOneRun(verb *cobra.Command, args []string) error {
	if len(args) > 1 {
		return misused(verb, "give at most one RUN")
	}
	return nil
}

// onlyInput is for a filter, which takes no file's name.
func onlyInput(verb *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("it reads standard input; write `%s < %s`", verb.CommandPath(), args[0])
	}
	return nil
}

// splitAtDash returns the arguments before and after "--".
func splitAtDash(verb *cobra.Command, args []string) (before, after []string) {
	if dash := verb.ArgsLenAtDash(); dash >= 0 {
		return args[:dash], args[dash:]
	}
	return args, nil
}
