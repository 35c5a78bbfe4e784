package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/app/console"
	"github.com/cordon/cordon/internal/app/exit"
	"github.com/cordon/cordon/internal/app/settings"
	"github.com/cordon/cordon/internal/app/wrap"
)

// installVerb makes a verb that acts on one agent's settings. What act prints is escaped.
func installVerb(name, short string, act func(io.Writer, *wrap.Install) error) *cobra.Command {
	return &cobra.Command{
		Use:   name + " claude|codex|opencode",
		Short: short,
		RunE: func(verb *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("name one agent: claude, codex or opencode")
			}
			in, err := wrap.OpenAgent(args[0])
			if err != nil {
				return err
			}
			return exit.Failed(act(console.Escaped{To: verb.OutOrStdout()}, in))
		},
	}
}

func installCommand() *cobra.Command {
	const short = "Have an agent run each of its shell calls in a sandbox"
	return installVerb("install", short, func(out io.Writer, in *wrap.Install) error {
		changed, err := in.Apply()
		if err != nil {
			return err
		}
		fmt.Fprintln(out, "changed", strings.Join(changed, ", "))
		if faults := in.Faults("/"); len(faults) > 0 {
			return errors.New("it is not in force yet: " + strings.Join(faults, "; "))
		}
		if in.IsOffEverywhere() {
			fmt.Fprintln(out, "wrapping is switched off; `cordon on` switches it on")
			return nil
		}
		fmt.Fprintf(out, "From its next start, %s runs each shell call in a sandbox with no network.\n", in.Title)
		fmt.Fprintf(out, "Allow hosts under [agents.%s.network] in %s, such as allow = [\"@npm\"].\n",
			in.Agent, settings.UserFile(in.Host))
		return nil
	})
}

func uninstallCommand() *cobra.Command {
	const short = "Take Cordon out of an agent's settings"
	return installVerb("uninstall", short, func(out io.Writer, in *wrap.Install) error {
		restored, err := in.Remove()
		if errors.Is(err, wrap.ErrNotInstalled) {
			fmt.Fprintln(out, "Cordon is not installed for", in.Title)
			return nil
		}
		if err != nil {
			return err
		}
		fmt.Fprintln(out, "restored", strings.Join(restored, ", "))
		fmt.Fprintf(out, "Start %s anew if it is running, as its calls may fail until then.\n", in.Title)
		return nil
	})
}

func switchCommand(state wrap.State, short string) *cobra.Command {
	var workspace string
	verb := &cobra.Command{
		Use:   string(state),
		Short: short,
		Args:  noArguments,
		RunE: func(verb *cobra.Command, _ []string) error {
			project, err := wrap.Switch(workspace, state)
			if err != nil {
				return err
			}
			where := "everywhere"
			if project != "" {
				where = "in " + project
			}
			line := fmt.Sprintf("the sandbox for installed agents' calls is %s %s, from the next call", state, where)
			_ = console.Line(verb.OutOrStdout(), line)
			return nil
		},
	}
	once(verb.Flags(), &workspace, "workspace", "switch only the project in `DIR` (default: all)")
	return verb
}

// wrapCommand is the hidden verb that an installed agent runs.
func wrapCommand() *cobra.Command {
	return &cobra.Command{
		Use: wrap.Verb, Hidden: true, DisableFlagParsing: true,
		RunE: func(_ *cobra.Command, args []string) error { return wrap.RunScript(args) },
	}
}
