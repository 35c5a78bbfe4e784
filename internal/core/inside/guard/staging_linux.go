package guard

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard/notify"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

// staging answers an open of a protected file with a staging file, and publishes that once it is finished.
//
// The filter cannot afford to hand over every close. So a staging file gets one of a few descriptor numbers, the slots,
// and the filter hands over close and fstat for only those. A shell copies the descriptor, and closes the copy unseen.
// Such a file is published at the next call or exec, or by a timer, once the kernel says that it has no writer.
type staging struct {
	call     *notify.Call
	reporter *reporter
	writer   *writer
	judge    *judge
	versions *versions
	standIns *standIns
	// betweenCalls runs a timer's work.
	betweenCalls func(func())

	files []*stagedFile
	timer *time.Timer
	pause time.Duration
}

const (
	firstStagingSlot = 1008
	stagingSlots     = 8
	maxStaged        = 256
)

func isStagingSlot(fd int) bool { return fd >= firstStagingSlot && fd < firstStagingSlot+stagingSlots }

// stagedFile is a nameless file that the command writes in place of a protected one.
type stagedFile struct {
	file  *os.File // init's, only for reading
	inode inode
	path  string
	isGit bool
	// standsFor is the file that was at the path when it was opened, if any.
	standsFor hostfs.Info
	// published is what the file held when it was last published, or when it was opened without being emptied.
	published *content
}

// stage answers an open with a staging file that starts with what the command takes the place to hold.
func (s *staging) stage(p *Place, flags int, mode uint32) error {
	if len(s.files) == maxStaged {
		return unix.ENFILE
	}
	start, err := s.versions.seen(p)
	if err != nil {
		return err
	}
	staged := &stagedFile{path: p.Path, isGit: s.judge.witness.IsGit(), standsFor: p.Info}
	isNew := !start.Exists() || start.IsLink() || flags&unix.O_EXCL != 0
	switch {
	case isNew:
		start = regularFile(nil, mode&^uint32(s.call.Caller.Umask()))
	case start.Mode&0o200 == 0 && os.Geteuid() != 0:
		return unix.EACCES
	case flags&unix.O_TRUNC != 0:
		start.Data = nil
	default:
		staged.published = &start
	}
	fd, err := s.call.Keep(staged.create(start, flags))
	if err != nil {
		return err
	}
	s.files = append(s.files, staged)
	s.pause = firstPause
	s.armTimer()
	if slot := s.freeSlot(); isStagingSlot(slot) && s.call.Install(fd, slot, flags) == nil {
		s.call.SetResult(slot)
		return nil
	}
	return s.call.Give(fd, flags)
}

// create makes the file, and returns a descriptor for the command.
func (f *stagedFile) create(start content, flags int) (int, error) {
	first, err := createNameless(start.Data)
	if err != nil {
		return -1, err
	}
	defer first.Close()
	name := DescriptorPath(int(first.Fd()))
	const kept = unix.O_ACCMODE | unix.O_APPEND | unix.O_NONBLOCK
	reader, err := unix.Open(name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	f.file = os.NewFile(uintptr(reader), f.path)
	info, _ := fstat(reader)
	f.inode = inodeOf(info)
	writer, err := unix.Open(name, flags&kept|unix.O_CLOEXEC, 0)
	if err != nil {
		_ = f.file.Close()
		return -1, err
	}
	_ = unix.Fchmod(writer, start.Mode&0o777)
	return writer, nil
}

func createNameless(data []byte) (*os.File, error) {
	// In /dev/shm, the file counts toward the memory limit.
	fd, err := unix.Open(sharedMemory, unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
	if err != nil {
		fd, err = unix.MemfdCreate("staged", unix.MFD_CLOEXEC)
	}
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "staged")
	_, err = file.Write(data)
	if err = errors.Join(err, file.Chmod(0o600)); err != nil { // init has the command's umask
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// freeSlot returns a number that is no slot if the caller uses them all.
func (s *staging) freeSlot() int {
	slot := firstStagingSlot
	for ; isStagingSlot(slot); slot++ {
		if _, err := s.call.File(slot); errors.Is(err, unix.EBADF) {
			break
		}
	}
	return slot
}

// find returns the staging file that has an inode, or nil.
func (s *staging) find(info hostfs.Info) *stagedFile {
	for _, staged := range s.files {
		if staged.inode == inodeOf(info) {
			return staged
		}
	}
	return nil
}

func (s *staging) inSlot(slot int) *stagedFile {
	if len(s.files) == 0 {
		return nil
	}
	return s.find(s.call.Caller.StatFile(slot))
}

// onClose publishes the file in a slot, unless the caller has another descriptor on it.
func (s *staging) onClose(slot int) error {
	staged := s.inSlot(slot)
	if staged == nil {
		return notify.ErrContinue
	}
	isCopy := func(fd int) bool { return fd != slot && inodeOf(s.call.Caller.StatFile(fd)) == staged.inode }
	if slices.ContainsFunc(s.call.Caller.Descriptors(), isCopy) {
		s.showWhileOpen(staged)
		return notify.ErrContinue
	}
	if err := s.publish(staged, nil); err != nil {
		s.forget(staged)
		return err
	}
	return notify.ErrContinue
}

// showWhileOpen lets a shell read a new file back at once, as `source` does with no call that the guard sees.
func (s *staging) showWhileOpen(staged *stagedFile) {
	_ = s.writer.at(staged.path, func(p *Place) error {
		if !p.Exists() {
			s.standIns.show(p, staged.file)
		}
		return nil
	})
}

// onStat serves a look at the file in a slot. address is where a stat structure goes, or 0 for another kind.
func (s *staging) onStat(slot int, address uint64) error {
	switch staged := s.inSlot(slot); {
	case staged == nil:
	case staged.isGit && s.isCheckout(staged):
		s.publishCheckout(staged, slot)
	case !staged.isGit && address != 0 && staged.standsFor.Kind() == unix.S_IFREG:
		// Vim refuses to save if the file that it has opened is not the one that it saw at the path.
		var stat unix.Stat_t
		if err := unix.Fstat(int(staged.file.Fd()), &stat); err != nil {
			return err
		}
		stat.Dev, stat.Ino, stat.Nlink = staged.standsFor.Device, staged.standsFor.Inode, 1
		return notify.WriteValue(&s.call.Caller, address, &stat)
	}
	return notify.ErrContinue
}

// publishCheckout publishes the file that git has written in a slot. Git keeps what fstat says in its index, so the
// slot then gets the file that is really at the path. If the write is held, git thus takes the old file for unchanged.
func (s *staging) publishCheckout(staged *stagedFile, slot int) {
	err := s.publish(staged, func(p *Place) {
		if onHost, err := s.judge.areas.rules.ShownAt(p.Path, p.Entry).Open(unix.O_RDONLY); err == nil {
			defer onHost.Close()
			_ = s.call.Install(int(onHost.Fd()), slot, unix.O_CLOEXEC)
		}
	})
	s.report(err) // git would not look at an error from this call
}

// isCheckout is false for git's own files, which git may look at before it has written them.
func (s *staging) isCheckout(staged *stagedFile) bool {
	class := s.judge.classOf(placeNamed(staged.path), unix.S_IFREG).Class
	return !class.GoesByContent() || class == protect.Modules
}

// publish does nothing if the file is as it was when last published. Otherwise it calls after, unless that is nil.
func (s *staging) publish(staged *stagedFile, after func(*Place)) error {
	info, err := fstat(int(staged.file.Fd()))
	if err != nil {
		return err
	}
	return s.writer.at(staged.path, func(p *Place) error {
		s.standIns.hide(p)
		class := s.judge.classOf(p, unix.S_IFREG).Class
		limit := class.MaxSize()
		if class == protect.Free && info.Size > limit {
			return unix.EFBIG
		}
		data, err := io.ReadAll(io.NewSectionReader(staged.file, 0, limit+1)) // Decide refuses the byte too many
		if err != nil {
			return err
		}
		now := regularFile(data, info.Mode)
		if was := staged.published; was != nil && was.Mode&0o777 == now.Mode&0o777 && bytes.Equal(was.Data, data) {
			return nil
		}
		now.modified = info.Modified
		staged.published = &now
		s.judge.witness.writer = staged
		_, err = s.versions.publish(p, now)
		s.judge.witness.writer = nil
		if err != nil {
			s.standIns.remove(p.Path)
		} else if after != nil {
			after(p)
		}
		return err
	})
}

// report tells the user of an error that the command cannot be given.
func (s *staging) report(err error) {
	if violation, isViolation := errors.AsType[*protect.Violation](err); isViolation {
		s.reporter.reportViolation(violation)
	}
}

func (s *staging) forget(staged *stagedFile) {
	s.files = slices.DeleteFunc(s.files, func(other *stagedFile) bool { return other == staged })
	_ = staged.file.Close()
}

// hasWriter goes by the kernel's rule that a read lease is granted only if nobody has the file open for writing.
func (f *stagedFile) hasWriter() bool {
	_, err := unix.FcntlInt(f.file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, _ = unix.FcntlInt(f.file.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	}
	return err != nil
}

// publishFinished publishes each file that nobody can write to any more.
func (s *staging) publishFinished() {
	if len(s.files) > 0 {
		s.publishAndForget(func(staged *stagedFile) bool { return !staged.hasWriter() })
	}
}

// publishAll is for when no process of the command's is left.
func (s *staging) publishAll() { s.publishAndForget(func(*stagedFile) bool { return true }) }

func (s *staging) publishAndForget(isDue func(*stagedFile) bool) {
	for _, staged := range slices.Clone(s.files) {
		if !isDue(staged) {
			continue
		}
		err := s.publish(staged, nil)
		s.report(err)
		if errno, isErrno := errors.AsType[unix.Errno](err); isErrno && !hostfs.IsCutOff(errno) {
			s.reporter.Report(link.DeniedWrite, staged.path, "it could not be written: "+errno.Error())
		}
		s.forget(staged)
	}
}

// flush publishes the files that are open at a place, before the command acts on the place by its name. It reports
// whether there were any.
func (s *staging) flush(name string) (found bool) {
	for _, staged := range s.files {
		if staged.path == name {
			s.report(s.publish(staged, nil))
			found = true
		}
	}
	return found
}

// renamed has the open files at or beneath a path follow its rename.
func (s *staging) renamed(from, to string) {
	for _, staged := range s.files {
		if within(staged.path, []string{from}) {
			staged.path = to + staged.path[len(from):]
		}
	}
}

// altered gives the open files at a path the mode that the command has set by that name.
func (s *staging) altered(name string, mode uint32) {
	for _, staged := range s.files {
		if staged.path == name {
			_ = staged.file.Chmod(os.FileMode(mode & 0o777))
		}
	}
}

// unlinked forgets the open files at a path, whose later writes lead nowhere.
func (s *staging) unlinked(name string) {
	for _, staged := range slices.Clone(s.files) {
		if staged.path == name {
			s.forget(staged)
		}
	}
}

// The timer starts quick, as most files are written at once, and slows down for one that is kept open.
const (
	firstPause   = 200 * time.Microsecond
	longestPause = 100 * time.Millisecond
)

func (s *staging) armTimer() {
	if s.timer != nil {
		s.timer.Reset(s.pause)
		return
	}
	notify.AddProcessor()
	s.timer = time.AfterFunc(s.pause, func() {
		s.betweenCalls(func() {
			s.publishFinished()
			s.pause = min(s.pause+s.pause/4, longestPause)
			if len(s.files) > 0 {
				s.armTimer()
			}
		})
	})
}
