package kubernetes

import (
	"cmp"
	"errors"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/backend/remote/bridge"
	"github.com/cordon/cordon/internal/backend/remote/copies"
	"github.com/cordon/cordon/internal/backend/remote/transfer"
	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// held is a pod, as the supervisor that owns it has it.
type held struct {
	holder          *link.Conn
	files, commands *os.File
	isSeeded        bool
	isReleased      atomic.Bool

	asking sync.Mutex // guards why
	why    error
}

// placeNow makes a pod for this run alone.
func (o *order) placeNow() (*held, error) {
	ends, err := link.SocketPair()
	if err != nil {
		return nil, err
	}
	holder := link.NewConn(ends[0], link.MaxToSupervisor)
	if err := startHolder(task{Order: o}, os.NewFile(uintptr(ends[1]), "holder")); err != nil {
		return nil, errors.Join(err, holder.Close())
	}
	h, err := await(holder)
	if h == nil && err == nil {
		err = errors.New("the pod's holder has ended, and did not say why")
	}
	return h, err
}

// await returns neither a pod nor an error if the holder hangs up.
func await(holder *link.Conn) (h *held, err error) {
	switch answer, fds, hungUp := holder.Receive(); {
	case hungUp != nil:
	case answer.Kind == link.Started && len(fds) == 2:
		open := func(fd int) *os.File {
			_ = unix.SetNonblock(fd, true) // so that a Close ends a Read
			return os.NewFile(uintptr(fd), "pod")
		}
		return &held{holder: holder, files: open(fds[0]), commands: open(fds[1]), isSeeded: answer.Number == 1}, nil
	default:
		link.CloseAll(fds)
		err = errors.New(cmp.Or(answer.Text, "this process is out of descriptors"))
	}
	_ = holder.Close()
	return nil, err
}

// begin sends what the pod lacks, and then has the pool filled again. It gives the pod up if it fails.
func (h *held) begin(original *transfer.Original, recordsDir string, spares pool) (*initproc.Process, error) {
	if h.isSeeded {
		if err := original.Assume(h.files); err != nil {
			defer h.release()
			return nil, h.explain(err)
		}
	}
	var filling sync.WaitGroup
	files := copies.NewFiles(original, h.files, recordsDir, h.explain, h.release)
	if err := files.Push(); err != nil {
		return nil, err
	}
	conn, err := bridge.Host(h.commands)
	if err != nil {
		h.release()
		return nil, err
	}
	filling.Go(func() { spares.fill(files.Manifest) })
	init := initproc.New(conn, h.release, h.release)
	init.Files, init.Explain = afterFilling{files, &filling}, func() error { return h.explain(nil) }
	return init, nil
}

// afterFilling keeps the supervisor from ending before the pool's holders have their tasks.
type afterFilling struct {
	*copies.Files
	filling *sync.WaitGroup
}

func (a afterFilling) Pull(run journal.Run, report func(*link.Message)) error {
	a.filling.Wait()
	return a.Files.Pull(run, report)
}

func (a afterFilling) PullLast(run journal.Run, report func(*link.Message)) error {
	a.filling.Wait()
	return a.Files.PullLast(run, report)
}

// explain prefers what the holder knows to cause, which may be nil.
func (h *held) explain(cause error) error {
	const patience = 45 * time.Second
	h.asking.Lock()
	defer h.asking.Unlock()
	defer time.AfterFunc(patience, h.release).Stop()
	if h.why == nil && !h.isReleased.Load() {
		_ = h.holder.Send(&link.Message{Kind: link.Notice}) // the answer fails too
		if answer, _, err := h.holder.Receive(); err != nil {
			h.why = errors.New("the link to the pod was lost, as its holder on this host has ended")
		} else if answer.Text != "" {
			h.why = errors.New(answer.Text)
		}
	}
	return cmp.Or(h.why, cause)
}

// release has the holder end the pod.
func (h *held) release() {
	h.isReleased.Store(true)
	_, _, _ = h.holder.Close(), h.files.Close(), h.commands.Close()
}
