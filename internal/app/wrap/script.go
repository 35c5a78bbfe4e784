package wrap

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/cordon/cordon/internal/app/console"
	"github.com/cordon/cordon/internal/app/exit"
	"github.com/cordon/cordon/internal/app/sandboxes"
	"github.com/cordon/cordon/internal/app/settings"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/supervisor"
)

// RunScript is the body of Verb, which the installed scripts run for each of an agent's calls and hooks. Whatever goes
// wrong, the call fails: nothing falls back to running outside the sandbox.
func RunScript(scriptArgs []string) error {
	in, role, args, err := fromScript(scriptArgs)
	switch {
	case err != nil:
		return exit.Unavailable(err)
	case role != hookScript:
		return in.serveCall(args)
	case slices.Equal(args, []string{ping}):
		_, err = fmt.Println(ping)
		return err
	case in.Agent == "opencode":
		return in.answerPlugin(os.Stdin, os.Stdout)
	}
	return in.answerHook(os.Stdin, os.Stdout)
}

// fromScript reads the arguments that writeScripts fixed. agentArgs are those that the agent gave the script.
func fromScript(args []string) (in *Install, role script, agentArgs []string, err error) {
	const fixed = 5
	if len(args) < fixed {
		return nil, "", nil, errors.New("use `cordon install`")
	}
	host, err := config.CurrentHost("")
	if err != nil {
		return nil, "", nil, err
	}
	host.Home = args[2]
	for name, value := range map[string]string{"HOME": args[2], "XDG_CONFIG_HOME": args[3], "XDG_STATE_HOME": args[4]} {
		others := slices.DeleteFunc(host.Environ, func(pair string) bool { return strings.HasPrefix(pair, name+"=") })
		host.Environ = slices.Concat(others, []string{name + "=" + value})
	}
	in, err = Open(host, args[0])
	return in, script(args[1]), args[fixed:], err
}

// serveCall runs one shell call in the project's sandbox. It runs on the host only if it is a command from the user's
// own settings, or if the user has switched the sandbox off.
func (in *Install) serveCall(args []string) error {
	call, err := in.parseCall(args)
	if err != nil {
		return exit.Unavailable(err)
	}
	if !call.isUsers {
		result, err := in.runAndAdvise(call)
		off, isOff := errors.AsType[*offError](err)
		if !isOff {
			return exit.Like(result, err)
		}
		console.Warn(off.Error())
	}
	argv := in.hostArgv(call)
	return exit.Unavailable(syscall.Exec(argv[0], argv, os.Environ()))
}

// runAndAdvise runs a call on this process's streams. After any block, it tells the model what to do about it.
func (in *Install) runAndAdvise(call shellCall) (supervisor.Result, error) {
	var hints, grants []string // from blocks, and from warnings, which may come at the same time
	hasHeld := false
	request := supervisor.Request{OnBlock: func(block supervisor.Block) {
		console.Say(console.BlockLine(block))
		if strings.Contains(block.Hint, supervisor.HeldHint) {
			hasHeld = true
		} else {
			hints = append(hints, block.Hint)
		}
	}}
	result, err := sandboxes.RunAttached(request, func(request supervisor.Request) (supervisor.Result, error) {
		warn := request.OnWarning
		request.OnWarning = func(warning string) {
			warn(warning)
			if strings.Contains(warning, "with --read ") || strings.Contains(warning, "use --write ") {
				grants = append(grants, warning)
			}
		}
		return in.run(call, request)
	})
	if hasHeld {
		console.Say(heldAdvice)
	}
	hints = append(hints, grants...)
	if len(hints) > 0 {
		console.Say(in.advice(hints))
	}
	return result, err
}

// heldAdvice tells a model what a held write is, lest it try again by other means.
const heldAdvice = "cordon: the command went on, but its writes to those protected files are held, " +
	"and the files are as they were. Do not write them in another way. " +
	"Tell the user, who can apply them with `cordon review` in a terminal of their own; it does not work from here."

// advice tells a model how the user can allow what was blocked. Hints name flags, but a wrapped call has none, so it
// gives the config key for each.
func (in *Install) advice(hints []string) string {
	var keys []string
	named := regexp.MustCompile(`--[a-z-]+`).FindAllString(strings.Join(hints, " "), -1)
	for _, flag := range settings.Flags {
		if slices.Contains(named, "--"+flag.Name) {
			keys = append(keys, "--"+flag.Name+" is "+flag.Key)
		}
	}
	text := "cordon: the sandbox refused this, and nothing was retried outside it. " +
		"If it is needed, ask the user, who can allow it in " + settings.UserFile(in.Host)
	if len(keys) > 0 {
		text += ", where " + strings.Join(keys, " and ")
	}
	return text + ". That applies from the next call."
}
