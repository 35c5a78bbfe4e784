package held

import (
	"bytes"
	"errors"
	"time"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// This file serves the host's commands, which work on a whole Store at once.

// All returns every write, sorted by path.
func (s *Store) All() (writes []*Write) {
	s.Refresh()
	for _, name := range s.Beneath("/") {
		if w := s.Get(name); w != nil {
			writes = append(writes, w)
		}
	}
	return writes
}

// IsEmpty reports whether the Store has no write, and no index left to put right.
func (s *Store) IsEmpty() bool { return len(s.cached()) == 0 }

// Peek is Get for a single look-up. It reads no other write.
func (s *Store) Peek(name string) *Write {
	if w := s.load(FileOf(name)); w != nil && !w.isGone {
		return w
	}
	return nil
}

// Keep is Put for a Store that only keeps copies. It checks no limit, and so reads no other write.
func (s *Store) Keep(w *Write) error { return s.files.Replace(FileOf(w.Path), w.lines()) }

// DropSame drops a write that was read earlier, unless a run has replaced it since. Settle must follow.
func (s *Store) DropSame(w *Write) (isReplaced bool, err error) {
	s.Refresh()
	now := s.Get(w.Path)
	if now != nil && (!now.Equal(w.File) || !bytes.Equal(now.Config, w.Config)) {
		return true, nil
	}
	return false, s.Drop(w.Path)
}

// Unmark has the next Settle clear the skip-worktree bit of a path at which nothing is held.
func (s *Store) Unmark(name string, checkout Checkout) error {
	return s.Put(&Write{Path: name, Checkout: checkout, isGone: true})
}

// Lock takes the workspace's lock, which keeps every guard there from writing.
func Lock(recordsDir string) (unlock func(), err error) {
	const patience = 10 * time.Second
	unlock, err = hostfs.LockWithin(recordsDir, patience)
	if errors.Is(err, hostfs.ErrLocked) {
		err = errors.New("a run in this workspace holds its lock, and may be frozen; end that run, and try again")
	}
	return unlock, err
}
