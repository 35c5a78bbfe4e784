package main

import (
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/cordon/cordon/internal/app/console"
	"github.com/cordon/cordon/internal/app/modules"
	"github.com/cordon/cordon/internal/app/settings"
	"github.com/cordon/cordon/wasm"
)

func wasmCommand() *cobra.Command {
	var request settings.Request
	var input string
	verb := &cobra.Command{
		Use:     "wasm [flags] FILE [FUNCTION] [-- ARG...]",
		Short:   "Run a WASI command or an Extism plugin, with no file, host or variable but those granted",
		Example: "  cordon wasm --read . tool.wasm -- notes.txt\n  echo hello | cordon wasm plugin.wasm count",
		RunE: func(verb *cobra.Command, args []string) error {
			names, moduleArgs := splitAtDash(verb, args)
			if len(names) == 0 || len(names) > 2 {
				return errors.New("give a FILE, and a FUNCTION if it is a plugin; a command's arguments go after --")
			}
			policy, err := request.PolicyAnywhere()
			if err != nil {
				return err
			}
			console.WarnAll(policy.Warnings())
			file := names[0]
			isPlugin := len(names) == 2
			options := wasm.Options{
				Args:  append([]string{path.Base(file)}, moduleArgs...),
				Stdin: os.Stdin,
				// A module gets no private terminal, so it must not be able to act on the real one.
				Stdout:  console.EscapedOnTerminal(os.Stdout),
				Stderr:  console.EscapedOnTerminal(os.Stderr),
				OnBlock: sayBlock,
			}
			if verb.Flags().Changed("input") || (isPlugin && term.IsTerminal(console.Stdin)) {
				options.Stdin = strings.NewReader(input)
			}
			if isPlugin {
				return modules.CallPlugin(policy, file, names[1], options)
			}
			return modules.RunCommand(policy, file, options)
		},
	}
	verb.DisableFlagsInUseLine = true
	verb.Flags().StringVar(&input, "input", "", "give the module `TEXT`, and not the standard input")
	unused := []string{
		"network.publish", "network.sockets", "use_credentials", "commands.deny", "commands.allow",
		"limits.cpus", "limits.pids", "limits.tmp_size", "backend", "undo", "gpu",
	}
	somePolicyFlags(verb.Flags(), &request, func(key string) bool { return !slices.Contains(unused, key) })
	return verb
}
