package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/app/mcp"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

func mcpCommand() *cobra.Command {
	verb := &cobra.Command{
		Use: "mcp", Short: "Put MCP servers in sandboxes, or offer a sandbox to an MCP client",
		RunE: func(*cobra.Command, []string) error {
			return errors.New("say wrap, serve, approve, install or uninstall; see `cordon mcp --help`")
		},
	}
	verb.AddCommand(mcpWrapCommand(), mcpServeCommand(), mcpApproveCommand(), mcpInstallCommand(), mcpUninstallCommand())
	return verb
}

// serverFlags are those of a verb that an MCP client starts.
type serverFlags struct {
	policyFlags
	name string
}

func (f *serverFlags) register(verb *cobra.Command) {
	once(verb.Flags(), &f.name, "name", "use the [mcp.NAME] sections, and the private home of `NAME`")
	verb.Flags().Func("tool", "offer only the tools that are given as `NAME`", func(name string) error { return f.add("tool", policy.Tools.String(), name) })
	f.policyFlags.register(verb.Flags())
	_ = verb.Flags().MarkHidden("agent")
}

func (f *serverFlags) config() (*config.Config, error) {
	host, err := config.CurrentHost("")
	if err != nil {
		return nil, err
	}
	sources := f.sources()
	if sources.MCP = f.name; sources.Agent != "" {
		return nil, errors.New("--agent does not apply to an MCP server; use --name")
	} else if err := config.CheckName("--name", f.name); err != nil {
		return nil, err
	}
	// Desktop clients start their servers in / or at home.
	if _, err := config.FindWorkspace(host, sources.Workspace); err != nil && sources.Workspace == "" && host.XDG("DATA", "") != "" {
		sources.Workspace = hostfs.Resolve(host.XDG("DATA", "cordon/mcp/"+f.name)).Path
		if err := hostfs.MakeDir(sources.Workspace, 0o700); err != nil {
			return nil, unavailable(err)
		}
	}
	return sources.Load(host)
}

// serve calls run with the config, and a context that a signal ends.
func (f *serverFlags) serve(run func(context.Context, *config.Config, mcp.Streams) error) error {
	c, err := f.config()
	if err != nil {
		return err
	}
	ctx, stop := signalled()
	defer stop()
	err = run(ctx, c, mcp.Streams{In: os.Stdin, Out: os.Stdout, Say: say})
	sayFailures(err)
	return exitStatus(cordon.ExitCode(err))
}

// signalled returns a context that ends when this process is told to.
func signalled() (context.Context, context.CancelFunc) {
	return signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
}

func mcpWrapCommand() *cobra.Command {
	var flags serverFlags
	verb := &cobra.Command{
		Use:     "wrap [flags] -- COMMAND [ARG...]",
		Short:   "Run a stdio MCP server in a sandbox, with its tools pinned and its results cleaned",
		Example: "  cordon mcp wrap --name files --allow @npm -- npx -y @modelcontextprotocol/server-filesystem .",
		RunE: func(_ *cobra.Command, argv []string) error {
			if len(argv) == 0 {
				return errors.New("give the server as -- COMMAND [ARG...]; see `cordon mcp wrap --help`")
			} else if flags.name == "" {
				// Not the program's name, by which any program could claim another server's grants.
				flags.name = fmt.Sprintf("unnamed-%.4x", sha256.Sum256([]byte(strings.Join(argv, "\x00"))))
			}
			return flags.serve(func(ctx context.Context, c *config.Config, streams mcp.Streams) error {
				return mcp.Wrap(ctx, c, argv, streams)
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
			if flags.name == "" {
				flags.name = "cordon"
			}
			return flags.serve(func(ctx context.Context, c *config.Config, streams mcp.Streams) error {
				return mcp.Serve(ctx, c, version(), streams)
			})
		},
	}
	flags.register(verb)
	return verb
}

func mcpApproveCommand() *cobra.Command {
	var yes bool
	verb := &cobra.Command{
		Use:   "approve NAME",
		Short: "Review and approve the tools of a server that are new or have changed",
		RunE: func(verb *cobra.Command, args []string) error {
			if len(args) != 1 || args[0] == "" {
				return errors.New("give the server's NAME, as the block line has it")
			} else if err := config.CheckName("NAME", args[0]); err != nil {
				return err
			}
			state, err := stateDir()
			if err != nil {
				return err
			}
			pins, _ := mcp.OpenPins(state, args[0])
			changes, err := pins.Pending()
			if err != nil {
				return failed(err)
			}
			out := verb.OutOrStdout()
			for _, change := range changes {
				fmt.Fprintf(out, "%s: %s\n", map[bool]string{true: "new", false: "changed"}[change.IsNew], printable.Line(change.Tool))
				for line := range strings.Lines(printable.Lines(change.Diff)) {
					fmt.Fprint(out, "  | ", line)
				}
			}
			switch {
			case len(changes) == 0:
				fmt.Fprintln(out, "Nothing of", args[0], "awaits approval.")
				return nil
			case !yes && !term.IsTerminal(0):
				return errors.New("there is no terminal to ask on, so nothing was approved; pass --yes to approve what is listed")
			case !yes && !confirm("Approve these?"):
				return failed(errors.New("nothing was approved"))
			}
			if err := pins.Approve(changes); err != nil {
				return failed(err)
			}
			fmt.Fprintln(out, "Approved. Reconnect the client to", args[0], "for it to list them.")
			return nil
		},
	}
	verb.Flags().BoolVarP(&yes, "yes", "y", false, "approve without asking")
	return verb
}
