package undo

import (
	"errors"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// A Saver hears when a file is opened, but not when it is closed. So it checks the file soon afterwards, and logs
// what the run left there. Any later difference is an outside edit, which is saved before the run's next write.

const (
	// SettleDelay is how often Settle must be called, while IsSettled is false.
	SettleDelay = 20 * time.Millisecond
	// aliveSlack is how long a run may have continued after its last markAlive.
	aliveSlack = 50 * time.Millisecond
)

// IsSettled reports whether Settle has nothing to do.
func (s *Saver) IsSettled() bool {
	for _, shouldTry := range s.unsettled {
		if shouldTry {
			return false
		}
	}
	return true
}

// Settle logs the result at each path that no process has open for writing. It runs beside the command, which must
// not see a folder's mode change. So a path in a folder without search permission waits for that, or for Close.
func (s *Saver) Settle() {
	var lines []line
	for name, shouldTry := range s.unsettled {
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
	s.logAfter(lines...)
	if s.file != nil {
		s.markAlive()
	}
}

// markAlive renews the log's mtime, which works even on a full disk. After a crash, that time separates the run's
// last changes from later outside edits.
func (s *Saver) markAlive() { _ = unix.Futimes(int(s.file.Fd()), nil) }

// isClosed reports whether no process has a file open for writing.
func (s *Saver) isClosed(name string) bool {
	var hasWriter bool
	err := hostfs.At(name, func(entry hostfs.Entry) error {
		info, err := entry.Stat()
		if info.Kind() == unix.S_IFREG {
			hasWriter, err = entry.HasWriter()
		}
		return err
	})
	// If the file system cannot tell, the file counts as open until the run ends. Git's own files are the
	// exception, as git closes them at once.
	if err != nil && !hostfs.IsCutOff(err) && s.roleAt(name) == plainFile {
		s.unsettled[name] = false
		return false
	}
	return !hasWriter
}

// settle logs the results at some paths, even if a process still has them open.
func (s *Saver) settle(names []string) {
	var lines []line
	for _, name := range names {
		info, err := hostfs.Look(name)
		lines = s.appendResult(lines, name, info, err)
	}
	s.logAfter(lines...)
}

// appendResult adds the line for a path's result to lines, given the path's status or the error from reading it. It
// logs the results of refs and of the index at once, and also logs lines whenever they fill a batch.
func (s *Saver) appendResult(lines []line, name string, info hostfs.Info, err error) []line {
	const batch = 1000
	delete(s.unsettled, name)
	info = s.unmasked(name, info)
	after := state{Info: info}
	isByRun := err == nil && (s.until == 0 || after.isDir() || info.Changed <= s.until)
	switch role := s.roleAt(name); {
	case role == refFile:
		s.logMovedRefs(name)
	case role == indexFile && isByRun:
		s.settleIndex(name, after)
		return lines
	}
	if !isByRun {
		return lines
	}
	if after.isFile() && after.Links > 1 {
		s.otherNames[inodeOf(info)] = append(s.otherNames[inodeOf(info)], name)
	}
	if s.wasTemporary(name, after) {
		lines = append(lines, line{"drop", name})
	} else {
		lines = append(lines, line{after.format("after", ""), name})
	}
	if len(lines) == batch {
		s.logAfter(lines...)
		return nil
	}
	return lines
}

// wasTemporary reports whether the run made a path and removed it again. A long run makes any number of such files,
// so they are dropped from the log early. Derived folders and HEAD stay, as Seal needs them to drop the changes
// in a temporary folder or repository.
func (s *Saver) wasTemporary(name string, after state) bool {
	_, isFolder := s.folders[name]
	last := s.last(name)
	return !after.exists() && last != nil && !last.before.exists() && !isFolder && path.Base(name) != "HEAD"
}

// StillOpen returns the files that a process has open for writing.
func (s *Saver) StillOpen() (names []string) {
	for name, shouldTry := range s.unsettled {
		if shouldTry && !s.isClosed(name) {
			names = append(names, name)
		}
	}
	return names
}

// Close logs the remaining results. The run must have ended, or have finished with these paths.
func (s *Saver) Close() {
	s.settle(sortedKeys(s.unsettled))
	if s.file != nil {
		s.markAlive()
		_ = s.file.Close()
	}
	if s.slots != nil {
		_ = s.slots.Close()
	}
}
