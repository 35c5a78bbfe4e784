package undo

import (
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/feature/runlog"
)

// openLog opens the run's log for appending. If the log exists already, the Saver continues from it.
func (s *Saver) openLog() error {
	if s.file != nil || s.isInMemory {
		return nil
	}
	if s.run.RecordsDir == "" {
		return unix.ENOSPC
	}
	earlier, err := readLog(s.run)
	if err == nil {
		err = s.openSlots()
	}
	if err != nil {
		return err
	}
	file, err := journal.OpenLines(runlog.LogFile(s.run))
	if err != nil {
		return err
	}
	_ = file.Chmod(0o600) // whatever the umask of the command that init serves
	s.file = file
	keepReserve(s.run.RecordsDir)
	if earlier != nil {
		s.changeLog = earlier
	}
	return nil
}

func (s *Saver) openSlots() (err error) {
	if s.slots != nil {
		return nil
	}
	for _, dir := range []string{s.run.Dir(), savedDir(s.run)} {
		if err := unix.Mkdir(dir, 0o700); err == nil {
			_ = unix.Chmod(dir, 0o700) // whatever the umask of the command that init serves
		} else if !errors.Is(err, unix.EEXIST) {
			return err
		}
	}
	s.slots, err = os.Open(savedDir(s.run)) //nolint:forbidigo // in the state directory
	return err
}

// logBefore logs lines about a change that is still to be made. If it fails, the lines are dropped, and the change must
// not be made.
func (s *Saver) logBefore(lines ...line) error {
	if len(lines) == 0 {
		return nil
	}
	lines = s.withVersion(lines)
	if err := s.flush(); err != nil {
		return err
	}
	s.buffer(lines)
	if err := s.flush(); err != nil {
		s.unwritten = nil
		return err
	}
	s.applyAll(lines)
	return nil
}

// logAfter logs lines about a change that has been made. It cannot fail: if the disk is full, the lines wait, and are
// written before the next ones.
func (s *Saver) logAfter(lines ...line) {
	if len(lines) > 0 {
		lines = s.withVersion(lines)
		s.buffer(lines)
		s.applyAll(lines)
	}
	_ = s.flush()
}

// withVersion puts the format's version before the first lines of a log.
func (s *Saver) withVersion(lines []line) []line {
	if s.version == formatVersion {
		return lines
	}
	return append([]line{{"version", strconv.Itoa(formatVersion)}}, lines...)
}

func (s *Saver) buffer(lines []line) {
	if s.isInMemory {
		return
	}
	for _, l := range lines {
		s.unwritten = append(s.unwritten, journal.FormatLine(l.head, l.text)...)
	}
}

func (s *Saver) flush() error {
	if len(s.unwritten) == 0 {
		return nil
	}
	written, err := s.file.Write(s.unwritten)
	s.unwritten = s.unwritten[written:]
	return err
}

func (s *Saver) applyAll(lines []line) {
	for _, l := range lines {
		s.apply(l.head, l.text)
	}
	if onLarge := s.OnLarge; onLarge != nil && len(s.paths) >= manyPaths {
		s.OnLarge = nil
		onLarge()
	}
}
