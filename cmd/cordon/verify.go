package main

import (
	"context"
	"fmt"
	"io"
	"os/signal"
	"strings"
	"syscall"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/app/verify"
)

const statusUnverified = 4

func verifyCommand() *cobra.Command {
	var asJSON bool
	var options verify.Options
	verb := &cobra.Command{
		Use:   "verify",
		Short: "Try to get through the walls on this machine, at canaries made for that",
		Args:  noArguments,
		RunE: func(verb *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			report, err := verify.Run(ctx, options)
			switch {
			case ctx.Err() != nil:
				return exitStatus(128 + syscall.SIGINT)
			case err != nil:
				return unavailable(err)
			case asJSON:
				err = printJSON(verb.OutOrStdout(), report)
			default:
				err = printVerdicts(verb.OutOrStdout(), report)
			}
			if err == nil && !report.Passed {
				return exitStatus(statusUnverified)
			}
			return err
		},
	}
	verb.Flags().StringVar(&options.Backend, "backend", "", "try the backend `NAME`, and not the usual one")
	verb.Flags().StringVar(&options.File, "config", "", "also take the backend's own settings from `FILE`")
	verb.Flags().BoolVar(&options.Quick, "quick", false, "try only the first case of each threat")
	verb.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return verb
}

func printVerdicts(out io.Writer, report *verify.Report) error {
	table, counts, threat := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0), map[string]int{}, ""
	for _, result := range report.Results {
		if counts[result.Verdict]++; result.Threat != threat {
			threat = result.Threat
			fmt.Fprintf(table, "%s: %s\n", result.Area, threat)
		}
		fmt.Fprintln(table, strings.TrimRight("  "+result.Verdict+"\t"+result.Attempt+"\t"+result.Detail, "\t"))
	}
	var totals []string
	for _, verdict := range []string{verify.Stopped, verify.Works, verify.Open, verify.Refused, verify.Skipped, verify.Failed} {
		totals = append(totals, fmt.Sprintf("%s %d", verdict, counts[verdict]))
	}
	fmt.Fprintf(table, "\nbackend %s: %s\n", report.Backend, strings.Join(totals, ", "))
	for _, note := range report.Notes {
		fmt.Fprintln(table, "note: "+note)
	}
	return table.Flush()
}

func probeCommand() *cobra.Command {
	return &cobra.Command{Use: verify.Verb, Hidden: true, DisableFlagParsing: true, RunE: func(_ *cobra.Command, args []string) error { return verify.Probe(args) }}
}
