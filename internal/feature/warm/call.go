package warm

import (
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/undo"
)

// statusCold stands for ErrCold in a Failed message. In any other Failed message of a Call, Number is the exit status.
const statusCold = -1

// Call is one command of a Sandbox, and speaks the link's messages. It takes a Spawn, and then signals. It gives any
// number of Block, Notice and Stopped, a Terminal if it was asked for one, and either Failed, or Started and Exited.
type Call struct {
	sandbox *Sandbox
	walls   *walls // nil unless the command reached init
	id      int64
	program string
	request supervisor.Request
	record  *journal.Live // nil if the command is not recorded
	// openBefore is how many connections the gateway had as the command started.
	openBefore int32
	// disarmTimeout is set before the command is sent to init.
	disarmTimeout func()
	// Only the goroutine that reads the link uses these two.
	hasStarted, hasExited bool

	blocks   supervisor.BlockLog
	warnings *supervisor.WarningLog
	changed  supervisor.ChangeList
	clues    supervisor.Clues
	// changes and held are set before the last message is posted.
	changes supervisor.Changes
	held    []supervisor.HeldWrite
	result  supervisor.Result

	// The link's reader never waits for a caller, and queues instead. The two logs bound what it queues.
	mu          sync.Mutex // guards the rest
	queue       []event
	queued      chan struct{}
	connections []gateway.Connection
	isOver      bool
}

type event struct {
	message *link.Message
	fds     []int
}

// NewCall starts nothing yet.
func (s *Sandbox) NewCall() *Call {
	c := &Call{sandbox: s, queued: make(chan struct{}, 1), changes: supervisor.Changes{Recorded: true}}
	c.blocks.Notify = func(block supervisor.Block) {
		c.record.NoteBlock(block.Stored())
		c.post(&link.Message{Kind: link.Block, Text: block.Category + " " + block.What, Hint: block.Hint})
	}
	c.warnings = supervisor.NewWarningLog(func(text string) { c.post(&link.Message{Kind: link.Notice, Text: text}) })
	return c
}

// controlKinds are the messages that a caller may send to its running command.
var controlKinds = []link.Kind{link.SignalProcess, link.SignalGroup, link.Resume, link.Suspend, link.Resize}

// Send takes a message from the caller, who keeps the descriptors.
func (c *Call) Send(message *link.Message, fds ...int) error {
	if message.Kind == link.Spawn && c.program == "" {
		if err := c.spawn(message, fds); err != nil {
			c.Fail(err)
		}
		return nil
	}
	if c.walls == nil || !slices.Contains(controlKinds, message.Kind) || c.walls.calls.find(c.id) != c {
		return io.ErrClosedPipe
	}
	return c.walls.Send(&link.Message{Kind: message.Kind, ID: c.id, Number: message.Number, Signal: message.Signal})
}

// Receive returns the next message for the caller. It must be called until it has given Exited or Failed.
func (c *Call) Receive() (*link.Message, []int, error) {
	c.mu.Lock()
	for len(c.queue) == 0 {
		c.mu.Unlock()
		<-c.queued
		c.mu.Lock()
	}
	next := c.queue[0]
	c.queue = c.queue[1:]
	connections := c.connections
	c.mu.Unlock()
	if isLast(next.message) {
		c.finishRecord(next.message, connections)
	}
	return next.message, next.fds, nil
}

// Fail ends the call with an error in place of an exit.
func (c *Call) Fail(err error) {
	message := &link.Message{Kind: link.Failed, Number: int64(supervisor.AsFailure(err).Status), Text: err.Error()}
	if errors.Is(err, ErrCold) {
		message.Number = statusCold
	} else if _, isBlock := errors.AsType[*supervisor.Refusal](err); isBlock {
		message.Text = "" // the Block message before it has the reason
	}
	c.post(message)
}

func isLast(message *link.Message) bool {
	return message.Kind == link.Exited || message.Kind == link.Failed
}

// post queues a message for the caller, and takes over its descriptors.
func (c *Call) post(message *link.Message, fds ...int) {
	const maxQueued = 4 * supervisor.MaxBlocks
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.isOver || (message.Kind == link.Stopped && len(c.queue) > maxQueued) {
		link.CloseAll(fds)
		return
	}
	c.queue = append(c.queue, event{message, fds})
	c.isOver = isLast(message)
	select {
	case c.queued <- struct{}{}:
	default:
	}
}

// spawn hands a caller's command to walls that fit the current policy.
func (c *Call) spawn(message *link.Message, streams []int) error {
	const allStreams = 0b111
	asked := &message.Command
	isEmpty := len(asked.Argv) == 0 || asked.Argv[0] == ""
	if isEmpty || asked.Terminals&^allStreams != 0 || len(streams) != asked.Descriptors() {
		err := errors.New("the command is empty, or its streams are missing")
		return &supervisor.Failure{Status: supervisor.BadConfig, Err: err}
	}
	c.sandbox.mu.Lock()
	defer c.sandbox.mu.Unlock()
	w, err := c.sandbox.currentWalls(c.warnings.Add)
	if err != nil {
		return err
	}
	request := c.requestFor(w, message)
	if outside, err := c.sandbox.supervisor.FindOutside(request); err != nil || outside != nil {
		return ErrCold
	}
	c.program = asked.Argv[0]
	c.request = request
	c.blocks.ExtraHint = w.Config().Policy.Hint()
	if w.IsRecorded() && request.Purpose != supervisor.Housekeeping {
		if c.record, err = w.NewRecord(request); err != nil {
			c.warnings.Add("this command is not recorded: " + err.Error())
		}
	}
	if block, isDenied := w.Judge(request); isDenied {
		return c.blocks.Refuse(block)
	}
	if w.HasCopies() {
		if err := w.Init().Files.Push(); err != nil {
			return err
		}
	}
	command := w.Command(request, c.warnings.Add)
	command.Terminals = asked.Terminals
	command.Reply = asked.Reply
	command.Umask = asked.Umask
	return c.sendToInit(w, command, streams)
}

func (c *Call) requestFor(w *walls, spawn *link.Message) supervisor.Request {
	asked := &spawn.Command
	env := map[string]string{}
	for _, pair := range asked.Env {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	purpose := supervisor.UserCommand
	if spawn.Number == int64(supervisor.Housekeeping) {
		purpose = supervisor.Housekeeping
	}
	return supervisor.Request{
		Purpose: purpose,
		Config:  w.Config(), Argv: asked.Argv, IsScript: asked.Script, Judged: spawn.Text, Dir: asked.Dir, Env: env,
		Ambient: &supervisor.Ambient{Pairs: asked.Ambient, Withheld: asked.Withheld}, OnWarning: c.warnings.Add,
	}
}

func (c *Call) sendToInit(w *walls, command link.Command, streams []int) error {
	if c.record != nil {
		command.Guard.Run = c.record.ID
	}
	c.walls = w
	c.openBefore = w.Gateway().Open()
	c.disarmTimeout = w.ArmTimeout()
	if !w.calls.add(c) {
		c.disarmTimeout()
		return supervisor.ErrLost
	}
	err := w.Send(&link.Message{Kind: link.Spawn, ID: c.id, Command: command}, streams...)
	if err != nil {
		w.calls.remove(c)
	}
	return err
}

// handle takes one of init's messages about this command.
func (c *Call) handle(message *link.Message) {
	switch message.Kind {
	case link.Limited:
		if block, isKnown := supervisor.LimitBlock(c.walls.Config().Policy, message.Limit()); isKnown {
			c.blocks.Add(block)
		}
	case link.Failed:
		c.walls.calls.remove(c)
		c.Fail(c.walls.StartError(message, c.program, &c.blocks))
	case link.Exited:
		c.walls.CheckCgroup()
		c.exited(&link.Message{Kind: link.Exited, Number: int64(uint8(message.Number)), Signal: message.Signal})
	case link.Started:
		if !c.hasStarted {
			c.hasStarted = true
			c.post(message)
		}
	case link.Clue:
		c.clues.Add(message)
	case link.Stopped:
		c.post(message)
	default:
	}
}

// exited finishes the call, in another goroutine if that could keep the link's reader waiting.
func (c *Call) exited(exit *link.Message) {
	if c.hasExited {
		return
	}
	c.hasExited = true
	c.disarmTimeout() // copying the changes back does not count
	if exit.Number == 0 && c.connectionsHaveEnded() && !c.mayHaveSaved() {
		c.finish(exit)
	} else {
		c.walls.calls.finishing.Go(func() { c.finish(exit) })
	}
}

func (c *Call) connectionsHaveEnded() bool { return c.walls.Gateway().Open() <= c.openBefore }

// mayHaveSaved reports whether collecting the command's changes could take a while.
func (c *Call) mayHaveSaved() bool {
	return c.walls.HasCopies() || (c.record != nil && undo.HasLog(c.record.Run))
}

// finish gathers what the command did, and tells the caller of its exit.
func (c *Call) finish(exit *link.Message) {
	// A connection is noted only when it ends, so each gets a moment for that. One left open is not waited for.
	deadline := time.Now().Add(25 * time.Millisecond)
	for !c.connectionsHaveEnded() && time.Now().Before(deadline) {
		time.Sleep(200 * time.Microsecond)
	}
	c.walls.ExplainExit(int(exit.Number), c.warnings.Add)
	c.walls.ExplainEnd(supervisor.Ending{
		Request: c.request, Status: int(exit.Number), Clues: &c.clues, Blocks: &c.blocks, Warn: c.warnings.Add,
	})
	var err error
	if c.walls.HasCopies() {
		err = c.walls.PullChanges(c.record)
	}
	c.walls.calls.remove(c)
	c.collectChanges(supervisor.Reported{Paths: c.changed.Take(), IsComplete: err == nil})
	if err != nil {
		c.Fail(err)
	} else {
		c.post(exit)
	}
}

func (c *Call) collectChanges(reported supervisor.Reported) {
	c.changes = c.walls.CollectChanges(c.record, reported, c.warnings.Add)
	c.held = c.blocks.TellHeld()
	c.walls.WatchHostRuns() // not at the next start, as a background process may change files until then
}

func (c *Call) noteConnection(connection gateway.Connection) {
	const maxConnections = 1000
	c.mu.Lock()
	if len(c.connections) < maxConnections {
		c.connections = append(c.connections, connection)
	}
	c.mu.Unlock()
	c.record.NoteConnection(journal.Connection(connection))
}

// finishRecord sets the result, given the call's last message, and ends the record.
func (c *Call) finishRecord(last *link.Message, connections []gateway.Connection) {
	c.result = supervisor.Result{
		ExitCode: int(last.Number), Blocks: c.blocks.Close(), Changes: c.changes, Connections: connections,
		Held: c.held,
	}
	if last.Kind == link.Exited {
		c.result.Backend = c.walls.BackendName()
	}
	if c.record != nil {
		c.result.Record = c.record.ID
		_ = c.record.End(c.result.Stored(c.warnings.List())) // its start is on record, and nobody is left to warn
		c.record.Tidy()
	}
}
