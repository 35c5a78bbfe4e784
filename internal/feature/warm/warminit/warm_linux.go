package warminit

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard"
	"github.com/cordon/cordon/internal/core/inside/sandboxinit"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/spawn"
)

// server starts and supervises the commands. They can signal and connect to one another only if they share a Landlock
// domain, so one thread confines itself and forks them all.
type server struct {
	sandbox  *sandboxinit.Sandbox
	template sandboxinit.Launch
	forks    chan func()   // run on the confined thread
	forked   chan struct{} // wakes the reaper

	mu    sync.Mutex // guards the rest, and is held across a fork
	byID  map[int64]*child
	byPID map[int]*child
}

// child is a command, from its Spawn until its end.
type child struct {
	id      int64
	command *link.Command
	launch  sandboxinit.Launch
	fds     []int // init's copies of its descriptors, until it has started
	pid     int   // 0 until it has started
	timer   *time.Timer

	findRemains sandboxinit.FindRemains

	hasTimedOut bool
	isSignalled bool // its client has sent it a signal
}

func (c *child) hasTerminal() bool { return c.command.Terminals != 0 }

// Serve is sandboxinit.Features.Warm.
func Serve(sandbox *sandboxinit.Sandbox, template sandboxinit.Launch) error {
	// The guard, the reaper and the link each wait in a system call, and none may wait for another's processor.
	runtime.GOMAXPROCS(4)
	template.CoreSeed = rand.Uint64() | 1
	s := &server{
		sandbox:  sandbox,
		template: template,
		forks:    make(chan func()),
		forked:   make(chan struct{}, 1),
		byID:     map[int64]*child{},
		byPID:    map[int]*child{},
	}
	confined := make(chan error)
	go s.serveForks(confined)
	if err := <-confined; err != nil {
		return err
	}
	sandbox.Guard.Start()
	sandbox.Supervisor.Tell(&link.Message{Kind: link.Started})
	sandbox.WatchLimits(template.Limits, 0)
	go s.reap()
	s.serveLink()
	// The lock is held for good, so that no command is started or reported from here on.
	s.mu.Lock()
	sandbox.EndAll(0)
	sandbox.Guard.Abandon()
	return nil
}

// serveForks is the confined thread.
func (s *server) serveForks(confined chan<- error) {
	confined <- s.sandbox.ConfineThread(s.template.Limits)
	for fork := range s.forks {
		fork()
	}
}

// request is a message from the supervisor, with its descriptors.
type request struct {
	*link.Message
	fds []int
}

// readLink passes on answers at once. To serve a request may take the guard, which may be waiting for one.
func (s *server) readLink(requests chan<- request) {
	defer close(requests)
	defer s.sandbox.Guard.HangUp()
	for {
		message, fds, err := s.sandbox.Supervisor.Receive()
		if err != nil {
			return
		}
		if message.Kind == link.Answer {
			s.sandbox.Guard.Deliver(message)
		} else {
			requests <- request{message, fds}
		}
	}
}

// serveLink returns when the link closes.
func (s *server) serveLink() {
	const mostWaiting = 1024 // init has no descriptors for more commands
	requests := make(chan request, mostWaiting)
	go s.readLink(requests)
	for request := range requests {
		message, fds := request.Message, request.fds
		switch message.Kind {
		case link.Dial:
			s.sandbox.AnswerDial(int(message.Number))
		case link.Dismiss:
			go s.killStrays()
		case link.Spawn:
			s.accept(message, fds)
		default:
			s.relay(message)
		}
	}
}

// tell sends the supervisor a message about one command.
func (s *server) tell(c *child, message *link.Message, fds ...int) {
	message.ID = c.id
	s.sandbox.Supervisor.Tell(message, fds...)
}

func (s *server) accept(request *link.Message, fds []int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &child{id: request.ID, command: &request.Command, launch: s.template, fds: fds}
	s.byID[c.id] = c
	// The kernel drops descriptors that init has no room for.
	if len(fds) != c.command.Descriptors() {
		s.fail(c, errors.New("the sandbox has too many commands at once"))
		return
	}
	c.launch.Argv, c.launch.Env = c.command.Argv, c.command.Env
	c.launch.Streams = sandboxinit.PlaceStreams(c.command, fds)
	if err := sandboxinit.ReplaceHostNull(fds); err != nil {
		s.fail(c, err)
		return
	}
	if !c.hasTerminal() {
		s.start(c)
		return
	}
	if err := s.offerTerminal(c); err != nil {
		s.fail(c, fmt.Errorf("cannot make a terminal: %w", err))
	}
}

// offerTerminal sends the supervisor a new pty. The command starts on the next Resume, once the pty has its size and
// its modes.
func (s *server) offerTerminal(c *child) error {
	master, slave, err := pty.Open()
	if err != nil {
		return err
	}
	defer master.Close()
	defer slave.Close()
	terminal, err := unix.FcntlInt(slave.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	c.fds = append(c.fds, terminal)
	c.launch.UseTerminal(terminal)
	s.sandbox.Guard.OwnTerminal(int(master.Fd()))
	s.tell(c, &link.Message{Kind: link.Terminal}, int(master.Fd()))
	return nil
}

func (s *server) fail(c *child, err error) {
	link.CloseAll(c.fds)
	delete(s.byID, c.id)
	s.tell(c, sandboxinit.FailureMessage(err))
}

func (s *server) start(c *child) {
	s.sandbox.Guard.Use(func(g *guard.Guard) { g.Begin(c.id, c.command.Guard.Run, c.launch.Streams) })
	c.findRemains = s.sandbox.WatchRemains()
	pid, err := s.sandbox.Start(&c.launch, c.command, func(*sandboxinit.Launch) (int, error) { return s.fork(c) })
	// Start has moved init to the command's folder. The guard may remove that, and a relative path would then fail.
	_ = syscall.Chdir("/")
	if err != nil {
		s.sandbox.Guard.Use(func(g *guard.Guard) { g.End(c.id) })
		s.fail(c, err)
		return
	}
	link.CloseAll(c.fds)
	c.pid = pid
	s.byPID[pid] = c
	s.sandbox.Guard.Use(func(g *guard.Guard) { g.SetLeader(c.id, pid) })
	s.tell(c, &link.Message{Kind: link.Started})
	if timeout := c.launch.Limits.Timeout(); timeout > 0 {
		c.timer = time.AfterFunc(timeout, func() { s.timeOut(c) })
	}
	select {
	case s.forked <- struct{}{}:
	default:
	}
}

// fork starts a command from the confined thread. The child is under the filter from birth, and must make no call that
// goes to the guard, because the runtime cannot run the guard while it waits for the exec. The calls that the filter
// might hand over therefore carry spawn.OwnExec, which lets them pass.
func (s *server) fork(c *child) (pid int, err error) {
	script := new(spawn.Script)
	pass := uintptr(spawn.OwnExec())
	if c.hasTerminal() {
		script.Call("starting a session", unix.SYS_SETSID, 0, 0, 0, pass)
		script.Call("taking the terminal", unix.SYS_IOCTL, uintptr(c.launch.Terminal), unix.TIOCSCTTY)
	} else {
		script.Call("starting a process group", unix.SYS_SETPGID, 0, 0, 0, pass)
	}
	script.Call("setting the umask", unix.SYS_UMASK, uintptr(c.command.Umask), 0, 0, pass)
	script.Call("entering the folder", unix.SYS_CHDIR, script.Text(c.command.Dir))
	if err := s.sandbox.AddLimits(script, &c.launch); err != nil {
		return 0, err
	}
	c.launch.AddFiles(script)
	done := make(chan struct{})
	s.forks <- func() {
		defer close(done)
		pid, err = c.launch.Exec(script, 0)
	}
	<-done
	return pid, err
}

func (s *server) reap() {
	for {
		pid, status, err := sandboxinit.WaitAny()
		switch {
		case err == nil:
			s.changed(pid, status)
		case errors.Is(err, syscall.ECHILD):
			<-s.forked
		}
	}
}

// changed reports a process that has ended or stopped, if it is a command.
func (s *server) changed(pid int, status syscall.WaitStatus) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.byPID[pid]
	if c == nil {
		return
	}
	if status.Stopped() {
		s.tell(c, &link.Message{Kind: link.Stopped, Number: int64(status.StopSignal())})
		return
	}
	delete(s.byPID, pid)
	delete(s.byID, c.id)
	// While the command's group has members, the timer stays, so that the timeout also ends them.
	if c.timer != nil && (c.hasTimedOut || syscall.Kill(-pid, 0) != nil) {
		c.timer.Stop()
	}
	if c.hasTimedOut || (c.isSignalled && status.Signaled()) {
		_ = syscall.Kill(-pid, syscall.SIGKILL)
	}
	s.sandbox.ReportFullScratch(c.launch.Limits)
	s.sandbox.Guard.Use(func(g *guard.Guard) { g.End(c.id) })
	for _, clue := range c.findRemains(nil) {
		s.tell(c, clue)
	}
	exit := sandboxinit.ExitMessage(status)
	if c.hasTimedOut {
		exit = &link.Message{Kind: link.Exited, Number: sandboxinit.TimedOutCode}
	}
	s.tell(c, exit)
}
