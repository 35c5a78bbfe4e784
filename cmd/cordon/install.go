package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/app/wrap"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/agent"
)

// installVerb makes a command about one agent's install.
func installVerb(name, short string, act func(in *wrap.Install, title string) (string, error)) *cobra.Command {
	return &cobra.Command{
		Use:   name + " claude|codex|opencode",
		Short: short,
		RunE: func(verb *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("name one agent: claude, codex or opencode")
			}
			known, err := agent.Named(args[0])
			if err != nil {
				return err
			}
			host, err := config.CurrentHost("/")
			if err != nil {
				return err
			}
			in, err := wrap.Open(host, known.Name)
			if err != nil {
				return failed(err)
			}
			news, err := act(in, known.Title)
			fmt.Fprint(verb.OutOrStdout(), printable.Lines(news))
			return failed(err)
		},
	}
}

func installCommand() *cobra.Command {
	return installVerb("install", "Have an agent run each of its shell calls in a sandbox", func(in *wrap.Install, title string) (string, error) {
		changed, err := in.Apply()
		if err != nil {
			return "", err
		}
		news := "changed " + strings.Join(changed, ", ") + "\n"
		if faults := in.Faults("/"); len(faults) > 0 {
			return news, errors.New("it is not in force yet: " + strings.Join(faults, "; "))
		} else if config.Switched(in.Host, "") == "off" {
			return news + "wrapping is switched off; `cordon on` switches it on\n", nil
		}
		return news + "From its next start, " + title + " runs each shell call in a sandbox with no network.\n" +
			"Allow hosts under [agents." + in.Agent + ".network] in " + userConfig(in.Host) + ", such as allow = [\"@npm\"].\n", nil
	})
}

func userConfig(host config.Host) string { return host.ConfigDir() + "/" + config.UserFile }

func uninstallCommand() *cobra.Command {
	return installVerb("uninstall", "Take Cordon out of an agent's settings", func(in *wrap.Install, title string) (string, error) {
		restored, err := in.Remove()
		if errors.Is(err, wrap.ErrNotInstalled) {
			return "Cordon is not installed for " + title + "\n", nil
		} else if err != nil {
			return "", err
		}
		return "restored " + strings.Join(restored, ", ") + "\nStart " + title + " anew if it is running, as its calls may fail until then.\n", nil
	})
}

func switchCommand(word, short string) *cobra.Command {
	var workspace string
	verb := &cobra.Command{
		Use:   word,
		Short: short,
		Args:  noArguments,
		RunE: func(verb *cobra.Command, _ []string) error {
			host, err := config.CurrentHost("")
			where := "everywhere"
			if err == nil && workspace != "" {
				if workspace, err = config.FindWorkspace(host, workspace); err == nil {
					// The agent's project is the whole work tree.
					host.Dir = workspace
					if top, err := config.FindWorkspace(host, ""); err == nil {
						workspace = top
					}
				}
				where = "in " + workspace
			}
			if err != nil {
				return err
			}
			in, err := wrap.Open(host, "")
			if err == nil {
				err = in.Switch(workspace, word == "on")
			}
			if err == nil {
				fmt.Fprintf(verb.OutOrStdout(), "the sandbox for installed agents' calls is %s %s, from the next call\n", word, printable.Line(where))
			}
			return failed(err)
		},
	}
	once(verb.Flags(), &workspace, "workspace", "switch only the project in `DIR` (default: all)")
	return verb
}
