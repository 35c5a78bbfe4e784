package main

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cordon/cordon/internal/app/images"
	"github.com/cordon/cordon/internal/app/runs"
	"github.com/cordon/cordon/internal/app/sandboxes"
	"github.com/cordon/cordon/internal/app/secrets"
	"github.com/cordon/cordon/internal/app/settings"
	"github.com/cordon/cordon/internal/app/wrap"
)

func completionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "completion bash|zsh|fish",
		Short:   "Print a shell's script for completing commands, flags and names",
		Example: "  source <(cordon completion bash)",
		RunE: func(verb *cobra.Command, args []string) error {
			root := verb.Root()
			out := verb.OutOrStdout()
			switch strings.Join(args, " ") {
			case "bash":
				return root.GenBashCompletionV2(out, true)
			case "zsh":
				return root.GenZshCompletion(out)
			case "fish":
				return root.GenFishCompletion(out, true)
			}
			return errors.New("name one shell: bash, zsh or fish")
		},
	}
}

// offerCompletions does nothing unless a shell is asking, so that no other start pays for it.
func offerCompletions(root *cobra.Command, args []string) {
	if len(args) < 2 || !strings.HasPrefix(args[1], cobra.ShellCompRequestCmd) {
		return
	}
	for _, verb := range withDescendants(root) {
		verb.ValidArgsFunction = argumentCompletion(verb)
		verb.Flags().VisitAll(func(flag *pflag.Flag) {
			if flag.NoOptDefVal == "" {
				// This fails only for a flag that is registered twice.
				_ = verb.RegisterFlagCompletionFunc(flag.Name, flagCompletion(verb, flag))
			}
		})
	}
}

// withDescendants returns a verb and all verbs beneath it, parents first.
func withDescendants(verb *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{verb}
	for _, child := range verb.Commands() {
		all = append(all, withDescendants(child)...)
	}
	return all
}

// What a shell offers besides Cordon's words.
const (
	orFiles   = cobra.ShellCompDirectiveDefault
	orNothing = cobra.ShellCompDirectiveNoFileComp
)

func choices(words ...string) cobra.CompletionFunc {
	return byPrefix(func() []string { return words }, orNothing)
}

// byPrefix offers the listed words that start with what has been typed. A tab starts a word's description.
func byPrefix(list func() []string, directive cobra.ShellCompDirective) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		differs := func(word string) bool { return !strings.HasPrefix(word, typed) }
		return slices.DeleteFunc(slices.Clone(list()), differs), directive
	}
}

// firstOnly completes the first argument, and leaves the rest to a directive.
func firstOnly(first cobra.CompletionFunc, rest cobra.ShellCompDirective) cobra.CompletionFunc {
	return func(verb *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, rest
		}
		return first(verb, args, typed)
	}
}

func flagCompletion(verb *cobra.Command, flag *pflag.Flag) cobra.CompletionFunc {
	if flag.Name == "backend" && verb.Name() == "build" {
		return choices(images.Backends()...)
	}
	if values := settings.Choices(flag.Name); values != nil {
		return choices(values...)
	}
	placeholder, _ := pflag.UnquoteUsage(flag)
	switch placeholder {
	case "DIR":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	case "FILE", "PATH":
		return cobra.FixedCompletions(nil, orFiles)
	}
	return cobra.NoFileCompletions
}

func argumentCompletion(verb *cobra.Command) cobra.CompletionFunc {
	const newestFirst = orNothing | cobra.ShellCompDirectiveKeepOrder
	switch strings.TrimPrefix(verb.CommandPath(), "cordon ") {
	case "run", "learn", "wasm", "mcp wrap", "claude", "codex", "opencode":
		return cobra.FixedCompletions(nil, orFiles)
	case "agent":
		return firstOnly(byPrefix(settings.AgentNames, orNothing), orFiles)
	case "completion":
		return firstOnly(choices("bash", "zsh", "fish"), orNothing)
	case "install", "uninstall":
		return firstOnly(choices(wrap.Agents...), orNothing)
	case "mcp install", "mcp uninstall":
		return firstOnly(byPrefix(func() []string { return wrap.MCPClients }, orFiles), orNothing)
	case "exec":
		return firstOnly(byPrefix(sandboxNames, orNothing), orFiles)
	case "down":
		return firstOnly(byPrefix(sandboxNames, orNothing), orNothing)
	case "secret rm", "secret set":
		return firstOnly(byPrefix(secretNames, orNothing), orNothing)
	case "review":
		return byPrefix(heldPathCompletions, orNothing)
	case "log":
		return firstOnly(byPrefix(runs.Completions, newestFirst), orNothing)
	case "diff", "undo":
		return firstOnly(byPrefix(runs.UndoableCompletions, newestFirst), orNothing)
	}
	return cobra.NoFileCompletions
}

func sandboxNames() (names []string) {
	list, _ := sandboxes.List()
	for _, sandbox := range list {
		names = append(names, sandbox.Name+"\t"+sandbox.Workspace)
	}
	return names
}

func secretNames() (names []string) {
	entries, _ := secrets.List()
	for _, entry := range entries {
		names = append(names, entry.Name)
	}
	return names
}
