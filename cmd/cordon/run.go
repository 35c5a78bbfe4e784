package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/spawn/sigaction"
)

// commandFlags are the flags of every verb that runs a command.
type commandFlags struct {
	policyFlags
	script, report string
}

func (f *commandFlags) register(cmd *cobra.Command) {
	cmd.DisableFlagsInUseLine = true
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().StringVarP(&f.script, "command", "c", "", "run `STRING` with bash, or with sh where there is no bash")
	f.policyFlags.register(cmd.Flags())
	reportFlag(cmd, &f.report)
}

func reportFlag(cmd *cobra.Command, into *string) {
	once(cmd.Flags(), into, "report", "write the exit status, the blocks and the changed files to `FILE`, as JSON")
}

// command returns what the verb's arguments ask to run, on Cordon's own streams.
func (f *commandFlags) command(verb *cobra.Command, argv []string) (*cordon.Cmd, error) {
	hasScript := verb.Flags().Changed("command")
	if hasScript == (len(argv) > 0) {
		return nil, fmt.Errorf("give either -- COMMAND [ARG...] or -c STRING; see `%s --help`", verb.CommandPath())
	}
	policy, err := f.load()
	if err != nil {
		reportBadConfig(f.report)
		return nil, err
	}
	var cmd *cordon.Cmd
	if hasScript {
		cmd = policy.Shell(context.Background(), f.script)
	} else {
		cmd = policy.Command(argv[0], argv[1:]...)
	}
	standIn(cmd, f.report)
	return cmd, nil
}

// standIn gives a command Cordon's own streams and signals.
func standIn(cmd *cordon.Cmd, report string) {
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Foreground, cmd.ReportFile = true, report
	cmd.OnBlock = func(block cordon.Block) { say(block.String()) }
	cmd.OnWarning = warn
}

func runCommand() *cobra.Command {
	var flags commandFlags
	var undoable, worktree, explain, scrub bool
	verb := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]\n  cordon run [flags] -c STRING",
		Short: "Run one command in a fresh sandbox",
		Example: "  cordon run -- go test ./...\n" +
			"  cordon run --allow example.com -c 'curl -s https://example.com | wc -c'",
		RunE: func(verb *cobra.Command, argv []string) error {
			if undoable && verb.Flags().Changed("no-undo") {
				return misused(verb, "give either --undoable or --no-undo")
			}
			cmd, err := flags.command(verb, argv)
			if err != nil {
				return err
			}
			cmd.Undoable, cmd.Worktree, cmd.Explain, cmd.Scrub = undoable, worktree, explain, scrub
			return run(cmd)
		},
	}
	flags.register(verb)
	verb.Flags().BoolVar(&undoable, "undoable", false, "save dependency and build folders and large rewrites too, for 'cordon undo'")
	verb.Flags().BoolVar(&worktree, "worktree", false, "run in a fresh git worktree, and leave the result on a new branch")
	verb.Flags().BoolVar(&explain, "explain", false, "also report the reads that fail because of the sandbox")
	verb.Flags().BoolVar(&scrub, "scrub", false, "redact known secrets in the output, and warn of unknown ones")
	return verb
}

// reportBadConfig keeps an earlier run's report from passing for this one's.
// With no policy to say which links are safe, it follows none.
func reportBadConfig(name string) {
	host, err := config.CurrentHost("")
	if name == "" || err != nil {
		return
	}
	if file, err := hostfs.OpenOutput(host.Abs(name), func(string) bool { return true }); err == nil {
		report := cordon.Report{
			ExitCode: statusUsage, Blocked: []cordon.Block{}, Warnings: []string{},
			Changed: []string{}, Refs: []cordon.RefChange{}, ChangesRecorded: true,
		}
		data, _ := json.MarshalIndent(report, "", "  ")
		_ = errors.Join(file.Replace(append(data, '\n')), file.Close())
	}
}

func run(cmd *cordon.Cmd) error { return conclude(cmd, cmd.Run()) }

// conclude turns the end of a command into Cordon's own.
func conclude(cmd *cordon.Cmd, err error) error {
	if sayFailures(err); cmd.Report.Branch != "" {
		say("cordon: the result is on the branch " + cmd.Report.Branch)
	}
	passOnInterrupt(cmd.Report.Interrupted)
	return exitStatus(cordon.ExitCode(err))
}

// passOnInterrupt lets a shell leave a loop or a script on Ctrl-C, which it does only if its child died of that.
func passOnInterrupt(interrupted bool) {
	if session, _ := unix.Getsid(0); interrupted && session != os.Getpid() {
		sigaction.Raise(syscall.SIGINT, true)
	}
}

// sayFailures prints the errors that are Cordon's own, and not the command's status or a block that has been shown.
func sayFailures(err error) {
	_, isStatus := errors.AsType[*cordon.ExitError](err)
	if _, isBlock := errors.AsType[*cordon.BlockedError](err); isStatus || isBlock {
		if joined, ok := err.(interface{ Unwrap() []error }); ok {
			for _, part := range joined.Unwrap() {
				sayFailures(part)
			}
		}
	} else if err != nil {
		say("cordon: " + err.Error())
	}
}
