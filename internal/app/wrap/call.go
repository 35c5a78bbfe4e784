package wrap

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"time"
	"unicode"

	"github.com/cordon/cordon/internal/assemble"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/warm"
)

// Command is one call of an agent's.
type shellCall struct {
	Project Project
	// Script is what the agent would have had a shell run. It is "" for a shell on a terminal.
	Script string
	// isUsers marks a command from the user's own settings, which runs as it did before.
	isUsers bool

	// inside takes the place of Script in a sandbox, and judged is the part of it that the model wrote.
	inside, judged string
	// dirFile is where the agent looks for the directory that the script ended in.
	dirFile string
}

// Parse takes the arguments that the agent gave the script Call.
func (in *Install) parseCall(args []string) (shellCall, error) {
	switch {
	case in.Agent == "claude" && len(args) == 1:
		return in.claudeCommand(args[0])
	case in.Agent == "codex" && len(args) == 2:
		return in.codexCommand(args[0], args[1])
	case in.Agent == "opencode":
		return in.openCodeCommand(args)
	}
	return shellCall{}, fmt.Errorf("this version of %s calls its shell in a way that Cordon does not know; update Cordon, or run `cordon uninstall %[1]s`", in.Agent)
}

// offError says that a command is to run as if Cordon were not installed.
type offError struct{ Origin string }

func (e *offError) Error() string { return "this runs with NO sandbox (" + e.Origin + ")" }

// hostArgv runs the command with no sandbox.
func (in *Install) hostArgv(c shellCall) []string {
	shell, _ := in.Host.Getenv("SHELL")
	if name := path.Base(shell); (name != "bash" && name != "zsh") || !path.IsAbs(shell) || !hostfs.Resolve(shell).IsProgram() {
		shell = supervisor.ShellArgv("")[0]
	}
	if c.Script == "" {
		return []string{shell}
	}
	return []string{shell, "-c", "--", c.Script}
}

// agentVariables are set by the agents for their calls, and hold no secret.
var agentVariables = []string{"CLAUDECODE", "CLAUDE_PROJECT_DIR", "OPENCODE", "AGENT", "CODEX_CI", "NO_COLOR", "PAGER", "GIT_PAGER", "GH_PAGER", "GIT_EDITOR", "TERM"}

// Run runs a command in the project's warm sandbox, and starts that if need be.
func (in *Install) run(c shellCall, request supervisor.Request) (result supervisor.Result, err error) {
	var exports strings.Builder
	for _, name := range agentVariables {
		if value, isSet := in.Host.Getenv(name); isSet {
			exports.WriteString("export " + name + "=" + printable.ShellWords(value) + "; ")
		}
	}
	request.Argv, request.Dir = supervisor.ShellArgv(exports.String()+cmp.Or(c.inside, c.Script)), in.Host.Dir
	if request.IsScript, request.Judged = true, cmp.Or(c.judged, c.Script); c.Script == "" {
		request.Argv, request.IsScript = request.Argv[:1], false
	}
	if c.dirFile != "" {
		var reply *os.File
		if reply, request.Reply, err = os.Pipe(); err != nil {
			return result, err
		}
		defer func() { passDirOn(reply, request.Reply, c.dirFile) }()
	}
	// A sandbox may end for idleness just as it is called. No command has started then.
	for range 2 {
		if result, err = in.runWarm(c.Project, request); !errors.Is(err, warm.ErrAbsent) {
			break
		}
	}
	if !errors.Is(err, warm.ErrCold) {
		return result, err
	} else if request.Config, err = in.loadOn(c.Project); err != nil {
		return result, err
	}
	return assemble.Supervisor().Complete(request)
}

func (in *Install) loadOn(p Project) (*config.Config, error) {
	c, isOff, err := in.Load(p)
	if err != nil {
		return nil, &supervisor.Failure{Status: supervisor.BadConfig, Err: err}
	} else if isOff {
		return nil, &offError{c.Policy.Origin(policy.Mode)}
	}
	return c, nil
}

func (in *Install) runWarm(p Project, request supervisor.Request) (result supervisor.Result, err error) {
	store, err := warm.Open(in.Host)
	if err != nil {
		return result, err
	}
	name := in.sandboxName(p)
	client, err := store.Find(name)
	if errors.Is(err, warm.ErrOutdated) {
		request.OnWarning("the sandbox starts anew, with an empty /tmp and no servers, as Cordon has been updated")
		_ = store.Stop(name)
	}
	if err != nil {
		if err = in.startWarm(name, p, request.OnWarning); err == nil {
			client, err = store.Find(name)
		}
	}
	if err != nil {
		return result, err
	} else if client.Workspace != string(p) {
		return result, fmt.Errorf("the sandbox %s is another workspace's; end it with `cordon down`", name)
	}
	return client.RunWarm(request)
}

func (in *Install) startWarm(name string, p Project, warn func(string)) error {
	c, err := in.loadOn(p)
	if err != nil {
		return err
	}
	warnings, err := warm.Start(name, warm.Spec{Host: c.Host, Sources: in.Sources(p), Idle: warm.DefaultIdle})
	for _, warning := range warnings {
		warn(warning)
	}
	if errors.Is(err, warm.ErrExists) {
		return nil
	}
	return err
}

// passDirOn takes what is in the pipe now, as something that is still running may hold it open.
func passDirOn(reply, theirs *os.File, dirFile string) {
	defer reply.Close()
	const longest = 4096
	_ = theirs.Close()
	_ = reply.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
	text, _ := bufio.NewReader(io.LimitReader(reply, longest)).ReadString('\n')
	if dir, isWhole := strings.CutSuffix(text, "\n"); isWhole && path.IsAbs(dir) && path.Clean(dir) == dir && !strings.ContainsFunc(dir, unicode.IsControl) {
		if out, err := hostfs.OpenOutput(path.Join(hostfs.Resolve(path.Dir(dirFile)).Path, path.Base(dirFile)), func(string) bool { return true }); err == nil {
			_, _ = out.Replace([]byte(text)), out.Close()
		}
	}
}
