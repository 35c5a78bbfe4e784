package warm

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// detach asks for one more fork. An agent kills a late command with all its descendants.
const detach = "detach"

// server is a sandbox's process.
type server struct {
	Store
	supervisor *supervisor.Supervisor
	name       string
	spec       Spec
	record     *os.File
	listener   *net.UnixListener
	sandbox    *supervisor.Sandbox

	loading sync.Mutex

	mu       sync.Mutex // guards the rest
	busy     int
	isEnding bool
	served   sync.WaitGroup
}

// Serve is the body of Verb. It reads a Spec, and returns when the sandbox has ended.
func Serve(sup *supervisor.Supervisor, args []string) error {
	if len(args) == 0 || CheckName(args[0]) != nil {
		return errors.New("use `cordon up`")
	} else if len(args) > 1 {
		keepDescriptorsFromChildren()
		return (&exec.Cmd{Path: initproc.Running(), Args: []string{"cordon", Verb, args[0]}, Stdin: os.Stdin, Stdout: os.Stdout}).Start()
	}
	signals := make(chan os.Signal, 1)
	// Catching a signal also keeps the commands from inheriting that it was ignored.
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	s := &server{name: args[0], supervisor: sup}
	warnings, err := s.start()
	answer := greeting{Warnings: warnings, Exists: errors.Is(err, ErrExists), Status: supervisor.Unavailable}
	if failure, ok := errors.AsType[*supervisor.Failure](err); ok {
		answer.Status = failure.Status
	}
	if err != nil {
		answer.Error = err.Error()
		s.giveUpName()
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // whoever asked may have gone
	if _ = json.NewEncoder(os.Stdout).Encode(answer); err != nil {
		return err
	}
	const stdin, stdout, null = 0, 1, 2
	_, _ = unix.Dup2(null, stdin), unix.Dup2(null, stdout)
	go func() {
		<-signals
		s.giveUpName()
		_, _ = s.sandbox.Close() // its record has that
	}()
	s.accept()
	s.served.Wait()
	_, _ = s.sandbox.Close()
	return s.record.Close()
}

// keepDescriptorsFromChildren keeps the sandbox's process from holding open a pipe that somebody waits on.
func keepDescriptorsFromChildren() {
	entries, _ := os.ReadDir("/dev/fd")
	for _, entry := range entries {
		if fd, _ := strconv.Atoi(entry.Name()); fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
}

func (s *server) start() (warnings []string, err error) {
	if err = json.NewDecoder(os.Stdin).Decode(&s.spec); err != nil {
		return nil, err
	} else if s.Store, err = Open(s.spec.Host); err != nil {
		return nil, err
	}
	c, err := s.spec.load()
	if err != nil {
		return nil, err
	} else if err := s.claimName(); err != nil {
		return nil, err
	}
	s.sandbox, warnings, err = s.supervisor.NewSandbox(s.name, c, func(sandbox *supervisor.Sandbox) { _ = s.reload(sandbox) }) // the next command hears of a mistake
	return warnings, err
}

func (s *server) claimName() error {
	unlock, err := hostfs.Lock(s.dir)
	if err != nil {
		return fmt.Errorf("cannot keep a warm sandbox: %w", err)
	}
	defer unlock()
	s.sweep()
	if _, err := s.find(s.name); !errors.Is(err, ErrAbsent) {
		return ErrExists
	}
	err = s.atSocket(s.name, func(address *net.UnixAddr) (err error) {
		s.listener, err = net.ListenUnix("unix", address)
		return err
	})
	if err != nil {
		return err
	}
	s.listener.SetUnlinkOnClose(false)
	if s.record, err = os.CreateTemp(s.dir, ".*.new"); err != nil {
		return err
	}
	record := Record{s.name, os.Getpid(), s.spec.Sources.Workspace, time.Now().UTC(), s.spec.Idle.Seconds(), build()}
	return errors.Join(
		os.Chmod(path.Join(s.dir, s.name+socketSuffix), 0o600),
		syscall.FcntlFlock(s.record.Fd(), syscall.F_SETLK, wholeFile()),
		json.NewEncoder(s.record).Encode(record),
		os.Rename(s.record.Name(), path.Join(s.dir, s.name+recordSuffix)),
	)
}

// giveUpName lets nobody new connect. Those who have connected are still accepted.
func (s *server) giveUpName() {
	const lastCall = 20 * time.Millisecond
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isEnding || s.listener == nil {
		return
	}
	s.isEnding = true
	_ = s.listener.SetDeadline(time.Now().Add(lastCall))
	// If the folder was removed, the name may be another's by now.
	var own unix.Stat_t
	if s.record == nil || unix.Fstat(int(s.record.Fd()), &own) != nil || own.Nlink > 0 {
		s.remove(s.name)
	}
}

// count notes a connection's start or end, and reports whether the sandbox still has its name.
func (s *server) count(change int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	var deadline time.Time
	if s.busy += change; s.busy == 0 {
		deadline = time.Now().Add(s.spec.Idle)
	}
	if !s.isEnding {
		_ = s.listener.SetDeadline(deadline)
	}
	return !s.isEnding
}

func (s *server) accept() {
	defer s.listener.Close()
	for s.count(0); ; {
		socket, err := s.listener.AcceptUnix()
		switch {
		case err == nil:
			// One who is refused must not keep it from being idle.
			if conn, err := linkOver(socket, isOwnerOutside); err == nil {
				s.count(+1)
				s.served.Go(func() {
					defer s.count(-1)
					defer conn.Close()
					s.serve(conn)
				})
			}
		case !errors.Is(err, os.ErrDeadlineExceeded):
			time.Sleep(10 * time.Millisecond) // out of descriptors, until a command ends
		case s.count(0):
			s.giveUpName()
		default:
			return
		}
	}
}

// reload gives the sandbox the policy that the files hold now.
func (s *server) reload(sandbox *supervisor.Sandbox) error {
	s.loading.Lock()
	defer s.loading.Unlock()
	c, err := s.spec.load()
	if err == nil && !c.IsLike(sandbox.Config()) {
		sandbox.Reconfigure(c)
	}
	return err
}

func (s *server) serve(conn *link.Conn) {
	request, fds, err := conn.Receive()
	if err != nil {
		return
	} else if request.Kind != link.Spawn {
		if link.CloseAll(fds); request.Kind == link.Dismiss {
			s.close(conn)
			return
		}
		spec, _ := json.Marshal(s.spec)
		_ = conn.Send(&link.Message{Kind: link.Notice, Text: string(spec)})
		return
	}
	call := s.sandbox.NewCall()
	if err := s.reload(s.sandbox); err != nil {
		call.Fail(err)
	} else {
		_ = call.Send(request, fds...)
	}
	link.CloseAll(fds)
	go steer(call, conn)
	for isOver := false; !isOver; {
		message, fds, _ := call.Receive()
		_ = conn.Send(message, fds...)
		link.CloseAll(fds)
		isOver = message.Kind == link.Exited || message.Kind == link.Failed
	}
}

// close tells its caller how a sandbox with copies has ended. Any other is left to a signal.
func (s *server) close(caller *link.Conn) {
	if !s.sandbox.Copies() {
		return
	}
	_ = caller.Send(&link.Message{Kind: link.Started})
	warnings, err := s.sandbox.Close()
	for _, warning := range warnings {
		_ = caller.Send(&link.Message{Kind: link.Notice, Text: warning})
	}
	if err != nil {
		_ = caller.Send(&link.Message{Kind: link.Failed, Text: err.Error()})
	}
}

// steer passes signals on. A command does not outlive its caller.
func steer(call *supervisor.Call, conn *link.Conn) {
	for {
		message, fds, err := conn.Receive()
		if link.CloseAll(fds); err != nil {
			_ = call.Send(&link.Message{Kind: link.SignalProcess, Number: int64(syscall.SIGKILL)})
			return
		} else if message.Kind != link.Spawn {
			_ = call.Send(message)
		}
	}
}
