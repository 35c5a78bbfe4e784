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

// shellCall is one command that an agent wants to run.
type shellCall struct {
	Project Project
	// Script is what the agent would have had a shell run. It is "" for a shell on a terminal.
	Script string
	// isUsers marks a command from the user's own settings, such as a hook. It runs on the host, as it did before.
	isUsers bool

	// inside takes the place of Script in a sandbox. judged is the part that the model wrote, to which rules apply.
	inside, judged string
	// dirFile is where the agent looks for the directory that the script ended in.
	dirFile string
}

// parseCall reads the arguments that the agent gave callScript.
func (in *Install) parseCall(args []string) (shellCall, error) {
	switch {
	case in.Agent == "claude" && len(args) == 1:
		return in.claudeCommand(args[0])
	case in.Agent == "codex" && len(args) == 2:
		return in.codexCommand(args[0], args[1])
	case in.Agent == "opencode":
		return in.openCodeCommand(args)
	}
	return shellCall{}, fmt.Errorf("this version of %s calls its shell in a way that Cordon does not know; "+
		"update Cordon, or run `cordon uninstall %[1]s`", in.Agent)
}

// offError says that a command is to run as if Cordon were not installed.
type offError struct{ Origin string }

func (e *offError) Error() string { return "this runs with NO sandbox (" + e.Origin + ")" }

// hostArgv returns the command line that runs a call with no sandbox.
func (in *Install) hostArgv(c shellCall) []string {
	shell, _ := in.Host.Getenv("SHELL")
	name := path.Base(shell)
	if (name != "bash" && name != "zsh") || !path.IsAbs(shell) || !hostfs.Resolve(shell).IsProgram() {
		shell = supervisor.ShellArgv("")[0]
	}
	if c.Script == "" {
		return []string{shell}
	}
	return []string{shell, "-c", "--", c.Script}
}

// agentVariables are set by the agents for their calls, and hold no secret.
var agentVariables = []string{"CLAUDECODE", "CLAUDE_PROJECT_DIR", "OPENCODE", "AGENT", "CODEX_CI"}

// run runs a call in the project's warm sandbox, which it starts if need be.
func (in *Install) run(c shellCall, request supervisor.Request) (result supervisor.Result, err error) {
	var exports strings.Builder
	for _, name := range agentVariables {
		if value, isSet := in.Host.Getenv(name); isSet {
			exports.WriteString("export " + name + "=" + printable.ShellWords(value) + "; ")
		}
	}
	request.Argv = supervisor.ShellArgv(exports.String() + cmp.Or(c.inside, c.Script))
	request.Dir = in.Host.Dir
	request.IsScript = true
	request.Judged = cmp.Or(c.judged, c.Script)
	if c.Script == "" {
		request.Argv = request.Argv[:1]
		request.IsScript = false
	}
	if c.dirFile != "" {
		var reply *os.File
		if reply, request.Reply, err = os.Pipe(); err != nil {
			return result, err
		}
		defer func() { passDirOn(reply, request.Reply, c.dirFile) }()
	}
	in.aroundCall(c.Project, (*tmpFiles).push, request.OnWarning)
	defer in.aroundCall(c.Project, (*tmpFiles).pull, request.OnWarning)
	result, err = in.runWarm(c.Project, request)
	if !errors.Is(err, warm.ErrCold) {
		return result, err
	}
	if request.Config, err = in.loadOn(c.Project); err != nil {
		return result, err
	}
	return assemble.Supervisor().Complete(request)
}

// loadOn returns the project's config, or an *offError if the sandbox is switched off.
func (in *Install) loadOn(p Project) (*config.Config, error) {
	c, isOff, err := in.Load(p)
	if err != nil {
		return nil, &supervisor.Failure{Status: supervisor.BadConfig, Err: err}
	}
	if isOff {
		return nil, &offError{c.Policy.Origin(policy.Mode)}
	}
	return c, nil
}

func (in *Install) runWarm(p Project, request supervisor.Request) (supervisor.Result, error) {
	result, err := in.tryWarm(p, request)
	if errors.Is(err, warm.ErrAbsent) {
		// A sandbox may end for idleness just as it is called. No command has started then.
		return in.tryWarm(p, request)
	}
	return result, err
}

func (in *Install) tryWarm(p Project, request supervisor.Request) (result supervisor.Result, err error) {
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
	}
	if client.Workspace != string(p) {
		return result, fmt.Errorf("the sandbox %s is another workspace's; end it with `cordon down`", name)
	}
	return client.RunWarm(request)
}

func (in *Install) startWarm(name string, p Project, warn func(string)) error {
	c, err := in.loadOn(p)
	if err != nil {
		return err
	}
	warnings, err := warm.Start(name, warm.Spec{Host: c.Host, Sources: in.sources(p), Idle: warm.DefaultIdle})
	for _, warning := range warnings {
		warn(warning)
	}
	if errors.Is(err, warm.ErrExists) {
		return nil
	}
	return err
}

// passDirOn tells the agent which directory the script ended in. The sandbox wrote that to a pipe, so it is checked
// first. It takes only what is in the pipe now, as a background process may hold the pipe open.
func passDirOn(reply, writeEnd *os.File, dirFile string) {
	defer reply.Close()
	const longest = 4096
	_ = writeEnd.Close()
	_ = reply.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
	text, _ := bufio.NewReader(io.LimitReader(reply, longest)).ReadString('\n')
	dir, isWhole := strings.CutSuffix(text, "\n")
	if !isWhole || !path.IsAbs(dir) || path.Clean(dir) != dir || strings.ContainsFunc(dir, unicode.IsControl) {
		return
	}
	name := path.Join(hostfs.Resolve(path.Dir(dirFile)).Path, path.Base(dirFile))
	out, err := hostfs.OpenOutput(name, func(string) bool { return true }) // distrusts every link
	if err != nil {
		return
	}
	defer out.Close()
	_ = out.Replace([]byte(text))
}
