package main

import (
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/app/console"
	"github.com/cordon/cordon/internal/app/exit"
	"github.com/cordon/cordon/internal/app/mcp"
	"github.com/cordon/cordon/internal/app/settings"
)

func policyCommand() *cobra.Command {
	var request settings.Request
	var asJSON bool
	var server string
	verb := &cobra.Command{
		Use:   "policy",
		Short: "Show the policy that run would enforce here, and where each line comes from",
		Args:  noArguments,
		RunE: func(verb *cobra.Command, _ []string) (err error) {
			var policy *cordon.Policy
			if server != "" {
				policy, err = mcp.LoadPolicy(request, server)
			} else {
				policy, err = request.Policy()
			}
			switch {
			case err != nil:
				return err
			case asJSON:
				return console.JSON(verb.OutOrStdout(), describe(policy))
			}
			return printDescription(verb.OutOrStdout(), describe(policy))
		},
	}
	jsonFlag(verb, &asJSON)
	once(verb.Flags(), &server, "name", "show that of the MCP server `NAME`")
	policyFlags(verb.Flags(), &request)
	return verb
}

// describe prints a policy's warnings, and returns its description.
func describe(policy *cordon.Policy) *cordon.Description {
	description := policy.Describe()
	console.WarnAll(description.Warnings)
	return description
}

func printDescription(out io.Writer, d *cordon.Description) error {
	table := console.NewTable(out)
	heading := func(title string) {
		table.Row()
		table.Row(title)
	}
	section := func(title string, lines []cordon.Line) {
		if len(lines) > 0 {
			heading(title)
		}
		for _, line := range lines {
			table.TrimmedRow("  "+line.Key, line.Value, line.Origin)
		}
	}
	table.TrimmedRow("workspace", d.Workspace)
	table.TrimmedRow("backend", d.Backend)
	section("Settings", d.Settings)
	section("Presets", d.Presets)
	section("Paths", d.Paths)
	section("Enforced by", d.Enforcement)
	heading("Environment")
	table.Row("  " + strings.Join(d.Environment, " "))
	for _, problem := range d.Problems {
		heading("A command would not start: " + problem)
	}
	return table.Flush()
}

func checkCommand() *cobra.Command {
	var request settings.Request
	var script string
	verb := &cobra.Command{
		Use:     "check [flags] -c STRING",
		Short:   "Judge a shell string by the command rules without running it, and exit 0 or 126",
		Example: "  cordon check --deny-command @dangerous -c 'git -C app push'",
		RunE: func(verb *cobra.Command, args []string) error {
			if len(args) > 0 || !verb.Flags().Changed("command") {
				return misused(verb, "give the command as -c STRING")
			}
			policy, err := request.PolicyAnywhere()
			if err != nil {
				return err
			}
			console.WarnAll(policy.Warnings())
			return exitWithVerdict(policy.Check(script))
		},
	}
	verb.Flags().StringVarP(&script, "command", "c", "", "judge `STRING`")
	policyFlags(verb.Flags(), &request)
	return verb
}

// exitWithVerdict takes nil or a *cordon.BlockedError, whose text is the whole block line.
func exitWithVerdict(err error) error {
	if err != nil {
		console.Say(err.Error())
	}
	return exit.Status(cordon.ExitCode(err))
}

func whichCommand() *cobra.Command {
	var request settings.Request
	verb := &cobra.Command{
		Use:     "which [flags] PROGRAM",
		Short:   "Find a program that is safe to run on the host: one that no repository or sandbox supplied",
		Example: `  "$(cordon which git)" status`,
		Args:    exactlyOne("PROGRAM"),
		RunE: func(verb *cobra.Command, args []string) error {
			policy, err := request.PolicyAnywhere()
			if err != nil {
				return err
			}
			found, err := policy.LookPath(args[0])
			if err != nil {
				return &exit.Error{Status: cordon.ExitCode(err), Cause: err}
			}
			return console.Line(verb.OutOrStdout(), found)
		},
	}
	somePolicyFlags(verb.Flags(), &request, func(key string) bool { return key == "filesystem.write" })
	return verb
}
