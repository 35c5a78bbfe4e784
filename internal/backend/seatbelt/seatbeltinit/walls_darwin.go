package seatbeltinit

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/sandboxinit"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/subreaper"
)

// Walls is the mode link.Unmounted on macOS.
type Walls struct {
	sandboxExec []string // with its profile
	self        string   // Cordon's own program
	killer      *killer  // nil until the command has started
	ended       sync.Once
}

// Begin lets init survive a hang-up.
func (*Walls) Begin(*sandboxinit.Sandbox) error { return subreaper.AdoptOrphans() }

// Build receives the gateway's sockets and the profile, up to the Build message.
func (w *Walls) Build(s *sandboxinit.Sandbox) error {
	listeners := map[int64][]int{}
	for {
		message, fds, err := s.Supervisor.Receive()
		switch {
		case err != nil:
			return err
		case message.Kind == link.Listening:
			listeners[message.Number] = fds
		case message.Kind == link.Confine:
			w.sandboxExec, w.self = message.Command.Argv, message.Text
		case message.Kind != link.Build || w.sandboxExec == nil:
			return fmt.Errorf("message %d is out of turn", message.Kind)
		case message.IsProbe():
			return w.probe()
		default:
			// The sockets stay open here, because macOS may discard a socket that only a message holds.
			for port, fds := range listeners {
				s.Supervisor.Tell(&link.Message{Kind: link.Listening, Number: port}, fds...)
			}
			return nil
		}
	}
}

// probe takes every step that a command would, except the exec.
func (w *Walls) probe() error {
	inside, err := w.enterProfile(new(sandboxinit.Launch), nil)
	if err != nil {
		return &sandboxinit.Failure{Reason: link.FailHost, Err: err}
	}
	inside.abandon()
	return &sandboxinit.Failure{Reason: link.FailGuard, Err: errors.New("macOS has no guard")}
}

// Enter does nothing, as init stays outside the profile.
func (*Walls) Enter(*sandboxinit.Sandbox, *sandboxinit.Request) error { return nil }

// Fork does not give sandbox-exec the command itself. If it did, sandbox-exec would run with the command's environment
// while still unconfined, would change argv[0], and would fail with statuses that could be the command's own.
func (w *Walls) Fork(l *sandboxinit.Launch, attributes *syscall.SysProcAttr) (int, error) {
	inside, err := w.enterProfile(l, attributes)
	if err != nil {
		return 0, err
	}
	if err := inside.exec(link.Command{Argv: l.Argv, Env: l.Env, Dir: ".", Reply: len(l.Streams) > 3}); err != nil {
		inside.abandon()
		return 0, err
	}
	_ = inside.link.Close()
	w.killer = inside.killer
	return inside.pid, nil
}

// EndAll kills the command's process group, and then every other process within the profile.
func (w *Walls) EndAll(s *sandboxinit.Sandbox, command int) {
	killAll := func() {
		// With no command yet, the group would be init's own.
		if command != 0 {
			sandboxinit.SignalGroup(command, syscall.SIGKILL)
		}
		if !w.endStrays() {
			const notice = "a process may have outlived the run, still confined, " +
				"as Cordon's helper in the sandbox did not answer"
			s.Supervisor.Tell(&link.Message{Kind: link.Notice, Text: notice})
		}
	}
	sandboxinit.ReapAll(killAll)
	killAll() // orphans are not init's children
}

// Lingers is false.
func (*Walls) Lingers() bool { return false }

// confined is Cordon's own program within the profile, before it becomes the command.
type confined struct {
	pid    int
	link   *link.Conn
	killer *killer
}

// exec has the confined process become the command.
func (c confined) exec(command link.Command) error {
	if err := c.link.Send(&link.Message{Kind: link.Exec, Command: command}); err != nil {
		return err
	}
	// An exec that succeeds closes the other end, so any answer is a failure.
	if answer, _, closed := c.link.Receive(); closed == nil {
		return &sandboxinit.Failure{Reason: answer.FailReason(), Err: errors.New(answer.Text)}
	}
	return nil
}

func (c confined) abandon() {
	_ = c.link.Close()
	_ = c.killer.file.Close()
	_, _ = syscall.Wait4(c.pid, nil, 0, nil)
}

// enterProfile returns once the profile is in force on a new process.
func (w *Walls) enterProfile(l *sandboxinit.Launch, attributes *syscall.SysProcAttr) (c confined, err error) {
	complaints, stderr, err := os.Pipe()
	if err != nil {
		return c, err
	}
	defer complaints.Close()
	// If either fails, init exits, so nothing needs closing.
	links, linkErr := link.SocketPair()
	killers, killerErr := link.SocketPair()
	if err := errors.Join(linkErr, killerErr); err != nil {
		return c, err
	}
	c.link = link.NewConn(links[0], link.MaxToSupervisor)
	c.killer = newKiller(killers[0])
	argv := slices.Concat(w.sandboxExec, ownParameters(l), []string{w.self, confinedVerb})
	files := append([]int{0, 1, int(stderr.Fd()), killerFD: killers[1], confinedFD: links[1]}, l.Streams...)
	attr := &syscall.ProcAttr{Env: []string{"GOMAXPROCS=1"}, Files: sandboxinit.Files(files...), Sys: attributes}
	c.pid, err = syscall.ForkExec(argv[0], argv, attr)
	link.CloseAll([]int{links[1], killers[1]})
	_ = stderr.Close()
	if err != nil {
		return c, fmt.Errorf("cannot start %s: %w", argv[0], err)
	}
	if _, _, err := c.link.Receive(); err == nil {
		return c, nil
	}
	said, _ := io.ReadAll(io.LimitReader(complaints, 1024))
	c.abandon()
	cause := cmp.Or(strings.Join(strings.Fields(string(said)), " "), "sandbox-exec did not say why")
	return c, fmt.Errorf("the Seatbelt profile did not start: %s", cause)
}

// ownParameters returns the profile's parameters that only init knows.
func ownParameters(l *sandboxinit.Launch) []string {
	parameters := []string{"-D", "TERMINAL=" + cmp.Or(l.TerminalName, os.DevNull)}
	for i := range 3 {
		name := os.DevNull
		if i < len(l.Streams) {
			name = cmp.Or(pathOf(l.Streams[i]), name)
		}
		parameters = append(parameters, "-D", "STREAM"+strconv.Itoa(i)+"="+name)
	}
	return parameters
}

// pathOf returns "" for a pipe or a socket.
func pathOf(fd int) string {
	// Pinning puts the buffer on the heap, where its address stays valid as a plain number.
	var pinner runtime.Pinner
	name := new([unix.PathMax]byte)
	pinner.Pin(name)
	defer pinner.Unpin()
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_GETPATH, int(uintptr(unsafe.Pointer(name)))); err != nil {
		return ""
	}
	return unix.ByteSliceToString(name[:])
}
