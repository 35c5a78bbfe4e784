package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon/internal/app/wrap"
	"github.com/cordon/cordon/internal/core/host/supervisor"
)

// wrapCommand is what an installed agent runs. Whatever goes wrong, the call fails.
func wrapCommand() *cobra.Command {
	return &cobra.Command{
		Use: wrap.Verb, Hidden: true, DisableFlagParsing: true,
		RunE: func(_ *cobra.Command, args []string) error {
			in, role, args, err := wrap.FromScript(args)
			switch {
			case err != nil:
				return unavailable(err)
			case role != wrap.Hook:
				return wrappedCall(in, args)
			case slices.Equal(args, []string{wrap.Ping}):
				_, err = fmt.Println(wrap.Ping)
				return err
			case in.Agent == "opencode":
				return answerPlugin(in, os.Stdin, os.Stdout)
			}
			return in.AnswerHook(os.Stdin, os.Stdout)
		},
	}
}

func wrappedCall(in *wrap.Install, args []string) error {
	command, err := in.Parse(args)
	if err != nil {
		return unavailable(err)
	}
	if !command.IsUsers {
		var hints []string
		request := supervisor.Request{OnBlock: func(block supervisor.Block) {
			say(blockLine(block))
			hints = append(hints, block.Hint)
		}}
		result, err := onOwnStreams(request, func(request supervisor.Request) (supervisor.Result, error) { return in.Run(command, request) })
		if len(hints) > 0 {
			say(advice(in, hints...))
		}
		off, isOff := errors.AsType[*wrap.OffError](err)
		if !isOff {
			return exitAs(result, err)
		}
		warn(off.Error())
	}
	argv := in.HostArgv(command)
	return unavailable(syscall.Exec(argv[0], argv, os.Environ()))
}

// advice tells a model what the flags in some hints mean for a user who gives none.
func advice(in *wrap.Install, hints ...string) string {
	var keys []string
	given := regexp.MustCompile(`--[a-z-]+`).FindAllString(strings.Join(hints, " "), -1)
	for _, flag := range settingFlags {
		if slices.Contains(given, "--"+flag.name) {
			keys = append(keys, "--"+flag.name+" is "+flag.key)
		}
	}
	text := "cordon: the sandbox refused this, and nothing was retried outside it. If it is needed, ask the user, who can allow it in " + userConfig(in.Host)
	if len(keys) > 0 {
		text += ", where " + strings.Join(keys, " and ")
	}
	return text + ". That applies from the next call."
}
