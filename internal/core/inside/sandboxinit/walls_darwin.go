package sandboxinit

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

	"github.com/cordon/cordon/internal/core/shared/link"
)

// walls are a Seatbelt profile, which init stays outside of.
type walls struct {
	sandboxExec []string // with its profile
	self        string
	keeper      *keeper // nil until the command has started
	ended       sync.Once
}

func raiseWalls(g *guest, _ string) (*walls, error) {
	if err := adoptOrphans(); err != nil {
		return nil, err
	}
	w, listeners := new(walls), map[int64][]int{}
	for {
		message, fds, err := g.link.Receive()
		switch {
		case err != nil:
			return nil, err
		case message.Kind == link.Listening:
			listeners[message.Number] = fds
		case message.Kind == link.Confine:
			w.sandboxExec, w.self = message.Command.Argv, message.Text
		case message.Kind != link.Build || w.sandboxExec == nil:
			return nil, fmt.Errorf("message %d is out of turn", message.Kind)
		case message.Number == link.Probe:
			return nil, w.probe()
		default:
			// They stay open here: macOS may discard a socket that only a message holds.
			for port, fds := range listeners {
				g.send(&link.Message{Kind: link.Listening, Number: port}, fds...)
			}
			return w, nil
		}
	}
}

// probe takes each step that a command would, but the last.
func (w *walls) probe() error {
	inside, err := w.enterProfile(nil, nil, nil)
	if err != nil {
		return failure{link.FailHost, err}
	}
	inside.abandon()
	return failure{link.FailGuard, errors.New("macOS has no guard")}
}

// confined is Cordon's own program within the profile, on its way to being the command.
type confined struct {
	pid    int
	link   *link.Conn
	keeper *keeper
}

func (c confined) abandon() {
	_, _ = c.link.Close(), c.keeper.file.Close()
	_, _ = syscall.Wait4(c.pid, nil, 0, nil)
}

// start does not give sandbox-exec the command itself. That would have the command's environment while it was
// unconfined, would change argv[0], and would fail with statuses that could be the command's own.
func (w *walls) start(l *launch, sys *syscall.SysProcAttr, t *terminal) (int, error) {
	inside, err := w.enterProfile(l.streams, sys, t)
	if err != nil {
		return 0, err
	}
	command := link.Command{Argv: l.argv, Env: l.env, Dir: ".", Reply: len(l.streams) > 3}
	if err = inside.link.Send(&link.Message{Kind: link.Exec, Command: command}); err == nil {
		// The exec closes the other end.
		if answer, _, closed := inside.link.Receive(); closed == nil {
			err = failure{answer.Number, errors.New(answer.Text)}
		}
	}
	if err != nil {
		inside.abandon()
		return 0, err
	}
	_, w.keeper = inside.link.Close(), inside.keeper
	return inside.pid, nil
}

// enterProfile returns once the profile is in force on a new process.
func (w *walls) enterProfile(streams []int, sys *syscall.SysProcAttr, t *terminal) (c confined, err error) {
	complaints, stderr, err := os.Pipe()
	if err != nil {
		return c, err
	}
	defer complaints.Close()
	// If these fail, init exits.
	links, linkErr := link.SocketPair()
	keepers, keeperErr := link.SocketPair()
	if err := errors.Join(linkErr, keeperErr); err != nil {
		return c, err
	}
	c.link, c.keeper = link.NewConn(links[0], link.MaxToSupervisor), newKeeper(keepers[0])
	argv := slices.Concat(w.sandboxExec, ownParameters(streams, t), []string{w.self, confinedVerb})
	files := append([]int{0, 1, int(stderr.Fd()), keeperFD: keepers[1], confinedFD: links[1]}, streams...)
	c.pid, err = syscall.ForkExec(argv[0], argv, &syscall.ProcAttr{Env: []string{"GOMAXPROCS=1"}, Files: descriptors(files...), Sys: sys})
	link.CloseAll([]int{links[1], keepers[1]})
	if _ = stderr.Close(); err != nil {
		return c, fmt.Errorf("cannot start %s: %w", argv[0], err)
	} else if _, _, err := c.link.Receive(); err == nil {
		return c, nil
	}
	said, _ := io.ReadAll(io.LimitReader(complaints, 1024))
	c.abandon()
	return c, fmt.Errorf("the Seatbelt profile did not start: %s", cmp.Or(strings.Join(strings.Fields(string(said)), " "), "sandbox-exec did not say why"))
}

// ownParameters are those of the profile that only init knows.
func ownParameters(streams []int, t *terminal) []string {
	name := os.DevNull
	if t != nil {
		name = t.slave.Name()
	}
	parameters := []string{"-D", "TERMINAL=" + name}
	for i := range 3 {
		if name = os.DevNull; i < len(streams) {
			name = cmp.Or(pathOf(streams[i]), name)
		}
		parameters = append(parameters, "-D", "STREAM"+strconv.Itoa(i)+"="+name)
	}
	return parameters
}

// pathOf returns "" for a pipe or a socket.
func pathOf(fd int) string {
	// Pinning puts it on the heap, where its address holds as a number.
	var pinner runtime.Pinner
	name := new([unix.PathMax]byte)
	pinner.Pin(name)
	defer pinner.Unpin()
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_GETPATH, int(uintptr(unsafe.Pointer(name)))); err != nil {
		return ""
	}
	return unix.ByteSliceToString(name[:])
}
