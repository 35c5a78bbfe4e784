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

// claimedPod is the supervisor's side of a pod that it owns. Everything goes through the pod's holder.
type claimedPod struct {
	holder          *link.Conn
	files, commands *os.File
	// isSeeded means that the pod was sent files in advance, and that the stream of files begins with their manifest.
	isSeeded   bool
	isReleased atomic.Bool

	asking sync.Mutex // guards why
	why    error
}

// createPod makes a pod for this run alone.
func (o *order) createPod() (*claimedPod, error) {
	ends, err := link.SocketPair()
	if err != nil {
		return nil, err
	}
	holder := link.NewConn(ends[0], link.MaxToSupervisor)
	if err := startHolder(task{Order: o}, os.NewFile(uintptr(ends[1]), "holder")); err != nil {
		return nil, errors.Join(err, holder.Close())
	}
	c, err := awaitClaim(holder)
	if c == nil && err == nil {
		err = errors.New("the pod's holder has ended, and did not say why")
	}
	return c, err
}

// awaitClaim reads a holder's answer to Ready. It returns neither a pod nor an error if the holder hangs up.
func awaitClaim(holder *link.Conn) (c *claimedPod, err error) {
	answer, fds, hungUp := holder.Receive()
	switch {
	case hungUp != nil:
	case answer.Kind == link.Started && len(fds) == 2:
		open := func(fd int) *os.File {
			_ = unix.SetNonblock(fd, true) // so that a Close ends a Read
			return os.NewFile(uintptr(fd), "pod")
		}
		isSeeded := answer.Number == hasManifest
		return &claimedPod{holder: holder, files: open(fds[0]), commands: open(fds[1]), isSeeded: isSeeded}, nil
	default:
		link.CloseAll(fds)
		err = errors.New(cmp.Or(answer.Text, "this process is out of descriptors"))
	}
	_ = holder.Close()
	return nil, err
}

// begin sends the files that the pod lacks, and then has the pool filled again. It gives the pod up if it fails.
func (c *claimedPod) begin(original *transfer.Original, recordsDir string, spares pool) (*initproc.Process, error) {
	if c.isSeeded {
		if err := original.Assume(c.files); err != nil {
			defer c.release()
			return nil, c.explain(err)
		}
	}
	var filling sync.WaitGroup
	files := copies.NewFiles(original, c.files, recordsDir, c.explain, c.release)
	if err := files.Push(); err != nil {
		return nil, err
	}
	conn, err := bridge.Host(c.commands)
	if err != nil {
		c.release()
		return nil, err
	}
	filling.Go(func() { spares.fill(files.Manifest) })
	init := initproc.New(conn, c.release, c.release)
	init.Files = afterFilling{files, &filling}
	init.Explain = func() error { return c.explain(nil) }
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

// explain asks the holder why the link has failed. If the holder knows no reason, it returns cause, which may be nil.
func (c *claimedPod) explain(cause error) error {
	const patience = 45 * time.Second
	c.asking.Lock()
	defer c.asking.Unlock()
	defer time.AfterFunc(patience, c.release).Stop()
	if c.why == nil && !c.isReleased.Load() {
		_ = c.holder.Send(&link.Message{Kind: link.Notice}) // the answer fails too
		if answer, _, err := c.holder.Receive(); err != nil {
			c.why = errors.New("the link to the pod was lost, as its holder on this host has ended")
		} else if answer.Text != "" {
			c.why = errors.New(answer.Text)
		}
	}
	return cmp.Or(c.why, cause)
}

// release has the holder end the pod.
func (c *claimedPod) release() {
	c.isReleased.Store(true)
	_ = c.holder.Close()
	_ = c.files.Close()
	_ = c.commands.Close()
}
