// Package copies is shared by the backends whose command works on copies of the host's files: microvm and kubernetes.
//
// The host's end is Files, in host.go. It sends the files, and has package transfer judge the changes that come back.
// The far end is Far, in far_linux.go. It keeps the copies, starts an init of its own on them, and relays the link.
package copies

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/backend/remote/transfer"
	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// The one-byte requests on the stream of files, and the one answer.
const (
	// push is followed by files, and answered with received.
	push     = 'S'
	received = 'R'
	// pull asks for the changes.
	pull = 'C'
	// finish asks the far end to end its init, and then for the changes.
	finish = 'F'
)

// Measure is transfer.Measure for a plan that has just been made. The files are sent later, when there may be new ones
// to hide. A Push then fails with backend.ErrOutdated.
func Measure(plan *layout.Plan) (*transfer.Original, error) {
	original, err := transfer.Measure(plan.Walls.Mounts, plan.Rules)
	if plan.IsTrial {
		return original, err
	}
	original.Patience = plan.Timeout
	plan.Watch()
	original.Recheck = func() error {
		if why := plan.WhyTooLoose(); why != "" {
			return fmt.Errorf("%w, as %s; try again", backend.ErrOutdated, why)
		}
		return nil
	}
	return original, err
}

// Files is the host's end, and implements initproc.Files. It is safe for concurrent use.
type Files struct {
	explain func(error) error
	destroy func()

	mu         sync.Mutex
	original   *transfer.Original
	stream     io.ReadWriter
	recordsDir string
	// pullErr is the first failure of a pull. Another pull would discard what that left for the next run to apply.
	pullErr error
}

// NewFiles takes the workspace's folder of records. explain adds to an error what else is known of the far end, and
// destroy ends the far end.
func NewFiles(
	original *transfer.Original, stream io.ReadWriter, recordsDir string, explain func(error) error, destroy func(),
) *Files {
	return &Files{
		explain: explain, destroy: destroy,
		original: original, stream: timeoutStream{stream, destroy}, recordsDir: recordsDir,
	}
}

// Push returns once the far end has the host's files as they are now. After an error, the far end is gone.
func (f *Files) Push() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	_, err := f.stream.Write([]byte{push})
	if err == nil {
		err = f.original.Send(f.stream, f.recordsDir)
	}
	if err == nil {
		err = Expect(f.stream, received)
	}
	if err == nil {
		return nil
	}
	defer f.destroy()
	if errors.Is(err, backend.ErrOutdated) {
		return err
	}
	return f.explain(err)
}

// Pull applies what has changed at the far end, and reports as init does. After an error, the far end is gone.
func (f *Files) Pull(run journal.Run, report func(*link.Message)) error {
	return f.pullUnlessFailed(pull, run, report)
}

// PullLast is like Pull, but always ends the far end.
func (f *Files) PullLast(run journal.Run, report func(*link.Message)) error {
	return f.pullUnlessFailed(finish, run, report)
}

func (f *Files) pullUnlessFailed(request byte, run journal.Run, report func(*link.Message)) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.pullErr == nil {
		f.pullErr = f.collectAndApply(request, run, report)
	}
	return f.pullErr
}

func (f *Files) collectAndApply(request byte, run journal.Run, report func(*link.Message)) error {
	_, _ = f.stream.Write([]byte{request}) // the read fails too
	changes, err := f.original.Collect(f.stream, run, report)
	if err != nil {
		defer f.destroy()
		const format = "the sandbox's latest changes did not come back, and none of them is applied: %w"
		return fmt.Errorf(format, f.explain(err))
	}
	if request == finish {
		f.destroy()
	}
	if err = changes.Apply(); err != nil {
		f.destroy()
	}
	return err
}

// Manifest says which files the far end has.
func (f *Files) Manifest() []byte {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.original.Manifest()
}

// Expect reads one byte, and fails if it is not want.
func Expect(from io.Reader, want byte) error {
	var got [1]byte
	if _, err := io.ReadFull(from, got[:]); err != nil {
		return err
	}
	if got[0] != want {
		return errors.New("the sandbox spoke out of turn")
	}
	return nil
}

// timeoutStream gives up on a far end that neither reads nor writes for maxSilence.
type timeoutStream struct {
	stream io.ReadWriter
	giveUp func()
}

const maxSilence = 5 * time.Minute

func (s timeoutStream) Read(data []byte) (int, error) {
	defer time.AfterFunc(maxSilence, s.giveUp).Stop()
	return s.stream.Read(data)
}

func (s timeoutStream) Write(data []byte) (int, error) {
	defer time.AfterFunc(maxSilence, s.giveUp).Stop()
	return s.stream.Write(data)
}
