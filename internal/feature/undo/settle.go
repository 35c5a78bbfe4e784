package undo

import (
	"errors"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// A Saver hears when a file is opened, but not when it is closed. So it looks soon after, and notes
// what the run left there. Any later difference is somebody else's edit, which is saved in its turn.

const (
	// SettleDelay is how often Settle must be called, while IsSettled is false.
	SettleDelay = 20 * time.Millisecond
	// aliveSlack is how long a run may have gone on after it last marked its log.
	aliveSlack = 50 * time.Millisecond
)

// IsSettled reports whether Settle has nothing to do.
func (s *Saver) IsSettled() bool {
	for _, shouldTry := range s.open {
		if shouldTry {
			return false
		}
	}
	return true
}

// Settle notes the result at each path that nothing has open for writing. It runs beside the command, which must not
// see a folder's mode change. So a path in a locked folder waits until that is unlocked, or for Close.
func (s *Saver) Settle() {
	var lines []line
	for name, shouldTry := range s.open {
		if !shouldTry {
			continue
		}
		info, err := hostfs.Peek(name)
		if info.Kind() == unix.S_IFREG {
			if !s.isClosed(name) {
				continue
			}
			info, err = hostfs.Peek(name) // it may have been written until just now
		}
		if errors.Is(err, unix.EACCES) {
			continue
		}
		lines = s.appendResult(lines, name, info, err)
	}
	s.note(lines...)
	if s.file != nil {
		s.markAlive()
	}
}

// markAlive needs no room. After a crash, that time tells the run's last changes from later ones.
func (s *Saver) markAlive() { _ = unix.Futimes(int(s.file.Fd()), nil) }

func (s *Saver) isClosed(name string) bool {
	var hasWriter bool
	err := hostfs.At(name, func(entry hostfs.Entry) error {
		info, err := entry.Stat()
		if info.Kind() == unix.S_IFREG {
			hasWriter, err = entry.HasWriter()
		}
		return err
	})
	// Where nobody can tell, the file is the run's until that ends. But git closes its own at once.
	if err != nil && !hostfs.IsCutOff(err) && s.partAt(name) == plainFile {
		s.open[name] = false
		return false
	}
	return !hasWriter
}

// settle notes the results at some paths, whoever may have them open.
func (s *Saver) settle(names []string) {
	var lines []line
	for _, name := range names {
		info, err := hostfs.Look(name)
		lines = s.appendResult(lines, name, info, err)
	}
	s.note(lines...)
}

// appendResult takes what Look said of a path. It notes at once what that means to git.
func (s *Saver) appendResult(lines []line, name string, info hostfs.Info, err error) []line {
	const batch = 1000
	delete(s.open, name)
	after := state{Info: info}
	isRuns := err == nil && (s.until == 0 || after.isDir() || info.Changed <= s.until)
	switch part := s.partAt(name); {
	case part == refFile:
		s.noteMoves(name)
	case part == indexFile && isRuns:
		s.settleIndex(name, after)
		return lines
	}
	if !isRuns {
		return lines
	} else if after.isFile() && after.Links > 1 {
		s.peers[inodeOf(info)] = append(s.peers[inodeOf(info)], name)
	}
	if s.cameAndWent(name, after) {
		lines = append(lines, line{"drop", name})
	} else {
		lines = append(lines, line{after.format("after", ""), name})
	}
	if len(lines) == batch {
		s.note(lines...)
		return nil
	}
	return lines
}

// cameAndWent finds temporary files, of which a long run makes any number. It leaves those that Seal draws more from.
func (s *Saver) cameAndWent(name string, after state) bool {
	_, isFolder := s.folders[name]
	last := s.last(name)
	return !after.exists() && last != nil && !last.before.exists() && !isFolder && path.Base(name) != "HEAD"
}

// StillOpen returns the files that a process has open for writing.
func (s *Saver) StillOpen() (names []string) {
	for name, shouldTry := range s.open {
		if shouldTry && !s.isClosed(name) {
			names = append(names, name)
		}
	}
	return names
}

// Close notes the results that are left. The run must have ended, or have no more to do with these paths.
func (s *Saver) Close() {
	s.settle(sortedKeys(s.open))
	if s.file != nil {
		s.markAlive()
		_ = s.file.Close()
	}
	if s.slots != nil {
		_ = s.slots.Close()
	}
}
