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
	"github.com/cordon/cordon/internal/feature/socket"
)

// holderName is the argv[0] of a pod's holder.
//
// A holder is a process apart from the supervisor. That way the pod stays alive while the supervisor is stopped, is
// deleted when the supervisor is killed, and can wait in a pool after the supervisor has exited.
//
// The holder speaks the link's messages with the supervisor that owns the pod:
//   - To claim a pooled pod, the supervisor sends Ready, with onlyIfReady or willWait in Number. Dismiss in its place
//     ends the holder.
//   - The holder hangs up if the pod cannot be had. Otherwise it answers Failed, or Started with a socket for the files
//     and a socket for the bridge. With hasManifest in Number, the first socket begins with the pod's manifest.
//   - After that, each Notice from the supervisor asks why the link has failed.
const holderName = "cordon-holder"

// The values of Number in those messages.
const (
	onlyIfReady = 0
	willWait    = 1
	hasManifest = 1
)

// task is what a holder reads from its standard input.
type task struct {
	Order *order
	// Slot is the holder's socket in a pool, on which its descriptor 3 listens. If Slot is "", descriptor 3 leads to
	// the owner.
	Slot string
	// Idle is how long the pod waits in the pool.
	Idle time.Duration
	// Files is the manifest of the files to send in advance.
	Files []byte
}

// IsHolder reports whether this process was started to hold a pod.
func IsHolder() bool { return len(os.Args) == 1 && os.Args[0] == holderName }

// HolderMain is the body of a holder, and returns its exit status.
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

// closeInherited closes the descriptors that the supervisor's caller left open, as it may wait for a pipe's end.
func closeInherited() {
	entries, _, _ := hostfs.List("/dev/fd", 0)
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		if fd > link.InitFD && err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
	syscall.CloseOnExec(link.InitFD)
}

type holder struct {
	task
	pod *pod
	// starting is closed once the pod is ready, or failure is set.
	starting chan struct{}
	failure  error
}

func hold() {
	closeInherited()
	h := &holder{starting: make(chan struct{})}
	if json.NewDecoder(os.Stdin).Decode(&h.task) != nil {
		return
	}
	ctx, cancel := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	h.pod = &pod{job: newJob(h.Order)}
	go func() {
		defer close(h.starting)
		h.failure = h.pod.prepare(ctx, h.Order, h.Files)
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
	<-h.starting
	h.pod.end()
}

// awaitOwner returns nil if the pod is to end unused. Either way its slot is free by then.
func (h *holder) awaitOwner(ctx context.Context) *link.Conn {
	file := os.NewFile(link.InitFD, "slot")
	listener, err := net.FileListener(file)
	_ = file.Close()
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, h.Idle)
	defer cancel()
	leave := sync.OnceFunc(func() {
		// The name is removed first. Once the socket is closed, a new holder may take the name.
		_ = os.Remove(h.Slot) //nolint:forbidigo // the pool is in Cordon's state directory
		_ = listener.Close()
	})
	defer leave()
	context.AfterFunc(ctx, leave)
	go func() {
		<-h.starting
		if h.failure == nil {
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
		message, _, err := caller.Receive()
		switch {
		case err != nil:
		case message.Kind == link.Dismiss, h.isReady() && !h.pod.isHealthy():
			return nil
		case h.isReady() || message.Number == willWait:
			return caller
		}
		_ = caller.Close()
	}
}

func (h *holder) isReady() bool {
	select {
	case <-h.starting:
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
	starting := h.starting
	for {
		select {
		case <-starting:
			starting = nil
			if h.failure != nil {
				_ = owner.Send(&link.Message{Kind: link.Failed, Text: fmt.Sprintf("%.4096s", h.failure)})
				return
			}
			if h.handOver(owner) != nil {
				return
			}
		case _, isThere := <-questions:
			if !isThere || starting != nil {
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

// handOver gives the owner a socket for each of the pod's two streams.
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
	started := &link.Message{Kind: link.Started}
	if len(h.pod.manifest) > 0 {
		started.Number = hasManifest
	}
	// A manifest can be large, and neither is needed again.
	h.Files = nil
	h.pod.manifest = nil
	return owner.Send(started, given...)
}

// prefixed is a connection whose reads begin with other data.
type prefixed struct {
	net.Conn
	from io.Reader
}

func (p prefixed) Read(data []byte) (int, error) { return p.from.Read(data) }
