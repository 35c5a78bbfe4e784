package sandboxinit

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/spawn"
)

// warm is an init that starts many commands. They can signal and connect to one another only
// if they share a Landlock domain, so one thread confines itself and forks them all.
type warm struct {
	*guest
	forks  chan func()
	forked chan struct{} // wakes the reaper

	mu       sync.Mutex // guards the rest, and is held across a fork
	children map[int64]*child
	byPID    map[int]*child
}

// child is a command, from its Spawn until its end.
type child struct {
	launch
	request *link.Message
	fds     []int
	// terminal is its pty, or -1.
	terminal, pid int
	timer         *time.Timer
	// isSignalled means that its caller has sent it a signal.
	isLate, isSignalled bool
}

func (g *guest) keepWarm() int {
	// The guard, the reaper and the link each wait in a system call, and none must wait for another's processor.
	runtime.GOMAXPROCS(4)
	w := &warm{guest: g, forks: make(chan func()), forked: make(chan struct{}, 1), children: map[int64]*child{}, byPID: map[int]*child{}}
	g.template.seed = rand.Uint64() | 1
	confined := make(chan error)
	go w.forkAll(confined)
	if err := <-confined; err != nil {
		g.send(failureMessage(g.walls.dropListener(err)))
		return 1
	}
	g.walls.startGuard()
	g.send(&link.Message{Kind: link.Started})
	g.watch(g.template.limits)
	go w.reap()
	w.obey()
	// No command is reaped as a child from here on, and none is started.
	w.mu.Lock()
	g.endAll()
	g.walls.abandonGuard()
	return 0
}

// forkAll is the confined thread. It runs no other goroutine, and the runtime starts no thread from it.
func (w *warm) forkAll(confined chan<- error) {
	runtime.LockOSThread()
	script := new(spawn.Script)
	header, kept := keptCapabilities()
	script.Call("dropping capabilities", unix.SYS_CAPSET, spawn.Address(script, header), spawn.Address(script, kept))
	err := w.walls.confine(script, w.template.limits)
	if err == nil {
		err = script.RunHere()
	}
	confined <- err
	for fork := range w.forks {
		fork()
	}
}

func (w *warm) obey() {
	for {
		message, fds, err := w.link.Receive()
		switch {
		case err != nil:
			return
		case message.Kind == link.Dial:
			w.dial(int(message.Number))
		case message.Kind == link.Dismiss:
			go w.dismiss()
		case message.Kind == link.Spawn:
			w.accept(message, fds)
		default:
			w.steer(message)
		}
	}
}

func (w *warm) accept(request *link.Message, fds []int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	c := &child{launch: *w.template, request: request, fds: fds, terminal: -1}
	c.argv, c.env, w.children[request.ID] = request.Command.Argv, request.Command.Env, c
	// The kernel drops descriptors that init has no room for.
	if len(fds) != request.Command.Descriptors() {
		w.fail(c, errors.New("the sandbox has too many commands at once"))
		return
	}
	c.takeStreams(&request.Command, fds)
	if err := guardNull(fds); err != nil {
		w.fail(c, err)
	} else if request.Command.Terminals == 0 {
		w.start(c)
	} else if err := w.offerTerminal(c); err != nil {
		w.fail(c, fmt.Errorf("cannot make a terminal: %w", err))
	}
}

// offerTerminal leaves the command to start on the next Resume, when the pty has its size and modes.
func (w *warm) offerTerminal(c *child) error {
	master, slave, err := pty.Open()
	if err != nil {
		return err
	}
	defer master.Close()
	defer slave.Close()
	if c.terminal, err = unix.FcntlInt(slave.Fd(), unix.F_DUPFD_CLOEXEC, 0); err != nil {
		return err
	}
	c.fds = append(c.fds, c.terminal)
	c.useTerminal(c.terminal)
	w.walls.ownTerminal(int(master.Fd()))
	w.send(&link.Message{Kind: link.Terminal, ID: c.request.ID}, int(master.Fd()))
	return nil
}

func (w *warm) fail(c *child, err error) {
	link.CloseAll(c.fds)
	delete(w.children, c.request.ID)
	message := failureMessage(err)
	message.ID = c.request.ID
	w.send(message)
}

func (w *warm) start(c *child) {
	var err error
	w.walls.guard.Begin(c.request.ID, c.request.Command.Guard.Run, c.streams)
	c.pid, err = w.launch(&c.launch, &c.request.Command, func(*launch) (int, error) { return w.fork(c) })
	// The guard may remove that folder, and a path from it would then lead nowhere.
	if _ = syscall.Chdir("/"); err != nil {
		w.walls.guard.End(c.request.ID)
		w.fail(c, err)
		return
	}
	link.CloseAll(c.fds)
	w.byPID[c.pid] = c
	w.walls.guard.Leads(c.request.ID, c.pid)
	w.send(&link.Message{Kind: link.Started, ID: c.request.ID})
	if limit := time.Duration(c.limits.TimeoutNano); limit > 0 {
		c.timer = time.AfterFunc(limit, func() { w.timeOut(c) })
	}
	select {
	case w.forked <- struct{}{}:
	default:
	}
}

// fork makes no call in the child that the guard serves: the runtime cannot run that while it waits for the exec.
func (w *warm) fork(c *child) (pid int, err error) {
	script := new(spawn.Script)
	if c.terminal < 0 {
		script.Call("starting a process group", unix.SYS_SETPGID, 0, 0, 0, uintptr(spawn.OwnExec()))
	} else {
		script.Call("starting a session", unix.SYS_SETSID, 0, 0, 0, uintptr(spawn.OwnExec()))
		script.Call("taking the terminal", unix.SYS_IOCTL, uintptr(c.terminal), unix.TIOCSCTTY)
	}
	script.Call("setting the umask", unix.SYS_UMASK, uintptr(c.request.Command.Umask), 0, 0, uintptr(spawn.OwnExec()))
	script.Call("entering the folder", unix.SYS_CHDIR, script.Text(c.request.Command.Dir))
	if err := c.addLimits(script, w.walls); err != nil {
		return 0, err
	}
	script.Files(c.streams...)
	c.addFileLimit(script)
	done := make(chan struct{})
	w.forks <- func() {
		defer close(done)
		pid, err = script.Exec(0, c.program, c.argv, c.env)
	}
	<-done
	if errno, ok := spawn.ExecErrno(err); ok {
		return 0, execError{errno}
	}
	return pid, err
}

func (w *warm) steer(message *link.Message) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch c, signal := w.children[message.ID], syscall.Signal(message.Number); {
	case c == nil:
	case c.pid == 0 && message.Kind == link.Resume:
		w.start(c)
	case c.pid == 0 && signal == syscall.SIGKILL:
		w.fail(c, errors.New("the command was cancelled"))
	case c.pid == 0:
	case message.Kind == link.Resume:
		signalGroup(c.pid, syscall.SIGCONT)
	case message.Kind == link.Suspend:
		suspend(c.pid)
	case message.Kind == link.SignalGroup:
		if signalGroup(c.pid, signal); signal == syscall.SIGTSTP && c.terminal >= 0 {
			suspend(c.pid)
		}
	case message.Kind == link.SignalProcess:
		c.isSignalled = true
		if _ = syscall.Kill(c.pid, signal); signal == syscall.SIGKILL {
			signalGroup(c.pid, signal)
		}
	}
}

func (w *warm) timeOut(c *child) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.byPID[c.pid] == nil:
		_ = syscall.Kill(-c.pid, syscall.SIGKILL) // what it has left behind
	case w.byPID[c.pid] != c:
	case c.isLate:
		_ = syscall.Kill(c.pid, syscall.SIGKILL)
	default:
		c.isLate = true
		w.send(&link.Message{Kind: link.Limited, ID: c.request.ID, Text: link.LimitTimeout})
		signalGroup(c.pid, syscall.SIGTERM)
		signalGroup(c.pid, syscall.SIGCONT)
		c.timer.Reset(killGrace)
	}
}

func (w *warm) reap() {
	for {
		var status syscall.WaitStatus
		if pid, err := syscall.Wait4(-1, &status, syscall.WUNTRACED|waitAll, nil); err == nil {
			w.ended(pid, status)
		} else if errors.Is(err, syscall.ECHILD) {
			<-w.forked
		}
	}
}

func (w *warm) ended(pid int, status syscall.WaitStatus) {
	w.mu.Lock()
	defer w.mu.Unlock()
	c := w.byPID[pid]
	if c == nil {
		return
	} else if status.Stopped() {
		w.send(&link.Message{Kind: link.Stopped, ID: c.request.ID, Number: int64(status.StopSignal())})
		return
	}
	delete(w.byPID, pid)
	if delete(w.children, c.request.ID); c.timer != nil && (c.isLate || syscall.Kill(-pid, 0) != nil) {
		c.timer.Stop()
	}
	if c.isLate || (c.isSignalled && status.Signaled()) {
		_ = syscall.Kill(-pid, syscall.SIGKILL)
	}
	if c.limits.TmpSize > 0 && slices.ContainsFunc(w.walls.scratch, isFull) {
		w.limited(link.LimitTmpSize)
	}
	w.walls.guard.End(c.request.ID)
	message := exitMessage(status, c.isLate)
	message.ID = c.request.ID
	w.send(message)
}
