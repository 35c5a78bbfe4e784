package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/assemble"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/streams"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/warm"
)

func execCommand() *cobra.Command {
	var script string
	var detached bool
	var pairs []string
	verb := &cobra.Command{
		Use:                   "exec NAME [flags] -- COMMAND [ARG...]\n  cordon exec NAME [flags] -c STRING",
		Short:                 "Run a command in a warm sandbox",
		Example:               "  cordon exec dev -d -- npm run dev\n  cordon exec dev -c 'curl -s localhost:3000 | head'",
		DisableFlagsInUseLine: true,
		RunE: func(verb *cobra.Command, args []string) (err error) {
			if len(args) > 0 && verb.ArgsLenAtDash() != 0 {
				// Flags may follow the name, but not the program.
				if err := verb.Flags().Parse(args[1:]); err != nil {
					return verb.FlagErrorFunc()(verb, err)
				}
			}
			request := supervisor.Request{Argv: verb.Flags().Args(), IsScript: verb.Flags().Changed("command")}
			if help, _ := verb.Flags().GetBool("help"); help {
				return verb.Help()
			} else if len(args) == 0 || request.IsScript == (len(request.Argv) > 0) {
				return fmt.Errorf("give a NAME, and either -- COMMAND [ARG...] or -c STRING; see `%s --help`", verb.CommandPath())
			} else if err := warm.CheckName(args[0]); err != nil {
				return err
			} else if request.Env, err = execEnv(pairs); err != nil {
				return err
			}
			if request.IsScript {
				request.Argv = supervisor.ShellArgv(script)
			}
			return execIn(args[0], request, detached)
		},
	}
	verb.Flags().SetInterspersed(false)
	verb.Flags().StringVarP(&script, "command", "c", "", "run `STRING` with bash, or with sh where there is no bash")
	verb.Flags().BoolVarP(&detached, "detach", "d", false, "leave it running, with no input or output, until the sandbox ends")
	verb.Flags().StringArrayVar(&pairs, "env", nil, "pass the variable `NAME` in, or set it with NAME=VALUE")
	return verb
}

func execEnv(given []string) (map[string]string, error) {
	var pairs []string
	for _, pair := range given {
		name, value, hasValue := strings.Cut(pair, "=")
		if hasValue && strings.HasPrefix(value, policy.SecretPrefix) {
			return nil, fmt.Errorf("--env %s: a secret must be given to `cordon up`", name)
		} else if hasValue {
			pairs = append(pairs, pair)
		} else if value, isSet := os.LookupEnv(name); isSet {
			pairs = append(pairs, name+"="+value)
		}
	}
	return policy.ParseEnv(pairs)
}

func execIn(name string, request supervisor.Request, detached bool) error {
	host, store, err := openWarm("")
	if err != nil {
		return err
	}
	client, err := store.Find(name)
	if err != nil {
		return unavailable(err)
	}
	if request.Dir = client.Workspace; paths.Within(host.Dir, client.Workspace) {
		request.Dir = host.Dir
	}
	if !detached {
		run := func(request supervisor.Request) (supervisor.Result, error) {
			return client.Run(assemble.Supervisor(), request)
		}
		return exitAs(onOwnStreams(request, run))
	}
	// With no terminal, there is none to hang up on it.
	result, err := onStreams(inBackground(request), client.RunWarm, nil, nil, struct{ io.Writer }{os.Stderr})
	if errors.Is(err, supervisor.ErrCold) {
		err = errors.New("--detach needs walls that last, and under this policy each command gets its own")
	}
	return exitAs(result, err)
}

// inBackground has a shell start the command, and leave.
func inBackground(request supervisor.Request) supervisor.Request {
	script, check := request.Argv[len(request.Argv)-1], ""
	if !request.IsScript {
		name := printable.ShellWords(request.Argv[0])
		script, check = printable.ShellWords(request.Argv...), "command -v -- "+name+" >/dev/null || { printf 'cordon: %s: command not found\\n' "+name+" >&2; exit 127; }; "
	}
	request.Argv, request.IsScript, request.Judged = supervisor.ShellArgv(check+"{ "+script+"\n} 2>/dev/null &"), true, script
	return request
}

type runner = func(supervisor.Request) (supervisor.Result, error)

// onOwnStreams has run stand in for this process.
func onOwnStreams(request supervisor.Request, run runner) (supervisor.Result, error) {
	return onStreams(request, run, os.Stdin, os.Stdout, os.Stderr)
}

func onStreams(request supervisor.Request, run runner, stdin io.Reader, stdout, stderr io.Writer) (result supervisor.Result, err error) {
	set := streams.Set{Warm: true}
	if request.Streams, err = set.Open(stdin, stdout, stderr); err != nil {
		return result, err
	}
	request.Foreground, request.OnWarning = true, warn
	if request.OnBlock == nil {
		request.OnBlock = func(block supervisor.Block) { say(blockLine(block)) }
	}
	set.Flow()
	result, err = run(request)
	return result, errors.Join(err, set.Finish())
}

func blockLine(block supervisor.Block) string {
	return cordon.Block{Category: block.Category, What: block.What, Hint: block.Hint}.String()
}

func exitAs(result supervisor.Result, err error) error {
	if err = errors.Join(err, result.Err); err != nil {
		return unavailable(err)
	}
	passOnInterrupt(result.Interrupted)
	return exitStatus(result.ExitCode)
}
