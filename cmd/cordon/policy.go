package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

func policyCommand() *cobra.Command {
	var flags policyFlags
	var asJSON bool
	var server string
	cmd := &cobra.Command{
		Use:   "policy",
		Short: "Show the policy that run would enforce here, and where each line comes from",
		Args:  noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			policy, err := flags.load()
			if server != "" {
				policy, err = serverPolicy(&flags, server)
			}
			if err != nil {
				return err
			}
			return showPolicy(cmd.OutOrStdout(), policy, asJSON)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	once(cmd.Flags(), &server, "name", "show that of the MCP server `NAME`")
	flags.register(cmd.Flags())
	return cmd
}

func serverPolicy(flags *policyFlags, name string) (*cordon.Policy, error) {
	c, err := (&serverFlags{*flags, name}).config()
	if err != nil {
		return nil, err
	}
	return config.Library.Wrap(c).(*cordon.Policy), nil
}

func showPolicy(out io.Writer, policy *cordon.Policy, asJSON bool) error {
	description := policy.Describe()
	for _, warning := range description.Warnings {
		warn(warning)
	}
	if asJSON {
		return printJSON(out, description)
	}
	return printDescription(out, description)
}

func printDescription(out io.Writer, d *cordon.Description) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(indent string, cells ...string) {
		for i := range cells {
			cells[i] = printable.Line(cells[i])
		}
		fmt.Fprintln(table, indent+strings.TrimRight(strings.Join(cells, "\t"), "\t"))
	}
	section := func(title string, lines []cordon.Line) {
		if len(lines) > 0 {
			row("\n", title)
		}
		for _, line := range lines {
			row("  ", line.Key, line.Value, line.Origin)
		}
	}
	row("", "workspace", d.Workspace)
	row("", "backend", d.Backend)
	section("Settings", d.Settings)
	section("Presets", d.Presets)
	section("Paths", d.Paths)
	section("Enforced by", d.Enforcement)
	row("\nEnvironment\n  ", strings.Join(d.Environment, " "))
	for _, problem := range d.Problems {
		row("\n", "A command would not start: "+problem)
	}
	return table.Flush()
}
