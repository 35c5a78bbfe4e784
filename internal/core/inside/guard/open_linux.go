package guard

import (
	"errors"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard/notify"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

// knownFlags are the flags that open does not ignore. The guard uses openat2, which would fail on any other.
const knownFlags = unix.O_ACCMODE | unix.O_CREAT | unix.O_EXCL | unix.O_NOCTTY | unix.O_TRUNC | unix.O_APPEND |
	unix.O_NONBLOCK | unix.O_SYNC | unix.O_ASYNC | unix.O_DIRECT | unix.O_DIRECTORY | unix.O_NOFOLLOW |
	unix.O_NOATIME | unix.O_CLOEXEC | unix.O_TMPFILE

// OpensForWriting reports whether an open with these flags can change a file that exists.
func OpensForWriting(flags int) bool { return flags&(unix.O_ACCMODE|unix.O_TRUNC) != unix.O_RDONLY }

func (f *files) openat2(a *notify.Args) error {
	// This call's flags are in memory, where another thread could swap in O_TRUNC. Programs fall back on openat.
	if !f.landlockTruncates || f.view != nil {
		return unix.ENOSYS
	}
	how, err := notify.ReadValue[unix.OpenHow](&f.call.Caller, a[2])
	// Only the kernel knows which flags it takes. With no path, it checks just those.
	_, flagsErr := unix.Openat2(cwd, "", &how)
	if err != nil || a[3] < unix.SizeofOpenHow || !errors.Is(flagsErr, unix.ENOENT) {
		return notify.ErrContinue
	}
	return f.open(at(a, 0), int(how.Flags), how.Mode, how.Resolve)
}

// open takes the resolve flags of openat2 as limits.
func (f *files) open(arg pathArg, flags int, modeArg, limits uint64) error {
	if (flags&writeFlags == 0 && f.view == nil) || flags&unix.O_PATH != 0 {
		f.lookups.explain(arg, readsContent)
		return notify.ErrContinue
	}
	name, err := f.call.Caller.ReadString(arg.address)
	if err != nil {
		return err
	}
	flags &= knownFlags
	f.standIns.beforeCreating(name)
	mode := uint32(modeArg) & 0o7777
	if f.view != nil {
		return f.view.Open(arg.dirfd, name, flags, mode)
	}
	if limits == 0 {
		if isServed, err := f.openQuickly(arg.dirfd, name, flags, mode); isServed {
			return err
		}
	}
	how := howForOpen(flags)
	how.limits = limits
	p, err := f.resolver.resolve(arg.dirfd, name, how)
	if err != nil {
		return f.answerUnresolvedOpen(p, err, flags)
	}
	return f.openResolved(p, flags, mode)
}

// escapesLandlock is true for an open that would truncate a file which Landlock does not let the command write. An old
// Landlock allows that if the file is not opened for writing. Such a call must never go back to the kernel.
func (f *files) escapesLandlock(flags int) bool {
	access := flags & unix.O_ACCMODE
	return !f.landlockTruncates && flags&unix.O_TRUNC != 0 && access != unix.O_WRONLY && access != unix.O_RDWR
}

func (f *files) answerUnresolvedOpen(p *Place, err error, flags int) error {
	if f.escapesLandlock(flags) {
		return err
	}
	if flags&unix.O_CREAT != 0 {
		if flags&unix.O_DIRECTORY != 0 || p.hasSlash {
			return notify.ErrContinue // the kernel fails the call, wherever the path leads
		}
		f.reporter.ReportMissingFolder(p, err)
	}
	return answerUnresolved(err)
}

func (f *files) openResolved(p *Place, flags int, mode uint32) error {
	switch {
	case f.escapesLandlock(flags):
		if !f.areas.isWritable(p) || f.areas.isStream(p) {
			return unix.EACCES
		}
		return f.OpenWritable(p, flags, mode)
	case flags&unix.O_ACCMODE == unix.O_WRONLY && f.commands.isOutput(p):
		_, err := f.GiveOpened(p.Entry, flags&^unix.O_CREAT, 0)
		return err
	case f.areas.isGuardWritten(p) && !f.areas.isStream(p):
		return f.OpenWritable(p, flags, mode)
	case p.Info.Kind() == unix.S_IFREG && OpensForWriting(flags):
		f.reporter.ReportReadOnly(link.ReadOnlyFile, p)
	case !p.Exists() && flags&unix.O_CREAT != 0:
		f.reporter.ReportReadOnly(link.ReadOnly, p)
	}
	return notify.ErrContinue
}

func (f *files) OpenWritable(p *Place, flags int, mode uint32) error {
	if f.areas.isSealed(p.Path) {
		return unix.EACCES
	}
	if f.areas.isInGuarded(p) {
		mode &^= privilegeBits
	}
	act := func() error {
		_, err := f.GiveOpened(p.Entry, flags, mode)
		return err
	}
	creates := flags&unix.O_CREAT != 0
	if f.staging.flush(p.Path) {
		f.refresh(p)
	}
	exists := f.versions.exists(p)
	switch kind := p.Info.Kind(); {
	case flags&unix.O_DIRECTORY != 0:
		// O_TMPFILE makes a file with no name, which is judged when it gets one.
		f.useCallersUmask()
		return act()
	case p.hasSlash && creates:
		return unix.EISDIR
	case !exists && !creates && (!OpensForWriting(flags) || f.versions.heldAt(p) == nil):
		return unix.ENOENT
	case exists && creates && flags&unix.O_EXCL != 0:
		return unix.EEXIST
	case kind == unix.S_IFIFO:
		return f.openFIFO(p, flags)
	case exists && (kind != unix.S_IFREG || !OpensForWriting(flags)):
		return act()
	}
	if f.judge.needsContent(p, unix.S_IFREG) {
		return f.stage(p, flags, mode)
	}
	if !p.Exists() {
		return f.create(p, unix.S_IFREG, act)
	}
	if err := f.judge.checkModify(p); err != nil {
		return err
	}
	if err := f.writer.perform(p, Write, act); err != nil {
		return err
	}
	f.changes.noteOpened(p, flags)
	return nil
}

// stage serves the opening of a protected file for writing.
func (f *files) stage(p *Place, flags int, mode uint32) error {
	if p.Name != "" {
		return f.staging.stage(p, flags, mode)
	}
	// The caller has named it by a descriptor.
	return f.writer.at(p.Path, func(named *Place) error { return f.staging.stage(named, flags, mode) })
}

func (f *files) GiveOpened(file hostfs.Entry, flags int, mode uint32) (int, error) {
	fd, err := f.call.Keep(f.resolver.openEntry(file, flags, mode))
	if err != nil {
		return -1, err
	}
	return fd, f.call.Give(fd, flags)
}

// openQuickly serves the most common opens in fewer system calls. It returns false to have the call served in full.
func (f *files) openQuickly(dirfd int, name string, flags int, mode uint32) (isServed bool, err error) {
	name = f.resolver.directPath(dirfd, name)
	switch {
	case name == "" || f.areas.isShut(name):
		return false, nil
	case within(name, f.areas.guardWritten):
		return f.createQuickly(name, flags, mode)
	case !f.landlockTruncates || (name != "/dev/null" && !f.areas.isScratch(name)):
		return false, nil
	}
	// The kernel serves the sandbox's own places, if no link leads out of them.
	noLinks := &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	_, err = f.call.Keep(unix.Openat2(cwd, name, noLinks))
	isOwn := err == nil || (errors.Is(err, unix.ENOENT) && hostfs.Lstat(path.Dir(name)).Mode != 0)
	return isOwn, notify.ErrContinue
}

// createQuickly makes a new, unprotected file in a folder that the rules have seen, in one step. Most writes are that.
func (f *files) createQuickly(name string, flags int, mode uint32) (isServed bool, err error) {
	if flags&(unix.O_CREAT|unix.O_DIRECTORY) != unix.O_CREAT || len(f.areas.mapped) > 0 {
		return false, nil
	}
	if err := f.lock.acquire(); err != nil {
		return true, err
	}
	if !f.areas.rules.Knows(path.Dir(name)) || protect.IsMarker(path.Base(name)) || f.areas.rules.NotesContent(name) {
		return false, nil
	}
	decision := f.judge.decidePath(protect.Write{Act: protect.Create, Path: name, Kind: unix.S_IFREG})
	if decision.Outcome != protect.Allow {
		return false, nil
	}
	p := &Place{Entry: hostfs.Entry{Name: name}, Path: name}
	if f.writer.savesAny() {
		if info, err := hostfs.Own(name).Stat(); err != nil || info.Mode != 0 {
			return false, nil //nolint:nilerr // serving it in full finds the right error
		}
		if err := f.writer.save(p, Write); err != nil {
			return true, err
		}
	}
	f.useCallersUmask()
	// O_EXCL and RESOLVE_NO_SYMLINKS make sure of what was assumed: that the file is new, and name its real path.
	fd, err := f.call.Keep(unix.Openat2(cwd, name, &unix.OpenHow{
		Flags: uint64(flags | unix.O_EXCL | unix.O_CLOEXEC), Mode: uint64(mode &^ privilegeBits),
		Resolve: unix.RESOLVE_NO_SYMLINKS,
	}))
	if err != nil {
		return false, nil //nolint:nilerr // serving it in full finds the right error
	}
	f.changes.noteChanged(p, unix.S_IFREG)
	f.resolver.newest = name
	return true, f.call.Give(fd, flags)
}

// openFIFO opens a FIFO for writing, and waits for a reader without holding up other calls.
func (f *files) openFIFO(p *Place, flags int) error {
	object, err := f.resolver.openObject(p)
	if err != nil {
		return err
	}
	if err := f.judge.checkModify(p); err != nil {
		return err
	}
	var system unix.Statfs_t
	switch {
	case flags&unix.O_ACCMODE == unix.O_RDONLY:
		return notify.ErrContinue
	case unix.Fstatfs(object, &system) != nil || system.Flags&unix.ST_RDONLY != 0:
		f.reporter.Report(link.ReadOnlyFile, p.Path, "")
		return unix.EACCES
	case f.call.IsBackgroundFull():
		return unix.ENFILE
	}
	number, err := giveFIFO(f.resolver, f.call.Pending(), p.Entry, flags)
	if !errors.Is(err, unix.ENXIO) || flags&unix.O_NONBLOCK != 0 {
		f.call.SetResult(number)
		return err
	}
	return f.call.InBackground(func(call notify.Pending) (int, error) {
		return awaitReader(f.resolver, call, hostfs.Entry{Dir: object}, flags)
	}, object)
}

// giveFIFO returns ENXIO if the FIFO has no reader yet.
func giveFIFO(r *resolver, call notify.Pending, fifo hostfs.Entry, flags int) (int, error) {
	fd, err := r.openEntry(fifo, flags&^unix.O_CREAT|unix.O_NONBLOCK, 0)
	if err != nil {
		return 0, err
	}
	defer unix.Close(fd)
	_ = unix.SetNonblock(fd, flags&unix.O_NONBLOCK != 0)
	return call.AddFD(fd, flags)
}

// awaitReader polls. A thread that waited in the kernel would count against the command's limit on processes.
func awaitReader(r *resolver, call notify.Pending, fifo hostfs.Entry, flags int) (int, error) {
	for pause := 50 * time.Microsecond; ; pause = min(2*pause, 5*time.Millisecond) {
		number, err := giveFIFO(r, call, fifo, flags)
		if !errors.Is(err, unix.ENXIO) || !call.IsWaiting() {
			return number, err
		}
		if call.IsSignalled() {
			return 0, notify.ErrRestart
		}
		time.Sleep(pause)
	}
}
