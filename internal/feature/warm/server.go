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

// detach is the argument that asks for one more fork. An agent kills a command that takes too long with all its
// descendants, and the sandbox's process must not be among them.
const detach = "detach"

// server is the process of a named sandbox.
type server struct {
	Store
	supervisor *supervisor.Supervisor
	name       string
	spec       Spec
	record     *os.File
	listener   *net.UnixListener
	sandbox    *Sandbox

	loading sync.Mutex // held while the config is loaded again
	served  sync.WaitGroup

	mu      sync.Mutex // guards the rest
	clients int
	// isEnding means that the sandbox has given up its name.
	isEnding bool
}

// Serve is the body of Verb. It reads a Spec from standard input, and returns when the sandbox has ended.
func Serve(sup *supervisor.Supervisor, args []string) error {
	if len(args) == 0 || CheckName(args[0]) != nil {
		return errors.New("use `cordon up`")
	}
	if len(args) > 1 {
		return forkAgain(args[0])
	}
	signals := make(chan os.Signal, 1)
	// Catching a signal also keeps the commands from inheriting that it was ignored.
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	s := &server{name: args[0], supervisor: sup}
	warnings, err := s.start()
	if err != nil {
		s.giveUpName()
	}
	replyToStarter(warnings, err)
	if err != nil {
		return err
	}
	const stdin, stdout, null = 0, 1, 2 // standard error is the null device
	_ = unix.Dup2(null, stdin)
	_ = unix.Dup2(null, stdout)
	go func() {
		<-signals
		s.giveUpName()
		_, _ = s.sandbox.Close() // the record has the warnings
	}()
	s.accept()
	s.served.Wait()
	_, _ = s.sandbox.Close()
	return s.record.Close()
}

// forkAgain starts the sandbox's real process. That inherits no other descriptor, as somebody may wait for a pipe to
// be closed.
func forkAgain(name string) error {
	entries, _ := os.ReadDir("/dev/fd") //nolint:forbidigo // no sandbox can shape the host's /dev
	for _, entry := range entries {
		if fd, _ := strconv.Atoi(entry.Name()); fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
	cmd := &exec.Cmd{Path: initproc.Running(), Args: []string{"cordon", Verb, name}, Stdin: os.Stdin, Stdout: os.Stdout}
	return cmd.Start()
}

func replyToStarter(warnings []string, err error) {
	reply := startReply{Warnings: warnings, Exists: errors.Is(err, ErrExists)}
	if err != nil {
		reply.Status = supervisor.AsFailure(err).Status
		reply.Error = err.Error()
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // the starter may have gone
	_ = json.NewEncoder(os.Stdout).Encode(reply)
}

func (s *server) start() (warnings []string, err error) {
	if err = json.NewDecoder(os.Stdin).Decode(&s.spec); err != nil {
		return nil, err
	}
	if s.Store, err = Open(s.spec.Host); err != nil {
		return nil, err
	}
	c, err := s.spec.load(s.supervisor.ConfigFeatures)
	if err != nil {
		return nil, err
	}
	if err := s.claimName(); err != nil {
		return nil, err
	}
	reload := func(sandbox *Sandbox) { _ = s.reload(sandbox) } // the next command reports a mistake
	s.sandbox, warnings, err = NewSandbox(s.supervisor, s.name, c, reload)
	return warnings, err
}

// claimName makes the sandbox's socket and its locked record.
//
//nolint:forbidigo // the store is in Cordon's state directory
func (s *server) claimName() error {
	unlock, err := hostfs.Lock(s.dir)
	if err != nil {
		return fmt.Errorf("cannot keep a warm sandbox: %w", err)
	}
	defer unlock()
	s.removeDead()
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
	record := Record{s.name, os.Getpid(), s.spec.Sources.Workspace, time.Now().UTC(), s.spec.Idle.Seconds(), buildID()}
	return errors.Join(
		os.Chmod(path.Join(s.dir, s.name+socketSuffix), 0o600),
		syscall.FcntlFlock(s.record.Fd(), syscall.F_SETLK, wholeFile()),
		json.NewEncoder(s.record).Encode(record),
		os.Rename(s.record.Name(), path.Join(s.dir, s.name+recordSuffix)),
	)
}

// giveUpName lets no new client connect. Clients that have connected already are still accepted.
func (s *server) giveUpName() {
	const lastAccept = 20 * time.Millisecond
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isEnding || s.listener == nil {
		return
	}
	s.isEnding = true
	_ = s.listener.SetDeadline(time.Now().Add(lastAccept))
	// If the record was deleted with its folder, the name may be another sandbox's by now.
	var own unix.Stat_t
	if s.record == nil || unix.Fstat(int(s.record.Fd()), &own) != nil || own.Nlink > 0 {
		s.remove(s.name)
	}
}

// countClients notes that clients came or went, and starts the idle time if none is left. It reports whether the
// sandbox still has its name.
func (s *server) countClients(change int) (hasName bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clients += change
	var deadline time.Time
	if s.clients == 0 {
		deadline = time.Now().Add(s.spec.Idle)
	}
	if !s.isEnding {
		_ = s.listener.SetDeadline(deadline)
	}
	return !s.isEnding
}

// accept serves clients until the sandbox has given up its name, as it does after the idle time.
func (s *server) accept() {
	defer s.listener.Close()
	s.countClients(0)
	for {
		socket, err := s.listener.AcceptUnix()
		switch {
		case err == nil:
			// A client that is refused must not keep the sandbox from being idle.
			if conn, err := linkOver(socket, isOwnerOutside); err == nil {
				s.countClients(+1)
				s.served.Go(func() {
					defer s.countClients(-1)
					defer conn.Close()
					s.serve(conn)
				})
			}
		case !errors.Is(err, os.ErrDeadlineExceeded):
			time.Sleep(10 * time.Millisecond) // out of descriptors, until a command ends
		case s.countClients(0):
			s.giveUpName()
		default:
			return
		}
	}
}

// reload gives the sandbox the policy that the config files hold now.
func (s *server) reload(sandbox *Sandbox) error {
	s.loading.Lock()
	defer s.loading.Unlock()
	c, err := s.spec.load(s.supervisor.ConfigFeatures)
	if err == nil && !c.SameSettings(sandbox.Config()) {
		sandbox.Reconfigure(c)
	}
	return err
}

// serve answers one client, whose first message says what it wants: a command, the sandbox's end, or else the Spec.
func (s *server) serve(conn *link.Conn) {
	request, fds, err := conn.Receive()
	if err != nil {
		return
	}
	if request.Kind == link.Spawn {
		s.serveCommand(conn, request, fds)
		return
	}
	link.CloseAll(fds)
	if request.Kind == link.Dismiss {
		s.serveClose(conn)
		return
	}
	spec, _ := json.Marshal(s.spec)
	_ = conn.Send(&link.Message{Kind: link.Notice, Text: string(spec)})
}

func (s *server) serveCommand(conn *link.Conn, spawn *link.Message, streams []int) {
	call := s.sandbox.NewCall()
	if err := s.reload(s.sandbox); err != nil {
		call.Fail(err)
	} else {
		_ = call.Send(spawn, streams...)
	}
	link.CloseAll(streams)
	go forwardSignals(conn, call)
	for {
		message, fds, _ := call.Receive()
		_ = conn.Send(message, fds...)
		link.CloseAll(fds)
		if isLast(message) {
			return
		}
	}
}

// serveClose ends a sandbox that works on copies, and tells the client how that went. Any other is ended by a signal.
func (s *server) serveClose(conn *link.Conn) {
	if !s.sandbox.HasCopies() {
		return
	}
	_ = conn.Send(&link.Message{Kind: link.Started})
	warnings, err := s.sandbox.Close()
	for _, warning := range warnings {
		_ = conn.Send(&link.Message{Kind: link.Notice, Text: warning})
	}
	if err != nil {
		_ = conn.Send(&link.Message{Kind: link.Failed, Text: err.Error()})
	}
}

// forwardSignals passes a client's signals on, and kills the command when the client goes.
func forwardSignals(conn *link.Conn, call *Call) {
	for {
		message, fds, err := conn.Receive()
		link.CloseAll(fds)
		if err != nil {
			_ = call.Send(&link.Message{Kind: link.SignalProcess, Number: int64(syscall.SIGKILL)})
			return
		}
		if message.Kind != link.Spawn {
			_ = call.Send(message)
		}
	}
}
