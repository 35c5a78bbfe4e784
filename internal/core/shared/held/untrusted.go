package held

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"
)

// This file serves the supervisor, as it keeps the Store for a guard that it does not trust.

// MaxStored bounds the file of a Write. That may have two contents, and quoting makes up to four bytes of one.
const MaxStored = 2*4*MaxFile + 1<<20

// PutUntrusted is Put for a write that may be anything that parses. The caller must have checked its paths.
func (s *Store) PutUntrusted(w *Write) error {
	const longestReason, longestBase = 8 << 10, 100
	w.Reason = w.Reason[:min(len(w.Reason), longestReason)]
	w.Mode &^= unix.S_ISUID | unix.S_ISGID | unix.S_ISVTX
	kind := w.Mode &^ 0o777
	switch {
	case len(w.Data) > MaxFile || len(w.Config) > MaxFile:
		return fmt.Errorf("a held file may have at most %d MiB", MaxFile>>20)
	case w.Exists() && kind != unix.S_IFREG && kind != unix.S_IFLNK:
		return errors.New("only a file or a link can be held")
	case len(w.Base) > longestBase, !slices.Contains([]IndexState{Unstaged, Staged, Conflicted}, w.inIndex),
		w.isGone && w.summary().size > 0:
		return errors.New("it is malformed")
	}
	// Put lets the note of a dropped write pass whatever the limits. Those come of held writes, so there are few.
	s.Refresh()
	if _, isKnown := s.byPath[w.Path]; !isKnown && len(s.byPath) >= 2*MaxWrites {
		return errFull()
	}
	return s.Put(w)
}

// Erase is Drop without a note for git's index, which the guard has put right.
func (s *Store) Erase(name string) error { return s.remove(name) }
