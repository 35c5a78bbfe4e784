package guard

import (
	"cmp"
	"errors"
	"path"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/protect"
	"github.com/cordon/cordon/internal/feature/undo"
)

// Landlock does not cover these calls, so none of them ever goes back to the kernel.

// subject names the file of a call: by a path, or by the descriptor alone.
type subject struct {
	fd             int
	address, flags uint64
	isFD           bool
}

func onFD(fd int) subject { return subject{fd: fd, isFD: true} }

func onPath(dirfd int, address, flags uint64) subject {
	return subject{fd: dirfd, address: address, flags: uint64(uint32(flags))}
}

func onLink(address uint64) subject { return onPath(cwd, address, unix.AT_SYMLINK_NOFOLLOW) }

func onPathOrFD(dirfd int, address, flags uint64) subject {
	s := onPath(dirfd, address, flags)
	s.isFD = address == 0 && dirfd != cwd
	return s
}

// find takes a descriptor that is init's copy already.
func (g *Guard) find(s subject) (p *place, err error) {
	if !s.isFD {
		if p, err = g.resolveAt(s.fd, s.address, lookupFor(s.flags)); err == nil && !p.exists() {
			err = unix.ENOENT
		}
		return p, err
	}
	if err := g.lock(); err != nil {
		return nil, err
	}
	p, err = g.byDescriptor(s.fd)
	g.unmap(p)
	return p, err
}

// alter finds a file, judges it by check, and acts on it: by the caller's own
// descriptor if the call named that, else by a name that leads to the file itself.
func (g *Guard) alter(s subject, how undo.Act, check func(*place) error, byFD func(fd int) error, byName func(fd int, name string) error) error {
	if s.flags&^(unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) != 0 || (s.isFD && s.flags != 0) {
		return unix.EINVAL
	}
	if s.isFD {
		var err error
		if s.fd, err = g.file(s.fd); err != nil {
			return err
		} else if g.view == nil && g.isNewest(s.fd) {
			return byFD(s.fd)
		}
	}
	p, err := g.find(s)
	if err == nil {
		err = check(p)
	}
	if err != nil {
		return err
	}
	if g.isStream(p) && p.info.Kind() == unix.S_IFREG && !g.isGuarded(p) {
		return unix.EPERM // the command was given its content only
	}
	if kind := p.info.Kind(); (kind == unix.S_IFCHR || kind == unix.S_IFBLK) && !paths.Within(p.path, "/dev/pts") {
		return unix.EROFS // the host's own device, on a mount that not every backend can make read-only
	}
	if g.view != nil && !g.isServed(p) && !isNameless(p) && !g.view.isOwnTerminal(p.path) {
		_ = g.leaveAs(link.ReadOnlyFile, &place{Entry: hostfs.Entry{Name: path.Base(p.path)}, path: p.path})
		return unix.EROFS
	}
	err = g.save(p, how)
	if err == nil && s.isFD && g.view == nil {
		err = byFD(p.Dir)
	} else if err == nil {
		var fd int
		var name string
		if fd, name, err = g.object(p); err == nil {
			err = byName(fd, name)
		}
	}
	if err == nil {
		g.changed(p, p.isDir())
	} else if errors.Is(err, unix.EROFS) && isHosts(p.path) {
		g.report(link.ReadOnlyFile, p.path, "")
	}
	return err
}

func (g *Guard) chmod(s subject, argument uint64) error {
	mode := uint32(argument) & 0o7777
	check := func(p *place) error {
		const ownerRuns = 0o100
		switch verdict := g.judge(p, kindAtRest(p.info.Kind())); {
		case p.info.Kind() == unix.S_IFLNK:
			return unix.EOPNOTSUPP
		case verdict.Class == protect.Config && (mode^p.info.Mode)&0o7777&^ownerRuns == 0:
			return nil // git init flips that bit, to see whether modes are kept
		case mode&0o500 != 0o500:
			return g.checkLockOut(p)
		}
		return g.checkChange(p)
	}
	return g.alter(s, undo.Adjust, check, func(fd int) error { return unix.Fchmod(fd, mode) }, func(_ int, name string) error { return unix.Chmod(name, mode) })
}

// checkLockOut is checkChange for a change that may take away the owner's access.
func (g *Guard) checkLockOut(p *place) error {
	if p.isDir() && g.isGuarded(p) && g.rules.MustStayOpen(p.path) {
		return violation(p.path, protect.Verdict{Class: protect.Fixed, Reason: "the next run must be able to see what it protects there"})
	}
	return g.checkChange(p)
}

func (g *Guard) chown(s subject, user, group int) error {
	return g.alter(s, undo.Adjust, g.checkChange,
		func(fd int) error { return unix.Fchown(fd, user, group) },
		func(fd int, _ string) error { return unix.Fchownat(fd, "", user, group, unix.AT_EMPTY_PATH) })
}

func (g *Guard) truncate(address uint64, size int64) error {
	if size < 0 {
		return unix.EINVAL
	}
	check := func(p *place) error {
		// A descriptor from the host is on a writable mount, whatever it was opened for.
		if g.isStream(p) || (p.Name == "" && p.info.Kind() == unix.S_IFREG && p.info.Links > 0 && !g.isWritable(p)) {
			return unix.EACCES
		}
		return g.checkChange(p)
	}
	return g.alter(onPath(cwd, address, 0), undo.Write, check, nil, func(_ int, name string) error { return unix.Truncate(name, size) })
}

// setTimesFrom reads two times in one of the calls' forms. None means now.
func setTimesFrom[T any](g *Guard, s subject, address uint64, convert func(T) unix.Timespec) error {
	var times *[2]unix.Timespec
	if address != 0 {
		given, err := readValue[[2]T](g, address)
		if err != nil {
			return err
		}
		if times = (&[2]unix.Timespec{convert(given[0]), convert(given[1])}); times[0].Nsec == unix.UTIME_OMIT && times[1].Nsec == unix.UTIME_OMIT {
			return nil
		}
	}
	set := func(fd int, name *byte, flags uintptr) error {
		if _, _, errno := unix.Syscall6(unix.SYS_UTIMENSAT, uintptr(fd), uintptr(unsafe.Pointer(name)), uintptr(unsafe.Pointer(times)), flags, 0, 0); errno != 0 {
			return errno
		}
		return nil
	}
	check := func(p *place) error {
		if g.judge(p, kindAtRest(p.info.Kind())).Class == protect.Index {
			return nil // git marks a shared index as in use
		}
		return g.checkChange(p)
	}
	return g.alter(s, undo.Touch, check,
		func(fd int) error { return set(fd, nil, 0) },
		func(fd int, _ string) error { return set(fd, new(byte), unix.AT_EMPTY_PATH) })
}

func (g *Guard) attributeName(address uint64) (string, error) {
	name, err := g.text(address)
	if errors.Is(err, unix.ENAMETOOLONG) {
		err = unix.ERANGE
	}
	return name, err
}

func (g *Guard) setAttribute(s subject, a *arguments) error {
	const maxValue = 64 << 10
	attribute, err := g.attributeName(a[1])
	if err != nil || a[3] > maxValue {
		return cmp.Or[error](err, unix.E2BIG)
	}
	value, flags := make([]byte, a[3]), a.fd(4)
	if err := g.read(a[2], value); err != nil {
		return err
	}
	check := g.checkChange
	// An ACL's first entry is the owner's, and sets the mode.
	const ownerAt, readAndSearch = 6, 5
	if attribute == "system.posix_acl_access" && len(value) > ownerAt && value[ownerAt]&readAndSearch != readAndSearch {
		check = g.checkLockOut
	}
	return g.alter(s, undo.Adjust, check,
		func(fd int) error { return unix.Fsetxattr(fd, attribute, value, flags) },
		func(_ int, name string) error { return unix.Setxattr(name, attribute, value, flags) })
}

func (g *Guard) removeAttribute(s subject, address uint64) error {
	attribute, err := g.attributeName(address)
	if err != nil {
		return err
	}
	return g.alter(s, undo.Adjust, g.checkChange,
		func(fd int) error { return unix.Fremovexattr(fd, attribute) },
		func(_ int, name string) error { return unix.Removexattr(name, attribute) })
}
