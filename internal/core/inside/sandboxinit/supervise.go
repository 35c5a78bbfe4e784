package sandboxinit

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cordon/cordon/internal/core/shared/bigstack"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// KillGrace is how long a command has to clean up after its time is over.
const KillGrace = 2 * time.Second

// TimedOutCode is the exit code of a command whose time ran out, as timeout(1) has it.
const TimedOutCode = 124

// command is the running command of a sandbox that is not warm.
type command struct {
	sandbox  *Sandbox
	pid      int
	terminal *terminal // nil if it has none
	limits   link.Limits
	lingers  bool // init stays until the link closes
	timedOut atomic.Bool

	findRemains  FindRemains
	wasSignalled atomic.Bool // the supervisor has passed on a request to end

	// ending is held by whichever ends the run: the command's exit, or the loss of the supervisor.
	ending       sync.Mutex
	exitReported bool
}

// supervise serves the guard, the supervisor and the limits, until the command has ended.
func (c *command) supervise() syscall.WaitStatus {
	c.sandbox.Supervisor.Tell(&link.Message{Kind: link.Started})
	c.sandbox.Guard.Start()
	go c.serveLink()
	if timeout := c.limits.Timeout(); timeout > 0 {
		time.AfterFunc(timeout, c.timeOut)
	}
	finishWatching := c.sandbox.WatchLimits(c.limits, c.pid)
	status := c.await()
	finishWatching()
	return status
}

// end kills what the command has left, and only then reports the exit.
func (c *command) end(status syscall.WaitStatus) {
	s := c.sandbox
	c.reportRemains(status)
	c.ending.Lock()
	s.EndAll(c.pid)
	s.input.handBack()
	s.Guard.finish()
	exit := ExitMessage(status)
	if c.timedOut.Load() {
		exit = &link.Message{Kind: link.Exited, Number: TimedOutCode}
	}
	c.exitReported = s.Supervisor.Send(exit) == nil
	if !c.exitReported {
		s.Guard.Abandon()
	}
	c.ending.Unlock()
	if c.lingers {
		select {} // serveLink exits when the link closes
	}
}

// reportRemains leaves out the processes of a command that was cut short, as those are meant to end with it.
func (c *command) reportRemains(status syscall.WaitStatus) {
	var doomed func() []int
	if !status.Signaled() && !c.timedOut.Load() && !c.wasSignalled.Load() {
		doomed = c.sandbox.listProcesses(c.pid)
	}
	for _, clue := range c.findRemains(doomed) {
		c.sandbox.Supervisor.Tell(clue)
	}
}

// serveLink does what the supervisor asks, and ends everything once the link closes. The link closes however the
// supervisor dies. A parent-death signal would not do, as it follows one thread of the parent.
func (c *command) serveLink() {
	bigstack.Grow()
	for {
		message, _, err := c.sandbox.Supervisor.Receive()
		if err != nil {
			c.sandbox.Guard.HangUp()
			c.exitAtOnce()
		}
		signal := syscall.Signal(message.Number)
		if asksToEnd(message) {
			c.wasSignalled.Store(true)
		}
		switch message.Kind {
		case link.SignalProcess:
			_ = syscall.Kill(c.pid, signal)
		case link.SignalGroup:
			SignalGroup(c.pid, signal)
		case link.SignalForeground:
			c.terminal.signal(signal)
		case link.Resume:
			c.terminal.place(c.pid, message.Placement())
			SignalGroup(c.pid, syscall.SIGCONT)
		case link.Answer:
			c.sandbox.Guard.Deliver(message)
		case link.Settle:
			go c.settle(message.Number) // the guard may be waiting for an Answer
		case link.Dial:
			c.sandbox.AnswerDial(int(message.Number))
		default:
		}
	}
}

func (c *command) settle(number int64) {
	c.sandbox.Guard.settle()
	c.sandbox.Supervisor.Tell(&link.Message{Kind: link.Settled, Number: number})
}

func asksToEnd(message *link.Message) bool {
	kinds := []link.Kind{link.SignalProcess, link.SignalGroup, link.SignalForeground}
	signals := []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT}
	return slices.Contains(kinds, message.Kind) && slices.Contains(signals, syscall.Signal(message.Number))
}

func (c *command) exitAtOnce() {
	c.ending.Lock()
	c.sandbox.EndAll(c.pid)
	if !c.exitReported {
		c.sandbox.Guard.Abandon()
	}
	syscall.Exit(1)
}

func (c *command) timeOut() {
	c.timedOut.Store(true)
	c.sandbox.Supervisor.Tell(link.NewLimited(link.LimitTimeout))
	SignalGroup(c.pid, syscall.SIGTERM)
	SignalGroup(c.pid, syscall.SIGCONT)
	time.Sleep(KillGrace)
	_ = syscall.Kill(c.pid, syscall.SIGKILL)
}

// await reaps whatever ends, until the command does.
func (c *command) await() syscall.WaitStatus {
	for {
		pid, status, err := WaitAny()
		switch {
		case errors.Is(err, syscall.ECHILD):
			return syscall.WaitStatus(syscall.SIGKILL) // exitAtOnce has reaped it
		case pid != c.pid:
		case status.Stopped():
			c.sandbox.Supervisor.Tell(&link.Message{Kind: link.Stopped, Number: int64(status.StopSignal())})
		default:
			return status
		}
	}
}

// WaitAny waits until any child ends or stops.
func WaitAny() (pid int, status syscall.WaitStatus, err error) {
	pid, err = syscall.Wait4(-1, &status, syscall.WUNTRACED|waitAll, nil)
	return pid, status, err
}

// SignalGroup signals the process group that a command leads, or only the command if it has left that group.
func SignalGroup(pid int, signal syscall.Signal) {
	if syscall.Kill(-pid, signal) != nil {
		_ = syscall.Kill(pid, signal)
	}
}

// ExitMessage reports how a command ended, with the exit code that a shell would give.
func ExitMessage(status syscall.WaitStatus) *link.Message {
	if status.Signaled() {
		signal := int64(status.Signal())
		return &link.Message{Kind: link.Exited, Number: 128 + signal, Signal: signal}
	}
	return &link.Message{Kind: link.Exited, Number: int64(status.ExitStatus())}
}

// Watched is what the watchdog needs to know.
type Watched struct {
	Processes
	Limits link.Limits
	// Scratch lists the writable tmpfs mounts, whose contents take memory.
	Scratch []string
	// Report tells the supervisor that a limit was hit.
	Report func(link.Limit)
}

// Processes are those in the sandbox, other than init.
type Processes struct {
	List    func() []int
	KillAll func()
	// HaveOwnIPC is set if every System V segment in sight is theirs.
	HaveOwnIPC bool
	// AreCapped is set if RLIMIT_NPROC holds their number, unless they run as root.
	AreCapped bool
}
