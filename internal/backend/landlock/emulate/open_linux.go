package emulate

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard"
	"github.com/cordon/cordon/internal/core/inside/guard/notify"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

func (v *view) Open(dirfd int, name string, flags int, mode uint32) error {
	p, err := v.files.ResolveForOpen(dirfd, name, flags)
	if !guard.OpensForWriting(flags) && !creates(p, flags) {
		if source := v.substituteFor(p); source != "" {
			return v.givePath(source, flags)
		}
	}
	if err != nil {
		if creates(p, flags) {
			v.reporter.ReportMissingFolder(p, err)
		}
		return err
	}
	if !v.IsWritable(p.Path) {
		if stream := v.streams.find(p, flags); stream >= 0 {
			return v.call.Give(stream, flags)
		}
	} else if guard.OpensForWriting(flags) || creates(p, flags) {
		return neverContinue(v.files.OpenWritable(p, flags, mode))
	}
	return v.openUnjudged(p, flags)
}

// creates reports whether an open would make a file, or must fail because it cannot.
func creates(p *guard.Place, flags int) bool {
	return flags&unix.O_CREAT != 0 && (!p.Exists() || flags&unix.O_EXCL != 0)
}

// neverContinue refuses a call that the guard would leave to the kernel if there were mounts.
func neverContinue(err error) error {
	if errors.Is(err, notify.ErrContinue) {
		return unix.EACCES
	}
	return err
}

// substituteFor returns the file that a mount would show in place of the host's, such as a mask, or "".
func (v *view) substituteFor(p *guard.Place) string {
	m := v.mountAt(p.Path)
	if !substitutesFile(m) || m.Path != strings.TrimSuffix(p.Path, deleted) {
		return v.virtualFiles[p.Path]
	}
	if v.explains && v.files.IsHidden(m.Path) {
		v.reporter.Report(link.Unreadable, m.Path, "")
	}
	return m.Source
}

func substitutesFile(m link.Mount) bool {
	return m.Op == link.Bind && m.Source != m.Path && m.Flags&link.IsFile != 0
}

// openUnjudged serves an open that changes no file of the host's, and refuses any other.
func (v *view) openUnjudged(p *guard.Place, flags int) error {
	writes, isNew := guard.OpensForWriting(flags), creates(p, flags)
	switch m := v.mountAt(p.Path); {
	case !p.Exists() && !isNew:
		return unix.ENOENT
	case p.Exists() && isNew:
		return unix.EEXIST
	case isNameless(p), showsHost(m) && !isNew && (!writes || m.Flags&link.Device != 0):
		return v.openExisting(p, flags)
	case !isNew && (m.Op == link.Proc || paths.Within(p.Path, "/dev")):
		return v.openSpecial(p, flags)
	case writes || isNew:
		return v.refuseWrite(p)
	case p.IsDir() && (v.ancestors[p.Path] || m.Path == p.Path):
		return v.givePath(v.emptyFolder, flags)
	}
	if v.explains {
		v.reporter.Report(link.Unreadable, p.Path, "")
	}
	return unix.EACCES
}

// refuseWrite names a protected file as such, and any other as read-only.
func (v *view) refuseWrite(p *guard.Place) error {
	if err := v.files.CheckModify(p); err != nil {
		return err
	}
	if p.Exists() {
		v.reporter.ReportReadOnly(link.ReadOnlyFile, p)
	} else {
		v.reporter.ReportReadOnly(link.ReadOnly, p)
	}
	return unix.EACCES
}

// give opens a file as the call's result, and never makes one.
func (v *view) give(file hostfs.Entry, flags int) error {
	_, err := v.files.GiveOpened(file, flags&^unix.O_CREAT, 0)
	return err
}

func (v *view) givePath(name string, flags int) error {
	return v.give(hostfs.Entry{Dir: unix.AT_FDCWD, Name: name}, flags)
}

func (v *view) openExisting(p *guard.Place, flags int) error {
	switch {
	case p.Path == "/dev/tty":
		terminal, isOwn := v.terminals.controlling(v.call.Caller.TID())
		if !isOwn {
			return unix.ENXIO
		}
		return v.give(hostfs.Entry{Dir: terminal}, flags)
	case p.Info.Kind() == unix.S_IFIFO && !isNameless(p) && flags&unix.O_NONBLOCK == 0:
		return v.openFIFO(p, flags&^unix.O_CREAT)
	}
	return v.give(p.Entry, flags)
}

// openSpecial serves /proc and /dev, where the sandbox's own processes and terminals lie among the host's.
func (v *view) openSpecial(p *guard.Place, flags int) error {
	// This comes before the checks: once the file is held, a number that is used again cannot lead to another.
	object, err := v.files.OpenObject(p)
	if err != nil {
		return err
	}
	writes := guard.OpensForWriting(flags)
	switch {
	case p.Path == "/dev/ptmx" || p.Path == "/dev/pts/ptmx":
		master, err := v.files.GiveOpened(p.Entry, flags&^unix.O_CREAT, 0)
		if err == nil {
			v.terminals.add(master)
		}
		return err
	case p.IsDir() && !writes && paths.Within(p.Path, "/dev"):
		return v.givePath(v.emptyFolder, flags)
	case v.terminals.has(p.Path), v.mayOpenInProc(p.Path, flags):
		return v.give(hostfs.Entry{Dir: object}, flags)
	}
	return unix.EACCES
}

// mayOpenInProc allows all files of the sandbox's own processes, and reading what is about no process.
func (v *view) mayOpenInProc(name string, flags int) bool {
	first, _, _ := strings.Cut(strings.TrimPrefix(name, "/proc/"), "/")
	if pid, err := strconv.Atoi(first); err == nil {
		return isOwnProcess(pid)
	}
	isSecret := first == "sysvipc" || slices.Contains(v.procSecrets, name)
	return !guard.OpensForWriting(flags) && paths.Within(name, "/proc") && !isSecret
}

// openFIFO opens a FIFO for reading, in the background.
func (v *view) openFIFO(p *guard.Place, flags int) error {
	object, err := v.files.OpenObject(p)
	if err != nil {
		return err
	}
	if v.call.IsBackgroundFull() {
		return unix.ENFILE
	}
	return v.call.InBackground(func(call notify.Pending) (int, error) {
		return awaitWriter(call, guard.DescriptorPath(object), flags)
	}, object)
}

// awaitWriter cannot poll: only a thread that waits in the kernel can tell when a writer has come.
func awaitWriter(call notify.Pending, fifo string, flags int) (int, error) {
	opened := make(chan int)
	go func() {
		for {
			fd, err := unix.Open(fifo, flags&^unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
			if !errors.Is(err, unix.EINTR) {
				opened <- fd
				return
			}
		}
	}()
	for isAbandoned := false; ; {
		select {
		case fd := <-opened:
			defer unix.Close(fd)
			if isAbandoned {
				return 0, notify.ErrRestart
			}
			if fd < 0 {
				return 0, unix.EACCES
			}
			return call.AddFD(fd, flags)
		case <-time.After(10 * time.Millisecond):
		}
		isAbandoned = isAbandoned || !call.IsWaiting() || call.IsSignalled()
		if isAbandoned {
			// This ends the other goroutine's wait.
			writer, _ := unix.Open(fifo, unix.O_WRONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
			_ = unix.Close(writer)
		}
	}
}
