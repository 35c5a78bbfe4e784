// Package sandboxinit is init: the process that raises the walls from within, starts
// the command, and ends everything when the command or the supervisor ends.
package sandboxinit

import (
	"errors"
	"fmt"
	"os"
	"path"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cordon/cordon/internal/core/inside/guard"
	"github.com/cordon/cordon/internal/core/shared/bigstack"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/commandrules"
)

// Features is the optional code that init calls. Package entry/early connects it.
type Features struct {
	Guard guard.Features
}

// Main is init, from its start to its exit status.
func Main(mode string, features Features) int {
	keepDescriptorsPrivate()
	return run(mode, link.InitFD, features)
}

// OwnMode reports whether this process was started as init, and in which mode.
func OwnMode() (mode string, isInit bool) {
	if len(os.Args) != 2 || path.Base(os.Args[0]) != link.InitName {
		return "", false
	}
	return os.Args[1], true
}

type guest struct {
	features Features
	link     *link.Conn
	walls    *walls // nil where there are none
	terminal *terminal
	pid      int
	// lingers keeps init until the link closes. systemd removes a scope when init ends, and the
	// supervisor has yet to read its counters. A bridge has yet to send what it holds. Freeing namespaces would slow the supervisor's last steps.
	lingers bool
	// template is what the commands of a warm sandbox have in common. It is nil in any other.
	template *launch
	timedOut atomic.Bool

	// ending is held by whichever ends the run: the command's exit, or the loss of the supervisor.
	ending   sync.Mutex
	reported bool
}

// failure is an error with one of link's Fail values.
type failure struct {
	reason int64
	error
}

// refusal is the error of a program that a command rule refuses.
type refusal commandrules.Verdict

func (r refusal) Error() string { return r.What }

func run(mode string, linkFD int, features Features) int {
	g := &guest{features: features, link: link.NewConn(linkFD, link.MaxToInit), lingers: mode == link.Bridged || mode == link.Walled}
	if mode == link.Adopted || mode == link.Bridged {
		g.send(&link.Message{Kind: link.Ready, Text: link.Version()})
	}
	limits, err := g.start(mode)
	if err != nil {
		for g.send(failureMessage(err)); mode == link.Bridged && g.receives(); {
			continue
		}
		return 1
	} else if g.template != nil {
		return g.keepWarm()
	}
	g.send(&link.Message{Kind: link.Started})
	g.walls.startGuard()
	go g.obey()
	if limits.TimeoutNano > 0 {
		time.AfterFunc(time.Duration(limits.TimeoutNano), g.timeOut)
	}
	finishWatch := g.watch(limits)
	status := g.awaitCommand()
	finishWatch()
	g.ending.Lock()
	g.endAll()
	g.walls.returnInput()
	g.walls.finishGuard()
	if g.reported = g.link.Send(exitMessage(status, g.timedOut.Load())) == nil; !g.reported {
		g.walls.abandonGuard()
	}
	g.ending.Unlock()
	if g.lingers {
		select {} // obey exits
	}
	return 0
}

func (g *guest) receives() bool {
	_, _, err := g.link.Receive()
	return err == nil
}

func failureMessage(err error) *link.Message {
	report := &link.Message{Kind: link.Failed, Number: link.FailSetup, Text: fmt.Sprintf("%.4096s", err)}
	if f, ok := errors.AsType[failure](err); ok {
		report.Number = f.reason
	} else if r, ok := errors.AsType[refusal](err); ok {
		report.Number, report.Hint = link.FailCommand, fmt.Sprintf("%.4096s", r.Hint)
	}
	return report
}

func (g *guest) start(mode string) (limits link.Limits, err error) {
	if mode != link.Bare {
		if g.walls, err = raiseWalls(g, mode); err != nil {
			return limits, err
		}
	} else if err = adoptOrphans(); err != nil {
		return limits, err
	}
	request, fds, err := g.expect(link.Exec)
	if err != nil {
		return limits, err
	}
	return request.Command.Limits, g.exec(&request.Command, fds)
}

func (g *guest) expect(kind link.Kind) (*link.Message, []int, error) {
	message, fds, err := g.link.Receive()
	if err == nil && message.Kind != kind {
		err = fmt.Errorf("message %d is out of turn", message.Kind)
	}
	return message, fds, err
}

// send ignores errors: obey notices a broken link.
func (g *guest) send(message *link.Message, fds ...int) { _ = g.link.Send(message, fds...) }

func (g *guest) limited(name string) { g.send(&link.Message{Kind: link.Limited, Text: name}) }

// obey serves the supervisor. The link closes however the supervisor dies,
// which a parent-death signal would not guarantee: that follows a thread.
func (g *guest) obey() {
	bigstack.Grow()
	for {
		message, _, err := g.link.Receive()
		if err != nil {
			g.ending.Lock()
			if g.endAll(); !g.reported {
				g.walls.abandonGuard()
			}
			syscall.Exit(1)
		}
		switch signal := syscall.Signal(message.Number); message.Kind {
		case link.SignalProcess:
			_ = syscall.Kill(g.pid, signal)
		case link.SignalGroup:
			g.signalGroup(signal)
		case link.SignalForeground:
			g.terminal.signal(signal)
		case link.Resume:
			g.terminal.place(g.pid, message.Number == 1)
			g.signalGroup(syscall.SIGCONT)
		case link.Dial:
			g.dial(int(message.Number))
		default:
		}
	}
}

func (g *guest) dial(port int) {
	fds := dialOwn(port)
	g.send(&link.Message{Kind: link.Dialled}, fds...)
	link.CloseAll(fds)
}

func (g *guest) signalGroup(signal syscall.Signal) { signalGroup(g.pid, signal) }

// signalGroup signals the group that a command was started as the leader of.
func signalGroup(pid int, signal syscall.Signal) {
	if syscall.Kill(-pid, signal) != nil {
		_ = syscall.Kill(pid, signal)
	}
}

// killGrace is how long a command has to clean up after its time is over.
const killGrace = 2 * time.Second

func (g *guest) timeOut() {
	g.timedOut.Store(true)
	g.limited(link.LimitTimeout)
	g.signalGroup(syscall.SIGTERM)
	g.signalGroup(syscall.SIGCONT)
	time.Sleep(killGrace)
	_ = syscall.Kill(g.pid, syscall.SIGKILL)
}

// awaitCommand reaps whatever ends, until the command does.
func (g *guest) awaitCommand() syscall.WaitStatus {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WUNTRACED|waitAll, nil)
		switch {
		case errors.Is(err, syscall.ECHILD):
			return syscall.WaitStatus(syscall.SIGKILL) // obey reaped it, as the link closed
		case pid != g.pid:
		case status.Stopped():
			g.send(&link.Message{Kind: link.Stopped, Number: int64(status.StopSignal())})
		default:
			return status
		}
	}
}

// endAll returns when no process that the command started is left.
func (g *guest) endAll() {
	g.walls.ending()
	for options := syscall.WNOHANG; ; options = 0 {
		if options == 0 {
			g.killAll()
		}
		if _, err := syscall.Wait4(-1, nil, options|waitAll, nil); errors.Is(err, syscall.ECHILD) {
			break
		}
	}
	if g.walls == nil || runtime.GOOS == "darwin" {
		g.killAll() // where orphans cannot be adopted, they are not init's children
	}
}

func exitMessage(status syscall.WaitStatus, isLate bool) *link.Message {
	const timedOut, signalled = 124, 128
	message := &link.Message{Kind: link.Exited, Number: int64(status.ExitStatus())}
	if isLate {
		message.Number = timedOut
	} else if status.Signaled() {
		message.Signal = int64(status.Signal())
		message.Number = signalled + message.Signal
	}
	return message
}
