package undo

import (
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/journal"
)

// openLog goes on with the run's log, if it has one.
func (s *Saver) openLog() error {
	if s.file != nil || s.isOffline {
		return nil
	} else if s.run.RecordsDir == "" {
		return unix.ENOSPC
	}
	earlier, err := readChanges(s.run)
	if err == nil {
		err = s.openSlots()
	}
	if err != nil {
		return err
	}
	file, err := journal.OpenLines(s.run.LogFile())
	if err != nil {
		return err
	}
	_ = file.Chmod(0o600) // whatever the umask of the command that init serves
	s.file = file
	keepReserve(s.run.RecordsDir)
	if earlier != nil {
		s.changes = earlier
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
	s.slots, err = os.Open(savedDir(s.run))
	return err
}

// write adds lines to the log, unless that fails. They are about what is yet to be done.
func (s *Saver) write(lines ...line) error {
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

// note adds lines about what has been done. If there is no room for them, they go before the next.
func (s *Saver) note(lines ...line) {
	if len(lines) > 0 {
		lines = s.withVersion(lines)
		s.buffer(lines)
		s.applyAll(lines)
	}
	_ = s.flush()
}

func (s *Saver) withVersion(lines []line) []line {
	if s.version == formatVersion {
		return lines
	}
	return append([]line{{"version", strconv.Itoa(formatVersion)}}, lines...)
}

func (s *Saver) buffer(lines []line) {
	for i := 0; i < len(lines) && !s.isOffline; i++ {
		s.unwritten = append(s.unwritten, journal.FormatLine(lines[i].head, lines[i].text)...)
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
