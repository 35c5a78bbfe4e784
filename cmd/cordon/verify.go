package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/app/console"
	"github.com/cordon/cordon/internal/app/exit"
	"github.com/cordon/cordon/internal/app/verify"
)

func verifyCommand() *cobra.Command {
	var asJSON bool
	var options verify.Options
	verb := &cobra.Command{
		Use:   "verify",
		Short: "Try to get through the walls on this machine, at canaries made for that",
		Args:  noArguments,
		RunE: func(verb *cobra.Command, _ []string) error {
			ctx, stop := exit.OnSignal()
			defer stop()
			report, err := verify.Run(ctx, options)
			switch {
			case ctx.Err() != nil:
				return exit.Status(exit.Interrupted)
			case err != nil:
				return exit.Unavailable(err)
			case asJSON:
				err = console.JSON(verb.OutOrStdout(), report)
			default:
				err = printVerdicts(verb.OutOrStdout(), report)
			}
			if err == nil && !report.Passed {
				return exit.Status(exit.Unverified)
			}
			return err
		},
	}
	verb.Flags().StringVar(&options.Backend, "backend", "", "try the backend `NAME`, and not the usual one")
	verb.Flags().StringVar(&options.File, "config", "", "also take the backend's own settings from `FILE`")
	verb.Flags().BoolVar(&options.Quick, "quick", false, "try only the first case of each threat")
	jsonFlag(verb, &asJSON)
	return verb
}

func printVerdicts(out io.Writer, report *verify.Report) error {
	table := console.NewTable(out)
	counts := map[string]int{}
	threat := ""
	for _, result := range report.Results {
		counts[result.Verdict]++
		if result.Threat != threat {
			threat = result.Threat
			table.Row(result.Area + ": " + threat)
		}
		table.TrimmedRow("  "+result.Verdict, result.Attempt, result.Detail)
	}
	var totals []string
	verdicts := []string{verify.Stopped, verify.Works, verify.Open, verify.Refused, verify.Skipped, verify.Failed}
	for _, verdict := range verdicts {
		totals = append(totals, fmt.Sprintf("%s %d", verdict, counts[verdict]))
	}
	table.Row()
	table.Row("backend " + report.Backend + ": " + strings.Join(totals, ", "))
	for _, note := range report.Notes {
		table.Row("note: " + note)
	}
	return table.Flush()
}

// probeCommand is the hidden verb that verify runs in the sandbox.
func probeCommand() *cobra.Command {
	return &cobra.Command{
		Use: verify.Verb, Hidden: true, DisableFlagParsing: true,
		RunE: func(_ *cobra.Command, args []string) error { return verify.Probe(args) },
	}
}
