package sandboxes

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/cordon/cordon/internal/app/console"
	"github.com/cordon/cordon/internal/app/exit"
	"github.com/cordon/cordon/internal/assemble"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/streams"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/warm"
)

// Command is what `cordon exec` runs.
type Command struct {
	// Argv is the program and its arguments. If it is empty, a shell runs Script.
	Argv   []string
	Script string
	// Env has the values of --env: NAME or NAME=VALUE.
	Env []string
	// Detach leaves the command running, with no input or output.
	Detach bool
}

// Exec runs a command in a sandbox that is up. The error, from package exit, has the command's status.
func Exec(name string, command Command) error {
	if err := warm.CheckName(name); err != nil {
		return err
	}
	env, err := parseEnv(command.Env)
	if err != nil {
		return err
	}
	host, store, err := openStore("")
	if err != nil {
		return err
	}
	client, err := store.Find(name)
	if err != nil {
		return exit.Unavailable(err)
	}
	request := supervisor.Request{Argv: command.Argv, Env: env, Dir: client.Workspace}
	if len(command.Argv) == 0 {
		request.Argv = supervisor.ShellArgv(command.Script)
		request.IsScript = true
	}
	if paths.Within(host.Dir, client.Workspace) {
		request.Dir = host.Dir
	}
	if command.Detach {
		return exit.Like(runDetached(client, request))
	}
	return exit.Like(RunAttached(request, func(request supervisor.Request) (supervisor.Result, error) {
		return client.Run(assemble.Supervisor(), request)
	}))
}

func parseEnv(given []string) (map[string]string, error) {
	var pairs []string
	for _, pair := range given {
		name, value, hasValue := strings.Cut(pair, "=")
		if strings.HasPrefix(value, policy.SecretPrefix) {
			return nil, fmt.Errorf("--env %s: a secret must be given to `cordon up`", name)
		}
		if hasValue {
			pairs = append(pairs, pair)
		} else if value, isSet := os.LookupEnv(name); isSet {
			pairs = append(pairs, name+"="+value)
		}
	}
	return policy.ParseEnv(pairs)
}

func runDetached(client *warm.Client, request supervisor.Request) (supervisor.Result, error) {
	// Hiding that this is a file keeps the command from getting a terminal, which would hang up on it.
	stderr := struct{ io.Writer }{console.EscapedOnTerminal(os.Stderr)}
	result, err := runOnStreams(inBackground(request), client.RunWarm, nil, nil, stderr)
	if errors.Is(err, warm.ErrCold) {
		err = errors.New("--detach needs walls that last, and under this policy each command gets its own")
	}
	return result, err
}

// inBackground returns a request for a shell that starts the command in the background, and exits.
func inBackground(request supervisor.Request) supervisor.Request {
	script := request.Argv[len(request.Argv)-1]
	check := ""
	if !request.IsScript {
		script = printable.ShellWords(request.Argv...)
		name := printable.ShellWords(request.Argv[0])
		check = "command -v -- " + name + " >/dev/null || " +
			"{ printf 'cordon: %s: command not found\\n' " + name + " >&2; exit 127; }; "
	}
	request.Argv = supervisor.ShellArgv(check + "{ " + script + "\n} 2>/dev/null &")
	request.IsScript = true
	request.Judged = script
	return request
}

// Runner runs a request to its end.
type Runner func(supervisor.Request) (supervisor.Result, error)

// RunAttached gives a command this process's streams and signals, and prints its warnings. It prints the blocks too,
// unless the request has an OnBlock.
func RunAttached(request supervisor.Request, run Runner) (supervisor.Result, error) {
	return runOnStreams(request, run, os.Stdin, os.Stdout, os.Stderr)
}

func runOnStreams(
	request supervisor.Request, run Runner, stdin io.Reader, stdout, stderr io.Writer,
) (result supervisor.Result, err error) {
	set := streams.Set{Warm: true}
	request.Streams, err = set.Open(stdin, stdout, stderr)
	if err != nil {
		return result, err
	}
	request.Foreground = true
	request.OnWarning = console.Warn
	if request.OnBlock == nil {
		request.OnBlock = func(block supervisor.Block) { console.Say(console.BlockLine(block)) }
	}
	set.Flow()
	result, err = run(request)
	return result, errors.Join(err, set.Finish())
}
