package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/app/console"
	"github.com/cordon/cordon/internal/app/exit"
	"github.com/cordon/cordon/internal/app/secrets"
)

func secretCommand() *cobra.Command {
	verb := &cobra.Command{
		Use:   "secret",
		Short: "Keep secrets encrypted, for config to name as secret:NAME",
		RunE: func(verb *cobra.Command, args []string) error {
			if len(args) > 0 {
				return misused(verb, "say set, list or rm")
			}
			return verb.Help()
		},
	}
	verb.AddCommand(secretSetCommand(), secretListCommand(), &cobra.Command{
		Use:   "rm NAME",
		Short: "Remove a secret",
		Args:  oneSecretName,
		RunE:  func(_ *cobra.Command, args []string) error { return secrets.Remove(args[0]) },
	})
	return verb
}

// oneSecretName quotes no argument in its error, as the user may have given the secret's value.
func oneSecretName(_ *cobra.Command, args []string) error {
	if len(args) != 1 {
		return errors.New("give one name; a value goes on standard input, to stay out of your shell's history")
	}
	return nil
}

func secretSetCommand() *cobra.Command {
	var system, tool bool
	verb := &cobra.Command{
		Use:     "set [--system | --tool] NAME",
		Short:   "Store the value on standard input",
		Example: "  cordon secret set ANTHROPIC_API_KEY\n  gh auth token | cordon secret set GH_TOKEN",
		Args:    oneSecretName,
		RunE: func(_ *cobra.Command, args []string) error {
			kind := secrets.UsualKind
			if system {
				kind = secrets.System
			} else if tool {
				kind = secrets.Tool
			}
			stored, err := secrets.Set(args[0], kind, console.ReadSecret)
			if err != nil {
				return err
			}
			console.Say("cordon: stored " + args[0] + " as a " + stored.Kind + " secret")
			if stored.KeyFile != "" {
				console.Say("cordon: no keyring was at hand when the store was made, so its key is in the file " +
					stored.KeyFile + ", which only you can read")
			}
			return nil
		},
	}
	verb.Flags().BoolVar(&system, "system", false,
		"only the gateway may use it (the default for a built-in credential's name or variable)")
	verb.Flags().BoolVar(&tool, "tool", false, "config may also pass it to a command as a variable")
	verb.MarkFlagsMutuallyExclusive("system", "tool")
	return verb
}

func secretListCommand() *cobra.Command {
	var asJSON bool
	verb := &cobra.Command{
		Use:   "list",
		Short: "List the names and kinds, and no value",
		Args:  noArguments,
		RunE: func(verb *cobra.Command, _ []string) error {
			entries, err := secrets.List()
			switch {
			case entries == nil:
				return err
			case asJSON:
				return exit.Failed(errors.Join(err, console.JSON(verb.OutOrStdout(), entries)))
			case len(entries) == 0 && err == nil:
				console.Say("cordon: no secrets are stored; add one with `cordon secret set NAME`")
			}
			table := console.NewTable(verb.OutOrStdout())
			for _, entry := range entries {
				table.Row(entry.Name, entry.Kind, entry.Updated.Local().Format(time.DateTime))
			}
			return exit.Failed(errors.Join(err, table.Flush()))
		},
	}
	jsonFlag(verb, &asJSON)
	return verb
}
