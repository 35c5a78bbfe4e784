// Command cordon runs commands in a sandbox.
//
// This package only parses flags and prints results. The work is done by the library at the module's root, and by the
// packages under internal/app. A subcommand is called a verb here, to tell it from the command that runs in a sandbox.
// Start at verbs, in main.go, and then read run.go.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/app/console"
	"github.com/cordon/cordon/internal/app/exit"
	"github.com/cordon/cordon/internal/app/runs"
	"github.com/cordon/cordon/internal/app/wrap"
	_ "github.com/cordon/cordon/internal/entry/ahead" // starts the init of `cordon run`
)

func main() {
	runs.SpareMemory()
	asked := os.Args[min(1, len(os.Args)-1)]
	pace := exit.Normal
	if frequentVerb(asked) != nil {
		pace = exit.Quick
	}
	exit.After(pace, func() int { return report(execute(asked)) })
}

func execute(asked string) error {
	root := &cobra.Command{
		Use:           "cordon",
		Short:         "Run commands so that they change only the workspace and reach only the hosts you name",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.CompletionOptions.DisableDefaultCmd = true
	root.SetFlagErrorFunc(func(verb *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, verb.CommandPath())
	})
	if len(os.Args) == 2 && os.Args[1] == "--version" {
		root.SetArgs([]string{"version"})
	}
	root.AddCommand(verbs(asked)...)
	offerCompletions(root, os.Args)
	return root.Execute()
}

// frequentVerb returns the constructor of a verb that runs for each of an agent's calls, and nil for any other.
func frequentVerb(name string) func() *cobra.Command {
	switch name {
	case "run":
		return runCommand
	case "exec":
		return execCommand
	case wrap.Verb:
		return wrapCommand
	}
	return nil
}

// verbs returns the subcommands. If a frequent verb is asked for, it builds no other, which saves time at the start.
func verbs(asked string) []*cobra.Command {
	if build := frequentVerb(asked); build != nil {
		return []*cobra.Command{build()}
	}
	return []*cobra.Command{
		runCommand(), shellCommand(), learnCommand(),
		agentCommand("claude", "Claude Code"), agentCommand("codex", "Codex"), agentCommand("opencode", "OpenCode"),
		anyAgentCommand(),
		installCommand(), uninstallCommand(),
		switchCommand(wrap.On, "Sandbox installed agents' calls again"),
		switchCommand(wrap.Off, "Let installed agents' calls run with no sandbox"),
		upCommand(), execCommand(), downCommand(), psCommand(), keepWarmCommand(),
		mcpCommand(), wasmCommand(), serveCommand(), fetchCommand(),
		policyCommand(), checkCommand(), whichCommand(), initCommand(), trustCommand(), reviewCommand(),
		secretCommand(), scrubCommand(), scanCommand(), sanitizeCommand(),
		logCommand(), diffCommand(), undoCommand(), cleanCommand(),
		buildCommand(), lockCommand(), doctorCommand(), verifyCommand(), probeCommand(),
		completionCommand(), manualCommand(), versionCommand(),
	}
}

// report prints a verb's error, and returns the exit status for it.
func report(err error) int {
	if err == nil {
		return 0
	}
	if ending, ok := errors.AsType[*exit.Error](err); ok {
		if ending.Cause != nil {
			console.Say("cordon: " + ending.Cause.Error())
		}
		return ending.Status
	}
	// Cobra spreads its suggestions over several lines.
	text, guesses, hasGuesses := strings.Cut(err.Error(), "\n\nDid you mean this?")
	if hasGuesses {
		text += "; did you mean " + strings.Join(strings.Fields(guesses), " or ") + "?"
	}
	console.Say("cordon: " + strings.Join(strings.Fields(text), " "))
	return exit.Usage
}
