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

// check validates the request, and decodes Stdin in place.
func (e *execRequest) check() error {
	hasEquals := func(name string) bool { return strings.Contains(name, "=") }
	switch {
	case (len(e.Argv) == 0) == (e.Command == ""):
		return errors.New(`give either "argv", a program and its arguments, or "command", a script for bash`)
	case e.Timeout < 0 || e.Timeout > longestTimeout.Seconds():
		return errors.New("timeout_seconds must be from 0, which is none, to a week's")
	case slices.ContainsFunc(slices.Collect(maps.Keys(e.Env)), hasEquals):
		return errors.New(`a name in env holds "="`)
	case e.Encoding == "base64":
		data, err := base64.StdEncoding.DecodeString(e.Stdin)
		e.Stdin = string(data)
		if err != nil {
			return errors.New("stdin is not base64, as the encoding says")
		}
	case e.Encoding != "" && e.Encoding != "utf8":
		return errors.New(`encoding must be "utf8" or "base64"`)
	}
	return nil
}

func (e *execRequest) command(ctx context.Context, box *sandbox, p *cordon.Policy) (cmd *cordon.Cmd) {
	// A warm sandbox saves only what its policy says, so a command that must save everything gets a fresh one.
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
	cmd.Dir = inWorkspace(box, e.Dir)
	cmd.Undoable = e.Undoable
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
	}
	if err := asked.check(); err != nil {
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
	// This is a child of the sandbox's context, so its cause is set before a deletion kills the command.
	ctx, cancel := context.WithCancelCause(box.ctx)
	defer cancel(nil)
	defer context.AfterFunc(r.Context(), func() { cancel(cancelled) })()
	if asked.Timeout > 0 {
		defer time.AfterFunc(asked.timeout(), func() { cancel(timedOut) }).Stop()
	}
	cmd := asked.command(ctx, box, p)
	running := &execution{cancel: cancel, isWalled: config.Unwrap(p).Policy.Walled()}
	out := newOutput(w, id, &asked, s.options.MaxOutput, cancel)
	cmd.Stdout = &out.stdout
	cmd.Stderr = &out.stderr
	if err := running.giveInput(cmd, &asked); err != nil {
		return err
	}
	s.execs.put(id, running)
	result, err := s.run(ctx, cmd, &asked, out, event{Sandbox: box.id, Exec: id})
	s.execs.drop(id)
	leave()
	if err == nil {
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
	}
	if e.stdin, err = cmd.StdinPipe(); err == nil {
		e.feeding.Lock()
		go func() {
			defer e.feeding.Unlock()
			_, _ = io.WriteString(e.stdin, asked.Stdin) // the command need not read it
		}()
	}
	return err
}

// run runs the command, and publishes its events under the sandbox and the exec that about names. It returns an error
// only if nothing has been sent to the client yet.
func (s *Server) run(
	ctx context.Context, cmd *cordon.Cmd, asked *execRequest, out *output, about event,
) (execResult, error) {
	redactor := journal.NewRedactor(slices.Collect(maps.Values(asked.Env)), s.options.Host.Environ)
	tell := func(e event) {
		e.Sandbox = about.Sandbox
		e.Exec = about.Exec
		s.events.publish(e)
	}
	cmd.OnBlock = func(block cordon.Block) {
		s.metrics.blocks.add(block.Category)
		shown := cordon.Block{
			Category: block.Category, What: brief(redactor.Text(block.What)), Hint: brief(redactor.Text(block.Hint)),
		}
		tell(event{Type: "block", Block: &shown})
		out.send(frame{Type: "block", Block: &block})
	}
	started := time.Now()
	command := cmp.Or(redactor.Text(asked.Command), printable.ShellWords(redactor.Command(asked.Argv)...))
	tell(event{Type: "start", Command: brief(command)})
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
		records := journal.RecordsDir(s.state, cmd.Policy.Workspace())
		s.ownRuns.add(journal.Run{RecordsDir: records, ID: result.Run}, result.Saved)
	}
	s.metrics.ended(result, time.Since(started))
	tell(event{Type: "exit", Run: result.Run, ExitCode: &result.ExitCode})
	couldNotStart := errors.Is(err, cordon.ErrConfig) || errors.Is(err, cordon.ErrUnavailable)
	if result.Error != "" && !out.hasBegun() && couldNotStart {
		return result, err
	}
	return result, nil
}

func brief(text string) string { return printable.Short(text, 2<<10) }

func (s *Server) explainStop(result *execResult, asked *execRequest, onBlock func(cordon.Block)) {
	block := cordon.Block{Category: "limit"}
	switch result.Stopped {
	case timedOut:
		result.ExitCode = statusTimeout
		block.What = "timeout reached " + asked.timeout().String()
		block.Hint = "raise timeout_seconds"
	case flooded:
		block.What = "output reached " + strconv.FormatInt(s.options.MaxOutput, 10) + " bytes"
		block.Hint = "send it to a file, or raise --max-output"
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
	}
	if running.stdin == nil {
		return failf(http.StatusConflict, `the command's input is closed; start it with "stdin_open": true`)
	}
	isLast, err := strconv.ParseBool(cmp.Or(r.URL.Query().Get("close"), "false"))
	if err != nil {
		return failf(http.StatusBadRequest, "close must be true or false")
	}
	// The lock comes before the body is read. Otherwise each waiting request would hold a body in memory.
	running.feeding.Lock()
	defer running.feeding.Unlock()
	data, err := readBody(w, r, maxBody)
	if err != nil {
		return err
	}
	if _, err := running.stdin.Write(data); err != nil && len(data) > 0 {
		return failf(http.StatusConflict, "the command's input has been closed")
	}
	if isLast {
		_ = running.stdin.Close()
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
