package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/secret"
)

func secretCommand() *cobra.Command {
	verb := &cobra.Command{
		Use: "secret", Short: "Keep secrets encrypted, for config to name as secret:NAME",
		RunE: func(verb *cobra.Command, args []string) error {
			if len(args) > 0 {
				return misused(verb, "say set, list or rm")
			}
			return verb.Help()
		},
	}
	verb.AddCommand(secretSetCommand(), secretListCommand(), &cobra.Command{
		Use: "rm NAME", Short: "Remove a secret", Args: oneName,
		RunE: withStore(func(store *secret.Store, _ io.Writer, args []string) error {
			if err := store.Remove(args[0]); !errors.Is(err, secret.ErrAbsent) {
				return failed(err)
			}
			return failed(fmt.Errorf("there is no secret %s; `cordon secret list` shows them", args[0]))
		}),
	})
	return verb
}

// oneName quotes no argument, as one may be a value.
func oneName(_ *cobra.Command, args []string) error {
	if len(args) != 1 {
		return errors.New("give one name; a value goes on standard input, to stay out of your shell's history")
	}
	return policy.CheckName(args[0])
}

func withStore(use func(*secret.Store, io.Writer, []string) error) func(*cobra.Command, []string) error {
	return func(verb *cobra.Command, args []string) error {
		state, err := stateDir()
		if err != nil {
			return err
		}
		return use(secret.Open(state), verb.OutOrStdout(), args)
	}
}

func secretSetCommand() *cobra.Command {
	var system, tool bool
	verb := &cobra.Command{
		Use: "set [--system | --tool] NAME", Short: "Store the value on standard input", Args: oneName,
		Example: "  cordon secret set ANTHROPIC_API_KEY\n  gh auth token | cordon secret set GH_TOKEN",
		RunE: withStore(func(store *secret.Store, _ io.Writer, args []string) error {
			name, kind := args[0], usualKind(store, args[0])
			if system {
				kind = secret.System
			} else if tool {
				kind = secret.Tool
			}
			value, err := readValue(name)
			if err == nil {
				err = secret.CheckValue(value)
			}
			if err != nil {
				return err
			} else if err := store.Set(name, kind, value); err != nil {
				return failed(err)
			}
			say("cordon: stored " + name + " as a " + kind + " secret")
			if file := store.KeyFile(); file != "" {
				say("cordon: no keyring was at hand when the store was made, so its key is in the file " + file + ", which only you can read")
			}
			return nil
		}),
	}
	verb.Flags().BoolVar(&system, "system", false, "only the gateway may use it (the default for a built-in credential's name or variable)")
	verb.Flags().BoolVar(&tool, "tool", false, "config may also pass it to a command as a variable")
	verb.MarkFlagsMutuallyExclusive("system", "tool")
	return verb
}

func usualKind(store *secret.Store, name string) string {
	if earlier, err := store.Describe(name); err == nil {
		return earlier.Kind
	} else if slices.ContainsFunc(policy.BuiltInCredentials(), func(c policy.Credential) bool { return c.Name == name || slices.Contains(c.Env, name) }) {
		return secret.System
	}
	return secret.Tool
}

// readValue drops the line end that echo or an editor adds.
func readValue(name string) (string, error) {
	var data []byte
	var err error
	if term.IsTerminal(0) {
		data, err = askHidden("value of " + name + " (not shown): ")
	} else {
		data, err = io.ReadAll(io.LimitReader(os.Stdin, 2*secret.MaxSize))
	}
	return strings.TrimSuffix(strings.TrimSuffix(strings.TrimPrefix(string(data), "\ufeff"), "\n"), "\r"), err
}

func secretListCommand() *cobra.Command {
	var asJSON bool
	verb := &cobra.Command{
		Use: "list", Short: "List the names and kinds, and no value", Args: noArguments,
		RunE: withStore(func(store *secret.Store, out io.Writer, _ []string) error {
			entries, err := store.List()
			if asJSON {
				return failed(errors.Join(err, printJSON(out, append([]secret.Entry{}, entries...))))
			} else if len(entries) == 0 && err == nil {
				say("cordon: no secrets are stored; add one with `cordon secret set NAME`")
			}
			table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
			for _, entry := range entries {
				fmt.Fprintf(table, "%s\t%s\t%s\n", entry.Name, printable.Line(entry.Kind), entry.Updated.Local().Format(time.DateTime))
			}
			return failed(errors.Join(err, table.Flush()))
		}),
	}
	verb.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return verb
}
