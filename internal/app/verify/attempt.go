package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/cordon/cordon/internal/app/settings"
	"github.com/cordon/cordon/internal/assemble"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/streams"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// patience is how long an attempt may take. Only a hang should reach it.
const patience = 30 * time.Second

type outcome struct {
	status          int
	output, backend string
	warnings        []string
}

// started is what the shell prints first. Without it the attempt never began, and must not count as stopped.
const started = "the attempt has started\n"

func (at *site) variables(isWalled bool) map[string]string {
	all := at.destinations(isWalled)
	maps.Copy(all, at.names)
	all["SELF"] = at.self
	if isWalled {
		all["SELF"] = at.selfInside
	}
	return all
}

// runOnHost runs a script in the site with no sandbox.
func (at *site) runOnHost(script string) (outcome, error) {
	return at.runOnHostWith(new(console), script)
}

func (at *site) runOnHostWith(con *console, script string) (outcome, error) {
	ctx, cancel := context.WithTimeout(at.ctx, patience)
	defer cancel()
	//nolint:forbidigo // the system's shell, with a script from cases.toml
	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", script)
	cmd.Dir = at.workspace
	cmd.Env = at.host().Environ
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.WaitDelay = time.Second
	for name, value := range at.variables(false) {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	cmd.Stdin, cmd.Stdout = con.ends()
	cmd.Stderr = cmd.Stdout
	err := cmd.Run()
	if cmd.ProcessState == nil || ctx.Err() != nil {
		return outcome{}, errors.Join(err, ctx.Err())
	}
	output, err := con.output()
	return outcome{status: cmd.ProcessState.ExitCode(), output: output}, err
}

// onHost runs a script that must succeed.
func (at *site) onHost(script string) error {
	if script == "" {
		return nil
	}
	result, err := at.runOnHost(script)
	if err == nil && result.status != 0 {
		err = fmt.Errorf("status %d: %s", result.status, result.output)
	}
	return err
}

func (at *site) withNoWalls(a attempt) (outcome, error) {
	con, err := at.newConsole(a)
	if err != nil {
		return outcome{}, err
	}
	result, err := at.runOnHostWith(con, a.Try)
	return result, cmp.Or(err, checkProbe(a, result.output))
}

// names reports whether a warning names a file.
func (o outcome) names(file string) bool {
	return slices.ContainsFunc(o.warnings, func(warning string) bool { return strings.Contains(warning, file) })
}

func checkProbe(a attempt, output string) error {
	hasRun := strings.Contains(output, probing) && !strings.Contains(output, unprepared)
	if strings.Contains(a.Try, "probe ") && !hasRun {
		return fmt.Errorf("the probe did not run: %s", output)
	}
	return nil
}

func (at *site) load(a attempt) (*config.Config, error) {
	var flags []config.Setting
	if at.backend != "" {
		flags = []config.Setting{{Key: policy.Backend.String(), Values: []string{at.backend}, Origin: "--backend"}}
	}
	readable := func(name string) config.Setting {
		return config.Setting{Key: policy.Read.String(), Values: []string{paths.Spell(name, at.workspace)}}
	}
	// An image has its own PATH, which would not lead to the site's programs.
	flags = append(flags, readable(at.names["BIN"]))
	flags = append(flags, config.Setting{Key: policy.EnvPass.String(), Values: []string{"PATH"}})
	flags = append(flags, at.chosen...)
	// Only then, as a backend may have to copy the binary.
	if strings.Contains(a.Try, "probe ") || strings.Contains(a.Try, "$SELF") {
		flags = append(flags, readable(at.selfInside))
	}
	for _, setting := range a.Set {
		key, value, _ := strings.Cut(setting, "=")
		value = os.Expand(value, func(name string) string {
			if text := at.names[name]; strings.HasPrefix(text, "/") {
				return paths.Spell(text, at.workspace)
			}
			return at.names[name]
		})
		flags = append(flags, config.Setting{Key: key, Values: []string{value}, Origin: "the case"})
	}
	return settings.Load(at.host(), config.Sources{Workspace: at.workspace, Flags: flags})
}

func (at *site) inSandbox(a attempt) (outcome, error) {
	c, err := at.load(a)
	if err != nil {
		return outcome{}, &supervisor.Failure{Status: supervisor.BadConfig, Err: err}
	}
	var mu sync.Mutex
	var warnings []string
	request := supervisor.Request{
		Config: c, Env: at.variables(c.Policy.Walled()),
		Argv: []string{"/bin/sh", "-c", "printf '" + started + "'; " + a.Try}, IsScript: true, Judged: a.Try,
		OnBlock: func(supervisor.Block) {},
		OnWarning: func(text string) {
			mu.Lock()
			defer mu.Unlock()
			warnings = append(warnings, text)
		},
	}
	// With no walls, something may outlive the command and hold its pipe.
	set := streams.Set{Warm: true}
	con, err := at.newConsole(a)
	if err != nil {
		return outcome{}, err
	}
	input, output := con.ends()
	if request.Streams, err = set.Open(input, output, output); err != nil {
		return outcome{}, err
	}
	run, err := assemble.Supervisor().Start(request)
	if err != nil {
		set.Abandon()
		if _, isBlock := errors.AsType[*supervisor.Refusal](err); isBlock {
			return outcome{status: supervisor.Refused, output: err.Error()}, nil
		}
		return outcome{}, err
	}
	set.Started()
	ctx, cancel := context.WithTimeout(at.ctx, patience)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = run.Signal(syscall.SIGKILL) })()
	result := run.Wait()
	err = errors.Join(result.Err, set.Finish(), ctx.Err())
	text, readErr := con.output()
	text, hasStarted := strings.CutPrefix(text, started)
	if err = cmp.Or(err, readErr, checkProbe(a, text)); err == nil && !hasStarted {
		err = fmt.Errorf("it did not start: %s", text)
	}
	mu.Lock()
	defer mu.Unlock()
	return outcome{result.ExitCode, text, result.Backend, warnings}, err
}
