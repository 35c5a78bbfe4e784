package guard

import (
	"errors"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard/notify"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// resolver follows a path as the caller would, and returns the Place. It takes the workspace's lock first, so the
// place stays what it is until the call is answered.
type resolver struct {
	view     View
	call     *notify.Call
	lock     *workspaceLock
	areas    *areas
	standIns *standIns

	ownFDs int    // /proc/self/fd
	buffer []byte // for readlink
	// newest is the free file that files.createQuickly made last, until another path is resolved.
	newest string
}

func (r *resolver) open() {
	r.ownFDs, _ = unix.Open("/proc/self/fd", folderFlags, 0)
	r.buffer = make([]byte, unix.PathMax)
}

const folderFlags = unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC

// resolveHow says how to resolve a path.
type resolveHow struct {
	// follow goes through a final link.
	follow bool
	// isEntry never does, not even before a final slash. It is for a name that is to be made or removed.
	isEntry bool
	// emptyIsFD is AT_EMPTY_PATH.
	emptyIsFD bool
	// limits are the resolve flags of openat2.
	limits uint64
}

var (
	asEntry     = resolveHow{isEntry: true}
	followLinks = resolveHow{follow: true}
)

// howForAtFlags takes the flags of an *at call.
func howForAtFlags(flags uint64) resolveHow {
	return resolveHow{follow: flags&unix.AT_SYMLINK_NOFOLLOW == 0, emptyIsFD: flags&unix.AT_EMPTY_PATH != 0}
}

// howForOpen takes the flags of open.
func howForOpen(flags int) resolveHow {
	const exclusive = unix.O_CREAT | unix.O_EXCL
	return resolveHow{follow: flags&unix.O_NOFOLLOW == 0 && flags&exclusive != exclusive}
}

func (r *resolver) resolveArg(arg pathArg, how resolveHow) (*Place, error) {
	name, err := r.call.Caller.ReadString(arg.address)
	if err != nil {
		return new(Place), err
	}
	return r.resolve(arg.dirfd, name, how)
}

// resolve returns a Place even with an error. A file that is absent is no error, if its folder is there.
func (r *resolver) resolve(dirfd int, name string, how resolveHow) (p *Place, err error) {
	r.newest = ""
	if r.view != nil {
		name = r.view.Redirect(name)
	}
	p = r.resolveDirect(dirfd, name, how)
	if p == nil {
		if err := r.lock.acquire(); err != nil {
			return new(Place), err
		}
		w := walk{resolver: r, how: how}
		p = &w.place
		err = w.run(dirfd, name)
	}
	r.areas.unmap(p)
	r.standIns.hide(p)
	p.isDisplaced = err == nil && r.isDisplaced(p)
	return p, err
}

// directPath returns the absolute path that name means if no link is on the way, or "" if it takes a walk to tell.
func (r *resolver) directPath(dirfd int, name string) string {
	last := name[strings.LastIndexByte(name, '/')+1:]
	if last == "" || last == "." || strings.Contains(name, "..") {
		return ""
	}
	if name[0] != '/' {
		base := r.call.Caller.DirPath(dirfd)
		if !path.IsAbs(base) || strings.HasSuffix(base, " (deleted)") {
			return ""
		}
		name = base + "/" + name
	}
	return path.Clean(name)
}

// resolveDirect takes the usual case in few system calls, and returns nil for all others.
func (r *resolver) resolveDirect(dirfd int, name string, how resolveHow) *Place {
	p := &Place{Path: r.directPath(dirfd, name), isDirect: true}
	if p.Path == "" || how.limits != 0 {
		return nil
	}
	if r.areas.isGuardWritten(p) && r.lock.acquire() != nil {
		return nil
	}
	dir, base := path.Split(p.Path)
	noLinks := &unix.OpenHow{Flags: folderFlags, Resolve: unix.RESOLVE_NO_SYMLINKS}
	fd, err := r.call.Keep(unix.Openat2(cwd, dir, noLinks))
	if err != nil {
		return nil
	}
	p.Entry = hostfs.Entry{Dir: fd, Name: base}
	p.Info, err = p.Stat()
	if err != nil || (how.follow && p.Info.Kind() == unix.S_IFLNK) {
		return nil
	}
	return p
}

// resolveDescriptor is resolve for a file that the caller named by a descriptor. fd is init's copy.
func (r *resolver) resolveDescriptor(fd int) (*Place, error) {
	if err := r.lock.acquire(); err != nil {
		return nil, err
	}
	p, err := r.describe(fd)
	r.areas.unmap(p)
	p.isDisplaced = err == nil && r.isDisplaced(p)
	return p, err
}

// describe returns the place of a file that init has open.
func (r *resolver) describe(fd int) (p *Place, err error) {
	p = &Place{Entry: hostfs.Entry{Dir: fd}}
	p.Info, err = fstat(fd)
	if err != nil {
		return p, err
	}
	p.Path, err = r.pathOf(fd)
	if strings.HasSuffix(p.Path, " (deleted)") && hostfs.Lstat(p.Path).Inode != p.Info.Inode {
		p.Info.Links = 0 // whatever other names the file has, this one is gone
	}
	return p, err
}

// tooDeepError is the error of a place that has no path to judge, as that would be over 4,095 bytes.
type tooDeepError struct{ error }

func (tooDeepError) Unwrap() error { return unix.ENAMETOOLONG }

func (r *resolver) pathOf(fd int) (string, error) {
	name, err := r.readlink(r.ownFDs, strconv.Itoa(fd))
	if errors.Is(err, unix.ENAMETOOLONG) {
		err = tooDeepError{err}
	}
	return name, err
}

func (r *resolver) readlink(dir int, name string) (string, error) {
	size, err := unix.Readlinkat(dir, name, r.buffer)
	return string(r.buffer[:max(size, 0)]), err
}

// isNewest reports whether a descriptor is open on the newest file.
func (r *resolver) isNewest(fd int) bool {
	if r.newest == "" {
		return false
	}
	name, _ := r.pathOf(fd)
	return name == r.newest
}

// openObject returns a descriptor on the file at a place, and not on its folder.
func (r *resolver) openObject(p *Place) (int, error) {
	if p.Name == "" {
		return p.Dir, nil
	}
	return r.call.Keep(unix.Openat(p.Dir, p.Name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0))
}

// openEntry opens a name and follows no link. Without a Name, it opens the file that Dir is on anew. It reads nothing
// that changes, so the background may call it.
func (r *resolver) openEntry(file hostfs.Entry, flags int, mode uint32) (int, error) {
	if flags&unix.O_CREAT == 0 && flags&unix.O_TMPFILE != unix.O_TMPFILE {
		mode = 0
	}
	how := &unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC | unix.O_NOCTTY), Mode: uint64(mode)}
	if file.Name == "" {
		how.Flags &^= unix.O_NOFOLLOW
		return unix.Openat2(r.ownFDs, strconv.Itoa(file.Dir), how)
	}
	how.Resolve = unix.RESOLVE_NO_SYMLINKS // O_NOFOLLOW would show in F_GETFL
	return unix.Openat2(file.Dir, file.Name, how)
}
