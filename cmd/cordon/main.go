// Command cordon runs commands in a sandbox.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/app/wrap"
	"github.com/cordon/cordon/internal/core/host/quickexit"
	"github.com/cordon/cordon/internal/core/host/terminal"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/core/shared/spawn/forkinit"
	_ "github.com/cordon/cordon/internal/entry/ahead" // starts the init of `cordon run`
	"github.com/cordon/cordon/internal/feature/undo"
)

const (
	statusFailed = 1
	statusUsage  = 2
)

// exitStatus ends the program with nothing more to say.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

func main() {
	undo.SetGCTuning(undo.TuneGC)
	status := execute()
	forkinit.DiscardAhead()
	quickexit.Exit(status)
}

func execute() int {
	root := &cobra.Command{
		Use:           "cordon",
		Short:         "Run commands so that they change only the workspace and reach only the hosts you name",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.CompletionOptions.DisableDefaultCmd = true
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	if len(os.Args) == 2 && os.Args[1] == "--version" {
		root.SetArgs([]string{"version"})
	}
	root.AddCommand(verbs(os.Args[min(1, len(os.Args)-1)])...)
	offerCompletions(root, os.Args)
	err := root.Execute()
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	} else if err != nil {
		text, guesses, isGuess := strings.Cut(err.Error(), "\n\nDid you mean this?")
		if isGuess {
			text += "; did you mean " + strings.Join(strings.Fields(guesses), " or ") + "?"
		}
		say("cordon: " + strings.Join(strings.Fields(text), " "))
		return statusUsage
	}
	return 0
}

// verbs leaves out the rest for those that are run for each of an agent's calls.
func verbs(asked string) []*cobra.Command {
	if verb, isFrequent := map[string]func() *cobra.Command{"run": runCommand, "exec": execCommand, wrap.Verb: wrapCommand}[asked]; isFrequent {
		quickexit.Expect()
		return []*cobra.Command{verb()}
	}
	return []*cobra.Command{
		runCommand(), shellCommand(), agentCommand("claude", "Claude Code"), agentCommand("codex", "Codex"), agentCommand("opencode", "OpenCode"),
		installCommand(), uninstallCommand(),
		switchCommand("on", "Sandbox installed agents' calls again"), switchCommand("off", "Let installed agents' calls run with no sandbox"),
		upCommand(), execCommand(), downCommand(), psCommand(), keepWarmCommand(),
		mcpCommand(), wasmCommand(), serveCommand(),
		policyCommand(), initCommand(), learnCommand(), fetchCommand(), trustCommand(), checkCommand(), whichCommand(),
		secretCommand(), scrubCommand(), scanCommand(), sanitizeCommand(), completionCommand(), manualCommand(),
		logCommand(), diffCommand(), undoCommand(), cleanCommand(), buildCommand(), lockCommand(), doctorCommand(), verifyCommand(), probeCommand(), versionCommand(),
	}
}

// say prints one line of Cordon's own.
func say(line string) {
	const stderr = 2
	fmt.Fprint(os.Stderr, printable.Line(line)+terminal.LineEnd(stderr))
}

func warn(warning string) { say("cordon: warning: " + warning) }
