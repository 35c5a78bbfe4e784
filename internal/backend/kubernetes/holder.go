package kubernetes

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/backend/remote/bridge"
	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/socket"
)

// A holder is a process, and not part of the supervisor, so that the pod lives while that is stopped,
// is deleted once that is killed, and can wait in a pool when that has gone.
//
// Its owner sends Ready, with 1 in Number if it would wait for a pod that is not. The holder hangs up if it is not to be had, and else
// answers Failed, or Started with a socket for the files and one for the bridge. The first begins with the pod's manifest if Number is 1.
// After that, each Notice asks why the link has failed. Dismiss, in the place of Ready, ends a holder that waits in a pool.
const holderName = "cordon-holder"

// task is on a holder's standard input. Its descriptor 3 leads to its owner or, if it has a Slot, listens there.
type task struct {
	Order *order
	Slot  string
	Idle  time.Duration
	// Files is the manifest of those to send ahead.
	Files []byte
}

// IsHolder reports whether this process was started to hold a pod.
func IsHolder() bool { return len(os.Args) == 1 && os.Args[0] == holderName }

// HolderMain is that process, and returns its exit status.
func HolderMain() int {
	hold()
	return 0
}

// startHolder takes over the socket.
func startHolder(t task, socket *os.File) error {
	defer socket.Close()
	cmd := &exec.Cmd{
		Path: initproc.Running(), Args: []string{holderName}, Env: t.Order.Kubectl.env, Dir: "/",
		ExtraFiles: []*os.File{socket}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	input, err := cmd.StdinPipe()
	if err = cmp.Or(err, cmd.Start()); err != nil {
		return fmt.Errorf("cannot start the pod's holder: %w", err)
	}
	err = errors.Join(json.NewEncoder(input).Encode(t), input.Close())
	go func() { _ = cmd.Wait() }()
	return err
}

// dropInherited closes what the supervisor's caller left open, as that may wait for the end of a pipe.
func dropInherited() {
	entries, _, _ := hostfs.List("/dev/fd", 0)
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd > link.InitFD && err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
	syscall.CloseOnExec(link.InitFD)
}

type holder struct {
	task
	pod *pod
	// raised is closed once the pod is ready, or failure is set.
	raised  chan struct{}
	failure error
}

func hold() {
	dropInherited()
	h := &holder{raised: make(chan struct{})}
	if json.NewDecoder(os.Stdin).Decode(&h.task) != nil {
		return
	}
	ctx, cancel := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	h.pod = &pod{job: newJob(h.Order)}
	go func() {
		defer close(h.raised)
		h.failure = h.pod.raise(ctx, h.Order, h.Files)
	}()
	var owner *link.Conn
	if h.Slot == "" {
		owner = link.NewConn(link.InitFD, link.MaxToSupervisor)
	} else {
		owner = h.awaitOwner(ctx)
	}
	if owner != nil {
		h.serve(ctx, owner)
	}
	cancel()
	<-h.raised
	h.pod.end()
}

// awaitOwner returns nil if the pod is to end unused. Either way its slot is free by then.
func (h *holder) awaitOwner(ctx context.Context) *link.Conn {
	file := os.NewFile(link.InitFD, "slot")
	listener, err := net.FileListener(file)
	if _ = file.Close(); err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, h.Idle)
	defer cancel()
	// The name goes first, or a new holder's could be removed in its place.
	leave := sync.OnceFunc(func() { _, _ = os.Remove(h.Slot), listener.Close() })
	defer leave()
	context.AfterFunc(ctx, leave)
	go func() {
		if <-h.raised; h.failure == nil {
			<-h.pod.ended
		}
		cancel()
	}()
	for {
		conn, err := listener.(*net.UnixListener).AcceptUnix()
		if err != nil {
			return nil
		}
		fd, err := socket.Descriptor(conn)
		if err != nil {
			continue
		}
		caller := link.NewConn(fd, link.MaxToSupervisor)
		switch message, _, err := caller.Receive(); {
		case err != nil:
		case message.Kind == link.Dismiss, h.isReady() && !h.pod.isWell():
			return nil
		case h.isReady() || message.Number == 1:
			return caller
		}
		_ = caller.Close()
	}
}

func (h *holder) isReady() bool {
	select {
	case <-h.raised:
		return h.failure == nil
	default:
		return false
	}
}

// serve returns when the owner has gone.
func (h *holder) serve(ctx context.Context, owner *link.Conn) {
	defer owner.Close()
	questions := make(chan struct{})
	go func() {
		defer close(questions)
		for _, _, err := owner.Receive(); err == nil; _, _, err = owner.Receive() {
			questions <- struct{}{}
		}
	}()
	for raised := h.raised; ; {
		select {
		case <-raised:
			if raised = nil; h.failure != nil {
				_ = owner.Send(&link.Message{Kind: link.Failed, Text: fmt.Sprintf("%.4096s", h.failure)})
				return
			} else if h.handOver(owner) != nil {
				return
			}
		case _, isThere := <-questions:
			if !isThere || raised != nil {
				return
			}
			answer := &link.Message{Kind: link.Notice}
			if err := h.pod.explain(nil); err != nil {
				answer.Text = fmt.Sprintf("%.4096s", err)
			}
			_ = owner.Send(answer)
		case <-ctx.Done():
			return
		}
	}
}

func (h *holder) handOver(owner *link.Conn) error {
	commands, err := h.pod.session.Open()
	if err != nil {
		return owner.Send(&link.Message{Kind: link.Failed, Text: fmt.Sprintf("%.4096s", h.pod.explain(err))})
	}
	var given []int
	defer func() { link.CloseAll(given) }()
	manifest := bytes.NewReader(h.pod.manifest)
	for _, stream := range []net.Conn{prefixed{h.pod.files, io.MultiReader(manifest, h.pod.files)}, commands} {
		ends, err := link.SocketPair()
		if err != nil {
			return err
		}
		given = append(given, ends[1])
		go bridge.Splice(ends[0], stream)
	}
	started := &link.Message{Kind: link.Started, Number: min(manifest.Size(), 1)}
	h.Files, h.pod.manifest = nil, nil
	return owner.Send(started, given...)
}

type prefixed struct {
	net.Conn
	from io.Reader
}

func (p prefixed) Read(data []byte) (int, error) { return p.from.Read(data) }
