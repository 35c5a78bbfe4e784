package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/app/console"
	"github.com/cordon/cordon/internal/app/exit"
	"github.com/cordon/cordon/internal/app/mcp"
	"github.com/cordon/cordon/internal/app/settings"
	"github.com/cordon/cordon/internal/app/wrap"
)

func mcpCommand() *cobra.Command {
	verb := &cobra.Command{
		Use:   "mcp",
		Short: "Put MCP servers in sandboxes, or offer a sandbox to an MCP client",
		RunE: func(verb *cobra.Command, _ []string) error {
			return misused(verb, "say wrap, serve, approve, install or uninstall")
		},
	}
	verb.AddCommand(
		mcpWrapCommand(), mcpServeCommand(), mcpApproveCommand(),
		clientVerb("install", "Have a client start each of its stdio servers in a sandbox", (*wrap.MCPConfig).Wrap),
		clientVerb("uninstall", "Take Cordon out of a client's MCP config", (*wrap.MCPConfig).Unwrap),
	)
	return verb
}

// serverFlags are the flags of a verb that an MCP client starts.
type serverFlags struct {
	request settings.Request
	name    string
}

func (f *serverFlags) register(verb *cobra.Command) {
	flags := verb.Flags()
	once(flags, &f.name, "name", "use the [mcp.NAME] sections, and the private home of `NAME`")
	flags.Func("tool", "offer only the tools that are given as `NAME`", setsKey(&f.request, "tool", "tools"))
	policyFlags(flags, &f.request)
	_ = flags.MarkHidden("agent")
}

// serve calls run with the server's policy, the standard streams, and a context that a signal ends.
func (f *serverFlags) serve(defaultName string, run func(context.Context, *cordon.Policy, mcp.Streams) error) error {
	policy, err := mcp.LoadPolicy(f.request, cmp.Or(f.name, defaultName))
	if err != nil {
		return err
	}
	ctx, stop := exit.OnSignal()
	defer stop()
	err = run(ctx, policy, mcp.Streams{In: os.Stdin, Out: os.Stdout, Say: console.Say})
	sayFailures(err)
	return exit.Status(cordon.ExitCode(err))
}

func mcpWrapCommand() *cobra.Command {
	var flags serverFlags
	verb := &cobra.Command{
		Use:     "wrap [flags] -- COMMAND [ARG...]",
		Short:   "Run a stdio MCP server in a sandbox, with its tools pinned and its results cleaned",
		Example: "  cordon mcp wrap --name files --allow @npm -- npx -y @modelcontextprotocol/server-filesystem .",
		RunE: func(verb *cobra.Command, argv []string) error {
			if len(argv) == 0 {
				return misused(verb, "give the server as -- COMMAND [ARG...]")
			}
			return flags.serve(mcp.DefaultName(argv), func(ctx context.Context, p *cordon.Policy, s mcp.Streams) error {
				return mcp.Wrap(ctx, p, argv, s)
			})
		},
	}
	verb.DisableFlagsInUseLine = true
	verb.Flags().SetInterspersed(false)
	flags.register(verb)
	return verb
}

func mcpServeCommand() *cobra.Command {
	var flags serverFlags
	verb := &cobra.Command{
		Use:   "serve",
		Short: "Offer sandboxed run, read, write and fetch tools on stdio",
		Args:  noArguments,
		RunE: func(*cobra.Command, []string) error {
			return flags.serve("cordon", func(ctx context.Context, p *cordon.Policy, s mcp.Streams) error {
				return mcp.Serve(ctx, p, version(), s)
			})
		},
	}
	flags.register(verb)
	return verb
}

func mcpApproveCommand() *cobra.Command {
	var approval approvalFlag
	verb := &cobra.Command{
		Use:   "approve NAME",
		Short: "Review and approve the tools of a server that are new or have changed",
		RunE: func(verb *cobra.Command, args []string) error {
			if len(args) != 1 || args[0] == "" {
				return errors.New("give the server's NAME, as the block line has it")
			}
			return reviewTools(verb.OutOrStdout(), args[0], approval)
		},
	}
	approval.register(verb)
	return verb
}

func reviewTools(out io.Writer, server string, approval approvalFlag) error {
	pins, err := mcp.FindPins(server)
	if err != nil {
		return err
	}
	changes, err := pins.Pending()
	if err != nil {
		return exit.Failed(err)
	}
	if len(changes) == 0 {
		fmt.Fprintln(out, "Nothing of", server, "awaits approval.")
		return nil
	}
	for _, change := range changes {
		state := "changed"
		if change.IsNew {
			state = "new"
		}
		_ = console.Line(out, state+": "+change.Tool)
		console.Quote(out, change.Diff)
	}
	if err := approval.ask("Approve these?"); err != nil {
		return err
	}
	if err := pins.Approve(changes); err != nil {
		return exit.Failed(err)
	}
	fmt.Fprintln(out, "Approved. Reconnect the client to", server, "for it to list them.")
	return nil
}

// clientVerb makes a verb that edits one MCP client's config. edit returns the lines to print.
func clientVerb(name, short string, edit func(*wrap.MCPConfig) ([]string, error)) *cobra.Command {
	clients := strings.Join(wrap.MCPClients, ", ")
	return &cobra.Command{
		Use:   name + " CLIENT|FILE",
		Short: short,
		Long:  short + ".\nCLIENT is one of " + clients + ".",
		RunE: func(verb *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("give a client's config file, or one of " + clients)
			}
			client, err := wrap.OpenMCP(args[0])
			if err != nil {
				return err
			}
			lines, err := edit(client)
			if err != nil {
				return exit.Failed(err)
			}
			fmt.Fprintf(console.Escaped{To: verb.OutOrStdout()}, "%s\n%s\n", client.File, strings.Join(lines, "\n"))
			return nil
		},
	}
}
