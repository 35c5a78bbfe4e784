// Package copies is what the backends have in common whose command works on copies of the host's files.
// Their far end keeps those, and stands in for the host before an init of its own.
package copies

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/backend/remote/transfer"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// The host's words on the stream of files.
const (
	// push is followed by files, and answered with received.
	push     = 'S'
	received = 'R'
	// pull asks for the changes, and finish does once it has ended init.
	pull   = 'C'
	finish = 'F'
)

// ErrOutdated is the error of a Push whose plan no longer fits the host's files.
var ErrOutdated = errors.New("the sandbox cannot go on")

// Measure is transfer.Measure for a plan that has just been made. The files are sent later, when there may be new ones to hide.
func Measure(plan *layout.Plan) (*transfer.Original, error) {
	original, err := transfer.Measure(plan.Walls.Mounts, plan.Rules)
	if plan.IsTrial {
		return original, err
	}
	original.Patience = plan.Timeout
	plan.Watch()
	original.Recheck = func() error {
		if why := plan.Outdated(true); why != "" {
			return fmt.Errorf("%w, as %s; try again", ErrOutdated, why)
		}
		return nil
	}
	return original, err
}

// Files is the host's end. It is safe for concurrent use.
type Files struct {
	explain func(error) error
	abandon func()

	mu         sync.Mutex
	original   *transfer.Original
	stream     io.ReadWriter
	recordsDir string
	// failure is that of the first Pull to fail. Another would discard what that one has left for the next run to apply.
	failure error
}

// NewFiles takes the workspace's records folder of records. explain adds to an error what else is known of the far end, and abandon destroys that.
func NewFiles(original *transfer.Original, stream io.ReadWriter, recordsDir string, explain func(error) error, abandon func()) *Files {
	return &Files{explain: explain, abandon: abandon, original: original, stream: impatient{stream, abandon}, recordsDir: recordsDir}
}

// Push returns once the far end has the host's files as they are now.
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
	defer f.abandon()
	if errors.Is(err, ErrOutdated) {
		return err
	}
	return f.explain(err)
}

// Pull applies what has changed at the far end. It reports as init does. After an error, or if isLast is set, that end is gone.
func (f *Files) Pull(run journal.Run, report func(*link.Message), isLast bool) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.failure == nil {
		f.failure = f.pull(run, report, isLast)
	}
	return f.failure
}

func (f *Files) pull(run journal.Run, report func(*link.Message), isLast bool) error {
	word := byte(pull)
	if isLast {
		word = finish
	}
	_, _ = f.stream.Write([]byte{word}) // the read fails too
	changes, err := f.original.Collect(f.stream, run, report)
	if err != nil {
		defer f.abandon()
		return fmt.Errorf("the sandbox's latest changes did not come back, and none of them is applied: %w", f.explain(err))
	} else if isLast {
		f.abandon()
	}
	if err = changes.Apply(); err != nil {
		f.abandon()
	}
	return err
}

// Manifest says which files the far end has.
func (f *Files) Manifest() []byte {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.original.Manifest()
}

// Expect reads one word.
func Expect(from io.Reader, word byte) error {
	var got [1]byte
	if _, err := io.ReadFull(from, got[:]); err != nil {
		return err
	} else if got[0] != word {
		return errors.New("the sandbox spoke out of turn")
	}
	return nil
}

// impatient gives up on a far end that neither reads nor writes.
type impatient struct {
	stream io.ReadWriter
	giveUp func()
}

const silence = 5 * time.Minute

func (i impatient) Read(data []byte) (int, error) {
	defer time.AfterFunc(silence, i.giveUp).Stop()
	return i.stream.Read(data)
}

func (i impatient) Write(data []byte) (int, error) {
	defer time.AfterFunc(silence, i.giveUp).Stop()
	return i.stream.Write(data)
}
