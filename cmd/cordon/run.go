package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/app/console"
	"github.com/cordon/cordon/internal/app/exit"
	"github.com/cordon/cordon/internal/app/runs"
	"github.com/cordon/cordon/internal/app/settings"
)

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
			cmd.Undoable = undoable
			cmd.Worktree = worktree
			cmd.Explain = explain
			cmd.Scrub = scrub
			return conclude(cmd, cmd.Run())
		},
	}
	flags.register(verb)
	set := verb.Flags()
	set.BoolVar(&undoable, "undoable", false,
		"save dependency and build folders and large rewrites too, for 'cordon undo'")
	set.BoolVar(&worktree, "worktree", false, worktreeUsage)
	set.BoolVar(&explain, "explain", false, "also report the reads that fail because of the sandbox")
	set.BoolVar(&scrub, "scrub", false, "redact known secrets in the output, and warn of unknown ones")
	return verb
}

func shellCommand() *cobra.Command {
	var request settings.Request
	var reportFile string
	verb := &cobra.Command{
		Use:   "shell [flags]",
		Short: "Open a shell in a sandbox, with no network and a throw-away home",
		Args:  noArguments,
		RunE: func(*cobra.Command, []string) error {
			cmd, err := runs.Shell(request)
			if err != nil {
				runs.ReportBadConfig(reportFile)
				return err
			}
			attach(cmd, reportFile)
			if err := cmd.Start(); err != nil {
				return conclude(cmd, err)
			}
			err = cmd.Wait()
			summarize(cmd, nil)
			return conclude(cmd, err)
		},
	}
	reportFlag(verb, &reportFile)
	policyFlags(verb.Flags(), &request)
	return verb
}

func learnCommand() *cobra.Command {
	var flags commandFlags
	verb := &cobra.Command{
		Use:     "learn [flags] -- COMMAND [ARG...]\n  cordon learn [flags] -c STRING",
		Short:   "Run a command in a sandbox, and print the config that would allow what was blocked",
		Example: "  cordon learn -- make > ~/make.toml\n  cordon run --config ~/make.toml -- make",
		RunE: func(verb *cobra.Command, argv []string) error {
			cmd, err := flags.command(verb, argv)
			if err != nil {
				return err
			}
			cmd.Explain = true
			cmd.Stdout = os.Stderr // standard output is for the config
			err = cmd.Run()
			if _, hasRun := errors.AsType[*cordon.ExitError](err); err != nil && !hasRun {
				sayFailures(err)
				return exit.Status(cordon.ExitCode(err))
			}
			config := cmd.Report.Config()
			for line := range strings.Lines(config) {
				if warning, isWarning := strings.CutPrefix(strings.TrimSpace(line), "# warning: "); isWarning {
					console.Warn(warning + "; that grant is commented out")
				}
			}
			if err != nil && config != "" {
				console.Say(fmt.Sprintf("cordon: the command exited %d, so it may need more; "+
					"add these grants to your config, and learn again", cordon.ExitCode(err)))
			}
			_, err = fmt.Fprint(verb.OutOrStdout(), cmp.Or(config, "# Nothing was blocked that a grant would allow.\n"))
			return err
		},
	}
	flags.register(verb)
	return verb
}

// commandFlags are the flags of a verb that is given a command to run.
type commandFlags struct {
	request            settings.Request
	script, reportFile string
}

func (f *commandFlags) register(verb *cobra.Command) {
	verb.DisableFlagsInUseLine = true
	verb.Flags().SetInterspersed(false)
	verb.Flags().StringVarP(&f.script, "command", "c", "", scriptUsage)
	policyFlags(verb.Flags(), &f.request)
	reportFlag(verb, &f.reportFile)
}

// command returns what the verb's arguments ask to run, attached to Cordon's own streams.
func (f *commandFlags) command(verb *cobra.Command, argv []string) (*cordon.Cmd, error) {
	hasScript := verb.Flags().Changed("command")
	if hasScript == (len(argv) > 0) {
		return nil, misused(verb, "give either -- COMMAND [ARG...] or -c STRING")
	}
	policy, err := f.request.Policy()
	if err != nil {
		runs.ReportBadConfig(f.reportFile)
		return nil, err
	}
	var cmd *cordon.Cmd
	if hasScript {
		cmd = policy.Shell(context.Background(), f.script)
	} else {
		cmd = policy.Command(argv[0], argv[1:]...)
	}
	attach(cmd, f.reportFile)
	return cmd, nil
}

// attach gives a command Cordon's own streams and signals, and prints its blocks and warnings.
func attach(cmd *cordon.Cmd, reportFile string) {
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Foreground = true
	cmd.ReportFile = reportFile
	cmd.OnBlock = sayBlock
	cmd.OnWarning = console.Warn
}

func sayBlock(block cordon.Block) { console.Say(block.String()) }

// conclude ends Cordon as the command has ended.
func conclude(cmd *cordon.Cmd, err error) error {
	sayOutcome(cmd, err)
	return exitLike(cmd, err)
}

func sayOutcome(cmd *cordon.Cmd, err error) {
	sayFailures(err)
	if cmd.Report.Branch != "" {
		console.Say("cordon: the result is on the branch " + cmd.Report.Branch)
	}
}

func exitLike(cmd *cordon.Cmd, err error) error {
	if cmd.Report.Interrupted {
		exit.PassOnInterrupt()
	}
	return exit.Status(cordon.ExitCode(err))
}

// sayFailures prints Cordon's own errors. It leaves out the command's status, and a block, which has been shown.
func sayFailures(err error) {
	if err == nil {
		return
	}
	_, isStatus := errors.AsType[*cordon.ExitError](err)
	_, isBlock := errors.AsType[*cordon.BlockedError](err)
	if !isStatus && !isBlock {
		console.Say("cordon: " + err.Error())
		return
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, part := range joined.Unwrap() {
			sayFailures(part)
		}
	}
}
