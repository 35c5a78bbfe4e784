package server

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

type execRequest struct {
	Argv      []string          `json:"argv"`
	Command   string            `json:"command"`
	Dir       string            `json:"dir"`
	Env       map[string]string `json:"env"`
	Stdin     string            `json:"stdin"`
	StdinOpen bool              `json:"stdin_open"`
	Encoding  string            `json:"encoding"`
	Timeout   float64           `json:"timeout_seconds"`
	Undoable  bool              `json:"undoable"`
	Stream    bool              `json:"stream"`
}

const (
	longestTimeout = 7 * 24 * time.Hour
	statusTimeout  = 124
)

// check decodes Stdin in place.
func (e *execRequest) check() error {
	switch {
	case (len(e.Argv) == 0) == (e.Command == ""):
		return errors.New(`give either "argv", a program and its arguments, or "command", a script for bash`)
	case e.Timeout < 0 || e.Timeout > longestTimeout.Seconds():
		return errors.New("timeout_seconds must be from 0, which is none, to a week's")
	case slices.ContainsFunc(slices.Collect(maps.Keys(e.Env)), func(name string) bool { return strings.Contains(name, "=") }):
		return errors.New(`a name in env holds "="`)
	case e.Encoding == "base64":
		data, err := base64.StdEncoding.DecodeString(e.Stdin)
		if e.Stdin = string(data); err != nil {
			return errors.New("stdin is not base64, as the encoding says")
		}
	case e.Encoding != "" && e.Encoding != "utf8":
		return errors.New(`encoding must be "utf8" or "base64"`)
	}
	return nil
}

func (e *execRequest) command(ctx context.Context, box *sandbox, p *cordon.Policy) (cmd *cordon.Cmd) {
	// Warm walls save as their policy says, so a command that must save everything gets its own.
	var maker interface {
		Shell(context.Context, string) *cordon.Cmd
		CommandContext(context.Context, string, ...string) *cordon.Cmd
	} = box.warm
	if e.Undoable {
		maker = p
	}
	if e.Command != "" {
		cmd = maker.Shell(ctx, e.Command)
	} else {
		cmd = maker.CommandContext(ctx, e.Argv[0], e.Argv[1:]...)
	}
	cmd.Dir, cmd.Undoable = inWorkspace(box, e.Dir), e.Undoable
	for name, value := range e.Env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

// inWorkspace measures a relative path from the workspace, wherever the server was started.
func inWorkspace(box *sandbox, name string) string {
	if strings.HasPrefix(name, "/") {
		return name
	}
	return strings.TrimSuffix(box.workspace+"/"+name, "/")
}

// stop is why the server ended a command.
type stop string

func (s stop) Error() string { return string(s) }

const (
	cancelled stop = "cancelled"
	timedOut  stop = "timeout"
	flooded   stop = "output"
)

// execution is a command that is running.
type execution struct {
	cancel   context.CancelCauseFunc
	isWalled bool
	// feeding keeps the pieces of input whole and in order.
	feeding sync.Mutex
	stdin   io.WriteCloser // nil unless the request keeps it open
}

type execResult struct {
	ID string `json:"id"`
	*cordon.Report
	Stopped stop   `json:"stopped,omitempty"`
	Error   string `json:"error,omitempty"`
}

func (s *Server) exec(w http.ResponseWriter, r *request) error {
	var asked execRequest
	if err := readJSON(w, r, &asked); err != nil {
		return err
	} else if err := asked.check(); err != nil {
		return &failure{http.StatusBadRequest, err}
	}
	box, p, err := s.policyOf(r)
	if err != nil {
		return err
	}
	id := newID()
	leave, err := box.enter(id)
	if err != nil {
		return err
	}
	leave = sync.OnceFunc(leave)
	defer leave()
	// As a child of the sandbox's context, this has its cause before a deletion kills the command.
	ctx, cancel := context.WithCancelCause(box.ctx)
	defer cancel(nil)
	defer context.AfterFunc(r.Context(), func() { cancel(cancelled) })()
	if asked.Timeout > 0 {
		defer time.AfterFunc(asked.timeout(), func() { cancel(timedOut) }).Stop()
	}
	cmd, running := asked.command(ctx, box, p), &execution{cancel: cancel, isWalled: config.Library.Unwrap(p).Policy.Walled()}
	out := newOutput(w, id, &asked, s.options.MaxOutput, cancel)
	cmd.Stdout, cmd.Stderr = &out.stdout, &out.stderr
	if err := running.giveInput(cmd, &asked); err != nil {
		return err
	}
	s.execs.put(id, running)
	result, err := s.run(ctx, cmd, &asked, out, event{Sandbox: box.id, Exec: id})
	s.execs.drop(id)
	if leave(); err == nil {
		out.finish(result)
	}
	return err
}

func (e *execRequest) timeout() time.Duration { return time.Duration(e.Timeout * float64(time.Second)) }

func (e *execution) giveInput(cmd *cordon.Cmd, asked *execRequest) (err error) {
	if !asked.StdinOpen {
		if asked.Stdin != "" {
			cmd.Stdin = strings.NewReader(asked.Stdin)
		}
		return nil
	} else if e.stdin, err = cmd.StdinPipe(); err == nil {
		e.feeding.Lock()
		go func() {
			defer e.feeding.Unlock()
			_, _ = io.WriteString(e.stdin, asked.Stdin) // the command need not read it
		}()
	}
	return err
}

// run fails only if nothing has been sent. about names the command in events.
func (s *Server) run(ctx context.Context, cmd *cordon.Cmd, asked *execRequest, out *output, about event) (execResult, error) {
	redactor := journal.NewRedactor(slices.Collect(maps.Values(asked.Env)), s.options.Host.Environ)
	tell := func(e event) {
		e.Sandbox, e.Exec = about.Sandbox, about.Exec
		s.events.publish(e)
	}
	cmd.OnBlock = func(block cordon.Block) {
		s.metrics.blocks.add(block.Category)
		tell(event{Type: "block", Block: &cordon.Block{Category: block.Category, What: brief(redactor.Text(block.What)), Hint: brief(redactor.Text(block.Hint))}})
		out.send(frame{Type: "block", Block: &block})
	}
	started := time.Now()
	tell(event{Type: "start", Command: brief(cmp.Or(redactor.Text(asked.Command), printable.ShellWords(redactor.Command(asked.Argv)...)))})
	err := cmd.Start()
	if err == nil {
		out.send(frame{})
		err = cmd.Wait()
	}
	result := execResult{ID: about.Exec, Report: cmd.Report}
	_, hasExited := errors.AsType[*cordon.ExitError](err)
	if cause := context.Cause(ctx); cause != nil && (err != nil || errors.Is(cause, flooded)) {
		result.Stopped, _ = errors.AsType[stop](cause)
		s.explainStop(&result, asked, cmd.OnBlock)
	} else if err != nil && !hasExited {
		result.Error = err.Error()
	}
	if result.Run != "" {
		s.ownRuns.add(journal.Run{RecordsDir: journal.RecordsDir(s.state, cmd.Policy.Workspace()), ID: result.Run}, result.Saved)
	}
	s.metrics.ended(result, time.Since(started))
	tell(event{Type: "exit", Run: result.Run, ExitCode: &result.ExitCode})
	if result.Error != "" && !out.hasBegun() && (errors.Is(err, cordon.ErrConfig) || errors.Is(err, cordon.ErrUnavailable)) {
		return result, err
	}
	return result, nil
}

func brief(text string) string { return printable.Short(text, 2<<10) }

func (s *Server) explainStop(result *execResult, asked *execRequest, onBlock func(cordon.Block)) {
	block := cordon.Block{Category: "limit"}
	switch result.Stopped {
	case timedOut:
		result.ExitCode, block.What, block.Hint = statusTimeout, "timeout reached "+asked.timeout().String(), "raise timeout_seconds"
	case flooded:
		block.What, block.Hint = "output reached "+strconv.FormatInt(s.options.MaxOutput, 10)+" bytes", "send it to a file, or raise --max-output"
	default:
		result.Stopped = cancelled
		return
	}
	result.Blocked = append(result.Blocked, block)
	onBlock(block)
}

func (s *Server) execOf(r *request) (*execution, error) {
	running, found := s.execs.get(r.PathValue("id"))
	if !found {
		return nil, failf(http.StatusNotFound, "there is no such command; it may have ended")
	}
	return running, nil
}

func (s *Server) cancelExec(w http.ResponseWriter, r *request) error {
	running, err := s.execOf(r)
	if err == nil {
		running.cancel(cancelled)
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}

func (s *Server) feedExec(w http.ResponseWriter, r *request) error {
	running, err := s.execOf(r)
	if err != nil {
		return err
	} else if running.stdin == nil {
		return failf(http.StatusConflict, `the command's input is closed; start it with "stdin_open": true`)
	}
	isLast, err := strconv.ParseBool(cmp.Or(r.URL.Query().Get("close"), "false"))
	if err != nil {
		return failf(http.StatusBadRequest, "close must be true or false")
	}
	// Before the body is read, or each request that waits would hold one.
	running.feeding.Lock()
	defer running.feeding.Unlock()
	data, err := readBody(w, r, maxBody)
	if err != nil {
		return err
	} else if _, err := running.stdin.Write(data); err != nil && len(data) > 0 {
		return failf(http.StatusConflict, "the command's input has been closed")
	} else if isLast {
		_ = running.stdin.Close()
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
