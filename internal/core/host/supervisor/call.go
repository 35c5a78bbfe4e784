package supervisor

import (
	"errors"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/undo"
)

// Peer is where a command runs: a link to an init or to another process's Sandbox, or a Call.
type Peer interface {
	Send(message *link.Message, fds ...int) error
	Receive() (*link.Message, []int, error)
}

// statusCold stands for ErrCold in a Failed message, whose Number is else the exit status.
const statusCold = -1

// Call is one command of a Sandbox. It takes a Spawn, and then signals. It gives any number of Block, Notice
// and Stopped, a Terminal if it was asked for one, and either Failed, or Started and Exited.
type Call struct {
	sandbox *Sandbox
	walls   *Run // nil unless the command reached init
	id      int64
	program string
	record  *journal.Live
	// openBefore is how many connections the gateway had as the command started.
	openBefore int32
	// Only the link's reader uses these.
	hasStarted, hasExited bool

	blocks   blockLog
	warnings warningLog
	changed  changeList
	// changes is set before the last message is posted.
	changes Changes

	// The link's reader never waits for a caller. What it queues is bounded by the two logs.
	mu          sync.Mutex
	queue       []event
	queued      chan struct{}
	connections []gateway.Connection
	isOver      bool

	result Result
}

type event struct {
	message *link.Message
	fds     []int
}

// NewCall starts nothing yet.
func (s *Sandbox) NewCall() *Call {
	c := &Call{sandbox: s, queued: make(chan struct{}, 1), changes: Changes{Recorded: true}}
	c.blocks.notify = func(block Block) {
		c.record.NoteBlock(block.stored())
		c.post(&link.Message{Kind: link.Block, Text: block.Category + " " + block.What, Hint: block.Hint})
	}
	return c
}

func (c *Call) post(message *link.Message, fds ...int) {
	const mostQueued = 4 * maxBlocks
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isOver || (message.Kind == link.Stopped && len(c.queue) > mostQueued) {
		link.CloseAll(fds)
		return
	}
	c.queue, c.isOver = append(c.queue, event{message, fds}), message.Kind == link.Exited || message.Kind == link.Failed
	select {
	case c.queued <- struct{}{}:
	default:
	}
}

func (c *Call) warn(warning string) {
	c.warnings.add(warning, func(text string) { c.post(&link.Message{Kind: link.Notice, Text: text}) })
}

// Fail ends a call whose command has not started.
func (c *Call) Fail(err error) {
	message := &link.Message{Kind: link.Failed, Number: int64(asFailure(err).Status), Text: err.Error()}
	if errors.Is(err, ErrCold) {
		message.Number = statusCold
	} else if _, isBlock := errors.AsType[*Refusal](err); isBlock {
		message.Text = "" // the Block before it has said all
	}
	c.post(message)
}

// Send leaves the descriptors with the caller.
func (c *Call) Send(message *link.Message, fds ...int) error {
	switch kind := message.Kind; {
	case kind == link.Spawn && c.program == "":
		if err := c.spawn(message, fds); err != nil {
			c.Fail(err)
		}
		return nil
	case c.walls == nil || !slices.Contains([]link.Kind{link.SignalProcess, link.SignalGroup, link.Resume, link.Suspend, link.Resize}, kind) || !c.walls.calls.has(c):
		return io.ErrClosedPipe
	default:
		return c.walls.link.Send(&link.Message{Kind: kind, ID: c.id, Number: message.Number, Signal: message.Signal})
	}
}

func (c *Call) spawn(message *link.Message, fds []int) error {
	asked := message.Command
	if len(asked.Argv) == 0 || asked.Argv[0] == "" || asked.Terminals&^7 != 0 || len(fds) != asked.Descriptors() {
		return &Failure{BadConfig, errors.New("the command is empty, or its streams are missing")}
	}
	s := c.sandbox
	s.mu.Lock()
	defer s.mu.Unlock()
	s.catchUp()
	err := s.refresh()
	for _, warning := range s.takeNews() {
		c.warn(warning)
	}
	if err != nil {
		return err
	} else if s.isCold {
		return ErrCold
	}
	r := s.walls
	for _, news := range r.calls.takeUnheard() {
		c.warn(news)
	}
	request := Request{Config: r.Config, Argv: asked.Argv, IsScript: asked.Script, Judged: message.Text, Dir: asked.Dir, Env: map[string]string{}, OnWarning: c.warn}
	for _, pair := range asked.Env {
		name, value, _ := strings.Cut(pair, "=")
		request.Env[name] = value
	}
	if err := request.takeOutside(); err != nil || request.outside != nil {
		return ErrCold
	}
	c.program, c.blocks.extraHint = asked.Argv[0], r.blocks.extraHint
	if r.record != nil {
		if c.record, err = r.begin(request); err != nil {
			c.warn("this command is not recorded: " + err.Error())
		}
	}
	if block, denied := r.judge(request); denied {
		return c.blocks.refuse(block)
	}
	if r.traits.Copies {
		if err := r.init.Files.Push(); err != nil {
			return err
		}
	}
	command := r.command(request, c.warn)
	command.Terminals, command.Reply, command.Umask = asked.Terminals, asked.Reply, asked.Umask
	if c.record != nil {
		command.Guard.Run = c.record.ID
	}
	if c.walls, c.openBefore = r, r.network.gateway.Open(); !r.calls.add(c) {
		return errLost
	} else if err := r.link.Send(&link.Message{Kind: link.Spawn, ID: c.id, Command: command}, fds...); err != nil {
		r.calls.remove(c)
		return err
	}
	return nil
}

// collectChanges follows the command's end. isComplete is false if init could not name its last changes.
func (c *Call) collectChanges(isComplete bool) {
	c.changes = c.walls.collectChanges(c.record, c.changed.take(), isComplete, c.warn)
}

// mayHaveSaved reports whether that could take a while.
func (c *Call) mayHaveSaved() bool {
	return c.walls.traits.Copies || (c.record != nil && undo.HasLog(c.record.Run))
}

// Receive must be called until it has given Exited or Failed.
func (c *Call) Receive() (*link.Message, []int, error) {
	c.mu.Lock()
	for len(c.queue) == 0 {
		c.mu.Unlock()
		<-c.queued
		c.mu.Lock()
	}
	next, connections := c.queue[0], c.connections
	c.queue = c.queue[1:]
	c.mu.Unlock()
	if kind := next.message.Kind; kind == link.Exited || kind == link.Failed {
		c.result = Result{ExitCode: int(next.message.Number), Blocks: c.blocks.close(), Changes: c.changes, Connections: connections}
		if kind == link.Exited {
			c.result.Backend = c.walls.backend.Name()
		}
		if c.record != nil {
			c.result.Record = c.record.ID
			_ = end(c.record, c.result, c.warnings.list()) // its start is on record, and there is nobody left to warn
			c.record.Tidy()
		}
	}
	return next.message, next.fds, nil
}
