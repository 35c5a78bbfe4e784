package main

import (
	"encoding/json"
	"errors"
	"os"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/config"
	"github.com/cordon/cordon/internal/hostfs"
	"github.com/cordon/cordon/internal/sigaction"
)

func runCommand() *cobra.Command {
	var flags policyFlags
	var script, report string
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]\n  cordon run [flags] -c STRING",
		Short: "Run one command in a fresh sandbox",
		Example: "  cordon run -- go test ./...\n" +
			"  cordon run --allow example.com -c 'curl -s https://example.com | wc -c'",
		DisableFlagsInUseLine: true,
		RunE: func(cmd *cobra.Command, argv []string) error {
			if hasScript := cmd.Flags().Changed("command"); hasScript == (len(argv) > 0) {
				return errors.New("give either -- COMMAND [ARG...] or -c STRING; see `cordon run --help`")
			} else if hasScript {
				argv = []string{shell(), "-c", "--", script}
			}
			policy, err := flags.load()
			if err != nil {
				reportBadConfig(report)
				return err
			}
			return run(policy, argv, report)
		},
	}
	cmd.Flags().SetInterspersed(false)
	cmd.Flags().StringVarP(&script, "command", "c", "", "run `STRING` with bash, or with sh where there is no bash")
	flags.register(cmd.Flags())
	once(cmd.Flags(), &report, "report", "write the exit status and the blocks to `FILE`, as JSON")
	return cmd
}

// reportBadConfig keeps an earlier run's report from passing for this one's.
// With no policy to say which links are safe, it follows none.
func reportBadConfig(name string) {
	host, err := config.CurrentHost("")
	if name == "" || err != nil {
		return
	}
	if file, err := hostfs.OpenOutput(host.Abs(name), func(string) bool { return true }); err == nil {
		data, _ := json.MarshalIndent(cordon.Report{ExitCode: statusUsage, Blocked: []cordon.Block{}, Changed: []string{}, Warnings: []string{}}, "", "  ")
		_ = errors.Join(file.Replace(append(data, '\n')), file.Close())
	}
}

// shell prefers bash, which is what agents write for.
func shell() string {
	if unix.Access("/bin/bash", unix.X_OK) == nil {
		return "/bin/bash"
	}
	return "/bin/sh"
}

func run(policy *cordon.Policy, argv []string, report string) error {
	cmd := policy.Command(argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Foreground, cmd.ReportFile = true, report
	cmd.OnBlock = func(block cordon.Block) { say(block.String()) }
	cmd.OnWarning = func(warning string) { say("cordon: warning: " + warning) }
	err := cmd.Run()
	sayFailures(err)
	if session, _ := unix.Getsid(0); cmd.Report.Interrupted && session != os.Getpid() {
		// A shell leaves a loop or a script on Ctrl-C only if its child died of it.
		sigaction.Raise(syscall.SIGINT, true)
	}
	return exitStatus(cordon.ExitCode(err))
}

// sayFailures prints the errors that are Cordon's own, and not the command's status.
func sayFailures(err error) {
	if _, isStatus := errors.AsType[*cordon.ExitError](err); isStatus {
		if joined, ok := err.(interface{ Unwrap() []error }); ok {
			for _, part := range joined.Unwrap() {
				sayFailures(part)
			}
		}
	} else if err != nil {
		say("cordon: " + err.Error())
	}
}
