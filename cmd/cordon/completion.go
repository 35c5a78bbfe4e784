package main

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cordon/cordon/internal/app/wrap"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/secret"
	"github.com/cordon/cordon/internal/feature/undo"
)

func completionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "completion bash|zsh|fish",
		Short:   "Print a shell's script for completing commands, flags and names",
		Example: "  source <(cordon completion bash)",
		RunE: func(verb *cobra.Command, args []string) error {
			switch root, out := verb.Root(), verb.OutOrStdout(); strings.Join(args, " ") {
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
				_ = verb.RegisterFlagCompletionFunc(flag.Name, flagCompletion(verb, flag)) // each flag comes once
			}
		})
	}
}

// withDescendants returns a command and those beneath it, parents first.
func withDescendants(verb *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{verb}
	for _, child := range verb.Commands() {
		all = append(all, withDescendants(child)...)
	}
	return all
}

func choices(words ...string) cobra.CompletionFunc {
	return startingAlike(func() []string { return words }, cobra.ShellCompDirectiveNoFileComp)
}

// startingAlike offers those of list's words that start with what has been typed. A tab starts a word's description.
func startingAlike(list func() []string, directive cobra.ShellCompDirective) cobra.CompletionFunc {
	return func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return slices.DeleteFunc(slices.Clone(list()), func(word string) bool { return !strings.HasPrefix(word, typed) }), directive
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
	switch flag.Name {
	case "backend":
		if verb.Name() == "build" {
			return choices(policy.Podman, policy.MicroVM)
		}
		return choices(policy.BackendNames()...)
	case "allow", "deny":
		return choices(policy.PresetNames...)
	case "deny-command", "permit":
		return choices(append([]string{paths.Dangerous}, policy.CommandSets...)...)
	case "credential":
		var names []string
		for _, credential := range policy.BuiltInCredentials() {
			names = append(names, credential.Name)
		}
		return choices(names...)
	}
	switch placeholder, _ := pflag.UnquoteUsage(flag); placeholder {
	case "DIR":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	case "FILE", "PATH":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
	}
	return cobra.NoFileCompletions
}

func argumentCompletion(verb *cobra.Command) cobra.CompletionFunc {
	const files, nothing = cobra.ShellCompDirectiveDefault, cobra.ShellCompDirectiveNoFileComp
	switch name := strings.TrimPrefix(verb.CommandPath(), "cordon "); name {
	case "run", "learn", "wasm", "mcp wrap", "claude", "codex", "opencode":
		return cobra.FixedCompletions(nil, files)
	case "completion":
		return firstOnly(choices("bash", "zsh", "fish"), nothing)
	case "install", "uninstall":
		return firstOnly(choices("claude", "codex", "opencode"), nothing)
	case "mcp install", "mcp uninstall":
		return firstOnly(startingAlike(func() []string { return wrap.MCPClients }, files), nothing)
	case "exec":
		return firstOnly(startingAlike(warmNames, nothing), files)
	case "down":
		return firstOnly(startingAlike(warmNames, nothing), nothing)
	case "secret rm", "secret set":
		return firstOnly(startingAlike(secretNames, nothing), nothing)
	case "log", "diff", "undo":
		return firstOnly(startingAlike(func() []string { return recentRuns(name != "log") }, nothing|cobra.ShellCompDirectiveKeepOrder), nothing)
	}
	return cobra.NoFileCompletions
}

func warmNames() (names []string) {
	_, store, err := openWarm("/")
	if err != nil {
		return nil
	}
	records, _ := store.List()
	for _, record := range records {
		names = append(names, record.Name+"\t"+printable.Line(record.Workspace))
	}
	return names
}

func secretNames() (names []string) {
	state, err := stateDir()
	if err != nil {
		return nil
	}
	entries, _ := secret.Open(state).List()
	for _, entry := range entries {
		names = append(names, entry.Name)
	}
	return names
}

// recentRuns returns the latest of this workspace, each with its command.
func recentRuns(onlyUndoable bool) (names []string) {
	const mostRead, mostOffered = 200, 20
	records, err := recordsOf("")
	if err != nil {
		return nil
	}
	runs, _ := records.Runs()
	for _, run := range runs[:min(len(runs), mostRead)] {
		if r, err := run.Summary(); err == nil && (!onlyUndoable || undo.HasLog(run) && !r.Undone) {
			if names = append(names, run.ID+"\t"+printable.Short(printable.CommandLine(r.Command), 60)); len(names) == mostOffered {
				break
			}
		}
	}
	return names
}
