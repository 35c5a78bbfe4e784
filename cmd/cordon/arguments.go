package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

// Cobra's own checks say "unknown command" and "accepts 1 arg(s)", and name no way on.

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
