package guard

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard/notify"
	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/link/records"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

// attributes serves the calls that change a file's mode, owner, size, times or extended attributes. Landlock does not
// cover all of those, so none of them ever goes back to the kernel.
type attributes struct {
	view     View
	call     *notify.Call
	areas    *areas
	reporter *reporter
	changes  *changeLog
	writer   *writer
	judge    *judge
	versions *versions
	staging  *staging
	resolver *resolver

	supervisor *records.Client
}

// fileArg is a file as a call names it: by a path, or by the descriptor alone.
type fileArg struct {
	pathArg
	flags uint64
	isFD  bool
}

func byFD(fd int) fileArg { return fileArg{pathArg: pathArg{dirfd: fd}, isFD: true} }

func byPath(address uint64) fileArg { return fileArg{pathArg: inCwd(address)} }

// byLink does not follow a final link.
func byLink(address uint64) fileArg {
	return fileArg{pathArg: inCwd(address), flags: unix.AT_SYMLINK_NOFOLLOW}
}

// byPathAt takes the folder and the path from the first two arguments.
func byPathAt(a *notify.Args, flags uint64) fileArg {
	return fileArg{pathArg: at(a, 0), flags: uint64(uint32(flags))}
}

// byPathOrFD is byPathAt for the calls that take a null path to mean the descriptor.
func byPathOrFD(a *notify.Args, flags uint64) fileArg {
	file := byPathAt(a, flags)
	file.isFD = file.address == 0 && file.dirfd != cwd
	return file
}

// alteration is one change to a file that exists.
type alteration struct {
	change Change
	check  func(*Place) error
	// onOpenFile acts on a copy of the caller's own descriptor, and onObject on an O_PATH descriptor.
	onOpenFile, onObject func(fd int) error
	// onCopy, if it is set, makes the change to the content of a protected file, which is then published anew.
	onCopy func(*content)
}

// alter finds a file, judges the alteration, saves the file, and acts on the very file that was judged.
func (t *attributes) alter(file fileArg, how alteration) error {
	if file.flags&^(unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) != 0 || (file.isFD && file.flags != 0) {
		return unix.EINVAL
	}
	hasOpenFile := file.isFD && t.call.Caller.Access == notify.ByCopy
	var p *Place
	var err error
	if file.isFD {
		var fd int
		if fd, err = t.call.File(file.dirfd); err != nil {
			return err
		}
		if hasOpenFile && t.resolver.isNewest(fd) {
			return how.onOpenFile(fd) // the file has just been judged and saved
		}
		p, err = t.resolver.resolveDescriptor(fd)
	} else {
		p, err = t.resolver.resolveArg(file.pathArg, howForAtFlags(file.flags))
	}
	if err != nil {
		return err
	}
	if t.staging.find(p.Info) != nil {
		return how.onObject(p.Dir) // it is judged when it is published
	}
	if isServed, err := t.alterProtected(p, how); isServed {
		return err
	}
	if err := how.check(p); err != nil {
		return err
	}
	if err := t.checkOwnership(p); err != nil {
		return err
	}
	act := how.onObject
	if hasOpenFile {
		act = how.onOpenFile
	}
	err = t.perform(p, how.change, act)
	if errors.Is(err, unix.EROFS) && isHostPath(p.Path) {
		t.reporter.Report(link.ReadOnlyFile, p.Path, "")
	}
	return err
}

// alterProtected serves an alteration of a file that is held or absent, and one that can pass only as a new version.
func (t *attributes) alterProtected(p *Place, how alteration) (isServed bool, err error) {
	if p.Name != "" && t.staging.flush(p.Path) {
		p.Info, _ = p.Stat()
		t.versions.standIns.hide(p)
	}
	isHeld := t.versions.heldAt(p) != nil
	isDisguised := t.areas.isGuarded(p) && t.versions.exists(p) && t.areas.rules.IsDisguised(p.Path)
	switch {
	case isDisguised && how.change != Write:
		return true, nil // the real file keeps its mode, owner, times and attributes
	case isDisguised: // it is truncated
	case !isHeld && !t.versions.exists(p):
		return true, unix.ENOENT
	case isHeld && how.onCopy == nil:
		return true, nil // a held file has no times, owner or attributes
	case !isHeld && (how.onCopy == nil || p.Info.Kind() != unix.S_IFREG):
		return false, nil
	case !isHeld && (!t.judge.classOf(p, unix.S_IFREG).Class.MayBeHeld() || how.check(p) == nil):
		return false, nil
	}
	return true, t.writer.at(p.Path, func(named *Place) error {
		t.versions.standIns.hide(named)
		altered, err := t.versions.seen(named)
		if err == nil && !altered.IsLink() {
			how.onCopy(&altered)
			t.staging.altered(named.Path, altered.Mode)
			_, err = t.versions.publish(named, altered)
		}
		return err
	})
}

// checkOwnership refuses the host's files that no read-only mount protects.
func (t *attributes) checkOwnership(p *Place) error {
	switch kind := p.Info.Kind(); {
	case kind == unix.S_IFREG && t.areas.isStream(p) && !t.areas.isGuarded(p):
		return unix.EPERM // the command was given only its content
	case p.isDisplaced:
		return unix.EPERM
	case (kind == unix.S_IFCHR || kind == unix.S_IFBLK) && !paths.Within(p.Path, "/dev/pts"):
		return unix.EROFS // the host's own device, on a mount that not every backend can make read-only
	case t.view != nil && !t.areas.isGuardWritten(p) && !t.view.IsPrivate(p):
		t.reporter.ReportReadOnly(link.ReadOnlyFile, placeNamed(p.Path))
		return unix.EROFS
	}
	return nil
}

func (t *attributes) perform(p *Place, change Change, act func(fd int) error) error {
	if err := t.writer.save(p, change); err != nil {
		return err
	}
	fd, err := t.resolver.openObject(p)
	if err != nil {
		return err
	}
	if err := act(fd); err != nil {
		return err
	}
	t.changes.noteChanged(p, p.Info.Kind())
	return nil
}

func (t *attributes) chmod(file fileArg, modeArg uint64) error {
	// The shortcut for a file that has just been made skips the check, which gives a folder its bits back.
	mode := uint32(modeArg) & 0o7777 &^ privilegeBits
	return t.alter(file, alteration{
		change: Adjust,
		check: func(p *Place) error {
			if p.Info.Kind() == unix.S_IFLNK {
				return unix.EOPNOTSUPP
			}
			if p.IsDir() || t.areas.isScratch(p.Path) && !t.areas.isInGuarded(p) {
				mode = uint32(modeArg) & 0o7777
			}
			return t.judge.check(p, protect.Write{Act: protect.Chmod, Mode: mode})
		},
		onCopy:     func(c *content) { c.Mode = unix.S_IFREG | mode&0o777 },
		onOpenFile: func(fd int) error { return unix.Fchmod(fd, mode) },
		onObject:   func(fd int) error { return unix.Chmod(DescriptorPath(fd), mode) },
	})
}

func (t *attributes) truncate(file fileArg, size int64) error {
	if size < 0 {
		return unix.EINVAL
	}
	return t.alter(file, alteration{
		change: Write,
		check: func(p *Place) error {
			// A descriptor from the host is on a writable mount, whatever it was opened for.
			isByDescriptor := p.Name == "" && p.Info.Kind() == unix.S_IFREG && p.Info.Links > 0
			if t.areas.isStream(p) || (isByDescriptor && !t.areas.isWritable(p)) {
				return unix.EACCES
			}
			return t.judge.checkModify(p)
		},
		onObject: func(fd int) error { return unix.Truncate(DescriptorPath(fd), size) },
		onCopy: func(c *content) {
			resized := make([]byte, min(size, held.MaxFile+1)) // Decide refuses the byte too many
			copy(resized, c.Data)
			c.Data, c.modified = resized, 0
		},
	})
}

// setTimesFrom reads two times in the form that a call has them in. A null address means now.
func setTimesFrom[T any](t *attributes, file fileArg, address uint64, convert func(T) unix.Timespec) error {
	if address == 0 {
		return t.setTimes(file, nil)
	}
	given, err := notify.ReadValue[[2]T](&t.call.Caller, address)
	if err != nil {
		return err
	}
	times := [2]unix.Timespec{convert(given[0]), convert(given[1])}
	if times[0].Nsec == unix.UTIME_OMIT && times[1].Nsec == unix.UTIME_OMIT {
		return nil
	}
	return t.setTimes(file, &times)
}

func (t *attributes) setTimes(file fileArg, times *[2]unix.Timespec) error {
	return t.alter(file, alteration{
		change:     Touch,
		check:      func(p *Place) error { return t.judge.check(p, protect.Write{Act: protect.SetTimes}) },
		onOpenFile: func(fd int) error { return utimensat(fd, nil, times, 0) },
		onObject:   func(fd int) error { return utimensat(fd, new(byte), times, unix.AT_EMPTY_PATH) },
	})
}

// utimensat can pass a null path, which package unix cannot.
func utimensat(fd int, name *byte, times *[2]unix.Timespec, flags uintptr) error {
	_, _, errno := unix.Syscall6(unix.SYS_UTIMENSAT,
		uintptr(fd), uintptr(unsafe.Pointer(name)), uintptr(unsafe.Pointer(times)), flags, 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}

func (t *attributes) readXattrName(address uint64) (string, error) {
	name, err := t.call.Caller.ReadString(address)
	if errors.Is(err, unix.ENAMETOOLONG) {
		err = unix.ERANGE
	}
	return name, err
}

func (t *attributes) setXattr(file fileArg, a *notify.Args) error {
	const maxValue = 64 << 10
	name, err := t.readXattrName(a[1])
	if err != nil {
		return err
	}
	if a[3] > maxValue {
		return unix.E2BIG
	}
	value := make([]byte, a[3])
	if err := t.call.Caller.Read(a[2], value); err != nil {
		return err
	}
	write := protect.Write{Act: protect.Modify}
	if mode, isPlain := modeOfACL(name, value); isPlain {
		write = protect.Write{Act: protect.Chmod, Mode: mode} // cp -p sets a mode in this way
	} else if locksOwnerOut(name, value) {
		write.Act = protect.LockOut
	}
	flags := a.Int(4)
	return t.alter(file, alteration{
		change:     Adjust,
		check:      func(p *Place) error { return t.judge.check(p, write) },
		onOpenFile: func(fd int) error { return unix.Fsetxattr(fd, name, value, flags) },
		onObject:   func(fd int) error { return unix.Setxattr(DescriptorPath(fd), name, value, flags) },
	})
}

const accessACL, defaultACL = "system.posix_acl_access", "system.posix_acl_default"

// modeOfACL reads an ACL that says no more than a mode does. After a header of four bytes, it has eight for each of the
// owner, the group and the others: a tag, the permissions, and an ID. The kernel takes no other list of three.
func modeOfACL(name string, value []byte) (mode uint32, isPlain bool) {
	if name != accessACL || len(value) != 4+3*8 {
		return 0, false
	}
	for at := 6; at < len(value); at += 8 {
		mode = mode<<3 | uint32(value[at]&7)
	}
	return mode, true
}

// locksOwnerOut is true for an ACL that keeps the owner from reading or searching. An ACL's first entry is the
// owner's, and sets the file's mode.
func locksOwnerOut(name string, value []byte) bool {
	const ownerAt, readAndSearch = 6, 5
	return name == accessACL && len(value) > ownerAt && value[ownerAt]&readAndSearch != readAndSearch
}

func (t *attributes) removeXattr(file fileArg, address uint64) error {
	name, err := t.readXattrName(address)
	if err != nil {
		return err
	}
	write := protect.Write{Act: protect.Modify}
	if name == defaultACL {
		write.Act = protect.SetTimes // as harmless; cp -p does it to each folder
	}
	return t.alter(file, alteration{
		change:     Adjust,
		check:      func(p *Place) error { return t.judge.check(p, write) },
		onOpenFile: func(fd int) error { return unix.Fremovexattr(fd, name) },
		onObject:   func(fd int) error { return unix.Removexattr(DescriptorPath(fd), name) },
	})
}
