package guard

import (
	"errors"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// walk resolves a path one name at a time. The kernel cannot do that for init: to init, /proc/self is init.
type walk struct {
	resolver *resolver
	how      resolveHow
	place    Place

	start, current int // descriptors on the first folder, and on the folder reached so far
	depth          int // of current, beneath start
	followed       int // how many links
}

func (w *walk) run(dirfd int, name string) error {
	if name == "" && !w.how.emptyIsFD {
		return unix.ENOENT
	}
	w.place.hasSlash = strings.HasSuffix(name, "/")
	if err := w.begin(dirfd, name); err != nil {
		return err
	}
	for rest := name; ; {
		name, rest, _ = strings.Cut(strings.TrimLeft(rest, "/"), "/")
		rest = strings.TrimLeft(rest, "/")
		if name == "" {
			return w.finish("", "")
		}
		var err error
		w.place.Info, err = hostfs.Entry{Dir: w.current, Name: name}.Stat()
		if err != nil {
			return err
		}
		isLink := w.place.Info.Kind() == unix.S_IFLNK
		isLast := rest == ""
		if isLink && isLast && w.isStandIn(name) {
			w.place.Info = hostfs.Info{}
			isLink = false
		}
		switch {
		case isLink && (!isLast || w.how.follow || (w.place.hasSlash && !w.how.isEntry)):
			rest, err = w.follow(name, rest)
		case (isLast && name != "." && name != "..") || !w.place.Exists():
			return w.finish(name, rest)
		default:
			err = w.enter(name)
		}
		if err != nil {
			return err
		}
	}
}

func (w *walk) isStandIn(name string) bool {
	target, _ := w.resolver.readlink(w.current, name)
	return w.how.follow && isStandIn(target)
}

// begin moves to the folder that the path starts from.
func (w *walk) begin(dirfd int, name string) (err error) {
	call := w.resolver.call
	switch {
	case path.IsAbs(name) && w.how.limits&unix.RESOLVE_IN_ROOT == 0:
		w.start = -1
	case dirfd == cwd:
		w.start, err = call.Keep(call.Caller.OpenWorkingDir())
	default:
		w.start, err = call.File(dirfd)
	}
	w.current = w.start
	if err == nil && path.IsAbs(name) {
		return w.toRoot()
	}
	return err
}

func (w *walk) toRoot() error {
	w.depth = 0
	switch {
	case w.how.limits&unix.RESOLVE_BENEATH != 0:
		return unix.EXDEV
	case w.how.limits&unix.RESOLVE_IN_ROOT != 0:
		w.current = w.start
		return nil
	}
	return w.moveTo(unix.Open("/", folderFlags, 0))
}

// moveTo closes the folder that it leaves, so a walk holds two descriptors at most, however long the path.
func (w *walk) moveTo(fd int, err error) error {
	if err != nil {
		return err
	}
	if w.current != w.start {
		w.resolver.call.CloseIfLastKept(w.current)
	}
	w.current, _ = w.resolver.call.Keep(fd, nil)
	return nil
}

func (w *walk) enter(name string) error {
	switch {
	case name == ".." && w.depth == 0 && w.how.limits&unix.RESOLVE_BENEATH != 0:
		return unix.EXDEV
	case name == ".." && w.depth == 0 && w.how.limits&unix.RESOLVE_IN_ROOT != 0:
		return nil
	case name == "..":
		w.depth--
	case name != ".":
		w.depth++
	}
	limits := unix.RESOLVE_NO_SYMLINKS | w.how.limits&unix.RESOLVE_NO_XDEV
	return w.moveTo(unix.Openat2(w.current, name, &unix.OpenHow{Flags: folderFlags, Resolve: limits}))
}

// follow goes through a link, and returns what is then left of the path.
func (w *walk) follow(name, rest string) (string, error) {
	target, err := w.targetOf(name)
	if rest == "" && strings.HasSuffix(target, "/") {
		w.place.hasSlash = true
	}
	if err != nil || target == "" {
		return rest, err
	}
	if path.IsAbs(target) {
		err = w.toRoot()
	}
	return target + "/" + rest, err
}

// targetOf returns a link's target. A magic link of /proc has none: targetOf moves to its file, and returns "".
func (w *walk) targetOf(name string) (string, error) {
	const maxLinks = 40
	w.followed++
	if w.followed > maxLinks || w.how.limits&unix.RESOLVE_NO_SYMLINKS != 0 {
		return "", unix.ELOOP
	}
	dir, err := w.resolver.pathOf(w.current)
	var system unix.Statfs_t
	if err = errors.Join(err, unix.Fstatfs(w.current, &system)); err != nil {
		return "", err
	}
	caller := &w.resolver.call.Caller
	switch {
	case system.Type != unix.PROC_SUPER_MAGIC:
		w.place.links = append(w.place.links, path.Join(dir, name))
	case dir == "/proc" && name == "self":
		return strconv.Itoa(caller.PID()), nil
	case dir == "/proc" && name == "thread-self":
		return strconv.Itoa(caller.PID()) + "/task/" + strconv.Itoa(caller.TID()), nil
	case dir != "/proc":
		return "", w.followMagic(dir, name)
	}
	return w.resolver.readlink(w.current, name)
}

func (w *walk) followMagic(dir, name string) error {
	// The kernel lets init follow its own links, and they lead out of the sandbox.
	owner, _, _ := strings.Cut(strings.TrimPrefix(dir, "/proc/"), "/")
	if _, err := strconv.Atoi(owner); err != nil || hostfs.Lstat("/proc/self/task/"+owner).Mode != 0 {
		return unix.EACCES
	}
	if w.how.limits != 0 {
		return unix.ELOOP
	}
	return w.moveTo(unix.Openat(w.current, name, unix.O_PATH|unix.O_CLOEXEC, 0))
}

// finish fills in the place. rest is the part of the path that could not be reached.
func (w *walk) finish(name, rest string) error {
	reached, err := w.resolver.describe(w.current)
	if err != nil {
		return err
	}
	p := &w.place
	p.Entry = hostfs.Entry{Dir: w.current, Name: name}
	p.Path = path.Join(reached.Path, name, rest)
	if name == "" {
		p.Info = reached.Info
	}
	switch {
	case rest != "":
		return unix.ENOENT
	case p.hasSlash && !w.how.isEntry && p.Exists() && !p.IsDir():
		return unix.ENOTDIR
	}
	return nil
}
