package guard

import (
	"errors"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// place is where a caller's path leads.
type place struct {
	// Entry has no Name if the path ends in no name of a folder's, as "." and
	// /proc/self/fd/3 do. Dir is then the file itself.
	hostfs.Entry
	// path holds no link. It is set, as far as it is known, even after an error.
	path  string
	info  hostfs.Info
	slash bool // the caller's path ended in one
	// links are those that were followed. plain means that there was none, and no "..".
	links []string
	plain bool
}

func (p *place) exists() bool { return p.info.Mode != 0 }

func (p *place) isDir() bool { return p.info.Kind() == unix.S_IFDIR }

// spelled leaves it to the kernel to make sense of a final slash.
func (p *place) spelled() string {
	if p.slash {
		return p.Name + "/"
	}
	return p.Name
}

// lookup says how to resolve a path.
type lookup struct {
	// follow goes through a final link. entry does not, even before a final slash.
	follow, entry bool
	emptyIsFD     bool
	// reads leaves git's unlinks put off, as it reads objects before it writes a file anew.
	reads  bool
	limits uint64 // the resolve flags of openat2
}

var asEntry = lookup{entry: true}

func lookupFor(flags uint64) lookup {
	return lookup{follow: flags&unix.AT_SYMLINK_NOFOLLOW == 0, emptyIsFD: flags&unix.AT_EMPTY_PATH != 0}
}

func (g *Guard) resolveAt(dirfd int, address uint64, how lookup) (*place, error) {
	text, err := g.text(address)
	if err != nil {
		return new(place), err
	}
	return g.resolve(dirfd, text, how)
}

// resolve follows a path as the caller would.
func (g *Guard) resolve(dirfd int, text string, how lookup) (p *place, err error) {
	if g.newest = ""; g.view != nil {
		text = g.view.redirect(text)
	}
	if p = g.resolvePlain(dirfd, text, how); p == nil {
		if err := g.lock(); err != nil {
			return new(place), err
		}
		w := walk{Guard: g, lookup: how}
		p, err = &w.place, w.from(dirfd, text)
	}
	if g.unmap(p); !how.reads {
		g.finishUnlinks(int(g.now.tid), p.path)
	}
	return p, err
}

// unmap gives a place in a mapped folder the path that it has on the host.
func (g *Guard) unmap(p *place) {
	for _, m := range g.mapped {
		if paths.Within(p.path, m.Path) {
			p.path = m.Text + p.path[len(m.Path):]
			return
		}
	}
}

const folderFlags = unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC

// plainPath returns the absolute path that text means if no link is on the way,
// or "" if that takes a walk to tell.
func (g *Guard) plainPath(dirfd int, text string) string {
	if last := text[strings.LastIndexByte(text, '/')+1:]; last == "" || last == "." || strings.Contains(text, "..") {
		return ""
	}
	if text[0] != '/' {
		name := "cwd"
		if dirfd != unix.AT_FDCWD {
			name = "fd/" + strconv.Itoa(dirfd)
		}
		base, _ := g.readlink(g.caller().proc, name)
		if !path.IsAbs(base) || strings.HasSuffix(base, " (deleted)") {
			return ""
		}
		text = base + "/" + text
	}
	return path.Clean(text)
}

// resolvePlain takes the usual case in few calls, and returns nil for all others.
func (g *Guard) resolvePlain(dirfd int, text string, how lookup) *place {
	p := &place{path: g.plainPath(dirfd, text), plain: true}
	if p.path == "" || how.limits != 0 || (g.isServed(p) && g.lock() != nil) {
		return nil
	}
	var dir string
	var err error
	dir, p.Name = path.Split(p.path)
	if p.Dir, err = g.keep(unix.Openat2(unix.AT_FDCWD, dir, &unix.OpenHow{Flags: folderFlags, Resolve: unix.RESOLVE_NO_SYMLINKS})); err != nil {
		return nil
	}
	if p.info, err = p.Stat(); err != nil || (how.follow && p.info.Kind() == unix.S_IFLNK) {
		return nil
	}
	return p
}

func (g *Guard) readlink(dir int, name string) (string, error) {
	size, err := unix.Readlinkat(dir, name, g.buffer[:])
	return string(g.buffer[:max(size, 0)]), err
}

// tooDeep is the error of a place that has no path to judge, as that would be over 4,095 bytes.
type tooDeep struct{ error }

func (tooDeep) Unwrap() error { return unix.ENAMETOOLONG }

func (g *Guard) nameOf(fd int) (string, error) {
	name, err := g.readlink(g.ownFDs, strconv.Itoa(fd))
	if errors.Is(err, unix.ENAMETOOLONG) {
		err = tooDeep{err}
	}
	return name, err
}

// byDescriptor describes an open file.
func (g *Guard) byDescriptor(fd int) (*place, error) {
	p := &place{Entry: hostfs.Entry{Dir: fd}}
	var stat unix.Stat_t
	err := unix.Fstat(fd, &stat)
	if err == nil {
		p.info = hostfs.InfoOf(&stat)
		p.path, err = g.nameOf(fd)
	}
	if strings.HasSuffix(p.path, " (deleted)") && hostfs.Lstat(p.path).Inode != p.info.Inode {
		p.info.Links = 0 // whatever other names it has, this one is gone
	}
	return p, err
}

// walk resolves a path one name at a time. The kernel cannot do it: to init,
// /proc/self is init.
type walk struct {
	*Guard
	lookup
	place
	start, at int
	depth     int // beneath start
	followed  int
}

func (w *walk) from(dirfd int, text string) (err error) {
	if text == "" && !w.emptyIsFD {
		return unix.ENOENT
	}
	switch {
	case path.IsAbs(text) && w.limits&unix.RESOLVE_IN_ROOT == 0:
	case dirfd == unix.AT_FDCWD:
		w.start, err = w.keep(unix.Openat(w.caller().proc, "cwd", folderFlags, 0))
	default:
		w.start, err = w.file(dirfd)
	}
	w.at, w.slash = w.start, strings.HasSuffix(text, "/")
	for rest, isNew := text, true; err == nil; {
		if isNew && path.IsAbs(rest) {
			if err = w.toRoot(); err != nil {
				break
			}
		}
		var name, target string
		name, rest, _ = strings.Cut(strings.TrimLeft(rest, "/"), "/")
		if rest = strings.TrimLeft(rest, "/"); name == "" {
			return w.finish("", "")
		}
		w.info, err = hostfs.Entry{Dir: w.at, Name: name}.Stat()
		isLink, isLast := w.info.Kind() == unix.S_IFLNK, rest == ""
		switch isNew = false; {
		case err != nil:
		case isLink && (!isLast || w.follow || (w.slash && !w.entry)):
			if target, err = w.through(name); isLast && strings.HasSuffix(target, "/") {
				w.slash = true
			}
			if isNew = target != ""; isNew {
				rest = target + "/" + rest
			}
		case (isLast && name != "." && name != "..") || !w.exists():
			return w.finish(name, rest)
		default:
			err = w.enter(name)
		}
	}
	return err
}

func (w *walk) toRoot() (err error) {
	switch w.depth = 0; {
	case w.limits&unix.RESOLVE_BENEATH != 0:
		return unix.EXDEV
	case w.limits&unix.RESOLVE_IN_ROOT != 0:
		w.at = w.start
		return nil
	}
	return w.moveTo(unix.Open("/", folderFlags, 0))
}

// moveTo holds one descriptor, however long the path.
func (w *walk) moveTo(fd int, err error) error {
	if err != nil {
		return err
	}
	if last := len(w.opened) - 1; last >= 0 && w.opened[last] == w.at && w.at != w.start {
		_ = unix.Close(w.at)
		w.opened = w.opened[:last]
	}
	w.at, _ = w.keep(fd, nil)
	return nil
}

func (w *walk) enter(name string) error {
	switch {
	case name == ".." && w.depth == 0 && w.limits&unix.RESOLVE_BENEATH != 0:
		return unix.EXDEV
	case name == ".." && w.depth == 0 && w.limits&unix.RESOLVE_IN_ROOT != 0:
		return nil
	case name == "..":
		w.depth--
	case name != ".":
		w.depth++
	}
	return w.moveTo(unix.Openat2(w.at, name, &unix.OpenHow{Flags: folderFlags, Resolve: unix.RESOLVE_NO_SYMLINKS | w.limits&unix.RESOLVE_NO_XDEV}))
}

// through returns a link's target, or "" if it is one of /proc's and has been jumped through.
func (w *walk) through(name string) (string, error) {
	const maxLinks = 40
	if w.followed++; w.followed > maxLinks || w.limits&unix.RESOLVE_NO_SYMLINKS != 0 {
		return "", unix.ELOOP
	}
	dir, err := w.nameOf(w.at)
	var system unix.Statfs_t
	if err = errors.Join(err, unix.Fstatfs(w.at, &system)); err != nil {
		return "", err
	}
	switch {
	case system.Type != unix.PROC_SUPER_MAGIC:
		w.links = append(w.links, path.Join(dir, name))
	case dir == "/proc" && name == "self":
		return strconv.Itoa(w.caller().processID()), nil
	case dir == "/proc" && name == "thread-self":
		return strconv.Itoa(w.caller().processID()) + "/task/" + strconv.Itoa(w.caller().tid), nil
	case dir != "/proc":
		return "", w.jump(dir, name)
	}
	return w.readlink(w.at, name)
}

func (w *walk) jump(dir, name string) error {
	// Init may follow its own links, and they lead out of the sandbox.
	owner, _, _ := strings.Cut(strings.TrimPrefix(dir, "/proc/"), "/")
	if _, err := strconv.Atoi(owner); err != nil || hostfs.Lstat("/proc/self/task/"+owner).Mode != 0 {
		return unix.EACCES
	}
	if w.limits != 0 {
		return unix.ELOOP
	}
	return w.moveTo(unix.Openat(w.at, name, unix.O_PATH|unix.O_CLOEXEC, 0))
}

// finish names the place. rest is what could not be reached.
func (w *walk) finish(name, rest string) error {
	at, err := w.byDescriptor(w.at)
	if err != nil {
		return err
	}
	if w.Entry, w.path = (hostfs.Entry{Dir: w.at, Name: name}), path.Join(at.path, name, rest); name == "" {
		w.info = at.info
	}
	switch {
	case rest != "":
		return unix.ENOENT
	case w.slash && !w.entry && w.exists() && !w.isDir():
		return unix.ENOTDIR
	}
	return nil
}

// object returns a descriptor on the file itself, and init's own name for that.
func (g *Guard) object(p *place) (fd int, name string, err error) {
	if fd = p.Dir; p.Name != "" {
		fd, err = g.keep(unix.Openat(p.Dir, p.Name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0))
	}
	return fd, ownName(fd), err
}

func ownName(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }
