package main

import (
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/cordon/cordon/internal/app/settings"
)

const (
	workspaceUsage = "make `DIR` the workspace (default: the top of the git work tree)"
	scriptUsage    = "run `STRING` with bash, or with sh where there is no bash"
	worktreeUsage  = "run in a fresh git worktree, and leave the result on a new branch"
)

// policyFlags adds the flags that say which policy to load.
func policyFlags(flags *pflag.FlagSet, request *settings.Request) {
	somePolicyFlags(flags, request, func(string) bool { return true })
}

// somePolicyFlags is policyFlags without the flags whose config keys are not wanted.
func somePolicyFlags(flags *pflag.FlagSet, request *settings.Request, isWanted func(key string) bool) {
	flags.SortFlags = false
	for _, flag := range settings.Flags {
		if !isWanted(flag.Key) {
			continue
		}
		flags.Func(flag.Name, flag.Usage, func(value string) error {
			key := flag.Key
			if key == "env.set" && !strings.Contains(value, "=") {
				key = "env.pass"
			}
			request.Add(flag.Name, key, value)
			return nil
		})
	}
	if isWanted("network.offline") {
		flags.BoolFunc("offline", "allow no network, whatever else is allowed",
			setsKey(request, "offline", "network.offline"))
	}
	if isWanted("gpu") {
		flags.BoolFunc("gpu", "let the command compute on the host's GPUs", setsKey(request, "gpu", "gpu"))
	}
	if isWanted("undo") {
		flags.BoolFunc("no-undo", "save nothing for 'cordon undo'", func(value string) error {
			isOff, err := strconv.ParseBool(value)
			request.Add("no-undo", "undo", strconv.FormatBool(!isOff))
			return err
		})
	}
	options := &request.Options
	once(flags, &options.Workspace, "workspace", workspaceUsage)
	once(flags, &options.ConfigFile, "config", "also trust `FILE`, in Cordon's, srt's, OpenCode's or Spacebot's format")
	once(flags, &options.Agent, "agent", "use the [agents.NAME] sections and the private home of `NAME`")
}

// setsKey returns the parser of a flag whose value goes to a config key.
func setsKey(request *settings.Request, flag, key string) func(string) error {
	return func(value string) error {
		request.Add(flag, key, value)
		return nil
	}
}

// once adds a flag that refuses a second or an empty value, either of which would silently drop what the user meant.
func once(flags *pflag.FlagSet, into *string, name, usage string) {
	flags.Func(name, usage, func(value string) error {
		if *into != "" || value == "" {
			return errors.New("give it once, with a value")
		}
		*into = value
		return nil
	})
}

func reportFlag(verb *cobra.Command, into *string) {
	once(verb.Flags(), into, "report", "write the exit status, the blocks and the changed files to `FILE`, as JSON")
}

func jsonFlag(verb *cobra.Command, into *bool) {
	verb.Flags().BoolVar(into, "json", false, "print JSON")
}
