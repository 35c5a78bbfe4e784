package sandboxinit

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Everything here goes by descriptor and follows no link: another sandbox may
// be changing the workspace between the plan and the mount.

const inert = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV

// makeRoot mounts the new root over the old. Absolute paths still lead into
// the old one until the pivot.
func (w *walls) makeRoot() (err error) {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return os.NewSyscallError("mount", err)
	}
	if w.root, err = newFileSystem("tmpfs", inert, "mode", "755"); err != nil {
		return os.NewSyscallError("mounting a tmpfs", err)
	}
	w.seal = append(w.seal, w.root)
	return os.NewSyscallError("move_mount", unix.MoveMount(w.root, "", unix.AT_FDCWD, "/", unix.MOVE_MOUNT_F_EMPTY_PATH))
}

func (w *walls) pivot() error {
	for _, fd := range w.seal {
		if err := unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
			return err
		}
	}
	if err := w.landlock.allow(w.root, readRights); err != nil {
		return err
	}
	if err := unix.Fchdir(w.root); err != nil {
		return err
	}
	w.leaveFolders("/")
	link.CloseAll(w.seal)
	if err := unix.PivotRoot(".", "."); err != nil {
		return err
	}
	return unix.Unmount(".", unix.MNT_DETACH)
}

func (w *walls) mount(m link.Mount) error {
	if m.Op == link.Symlink || m.Op == link.File || m.Op == link.Folder {
		return w.create(m)
	}
	target, err := w.target(m)
	if errors.Is(err, unix.ENOENT) && m.Op == link.Pin {
		return nil
	} else if err != nil {
		return err
	}
	defer unix.Close(target)
	tree, err := w.source(m, target)
	if err != nil || tree < 0 {
		return err
	}
	if m.Op == link.Tmpfs && m.Flags&link.Writable == 0 {
		w.seal = append(w.seal, tree)
	} else {
		defer unix.Close(tree)
	}
	if err := attach(tree, target); err != nil {
		return err
	}
	w.leaveFolders(m.Path)
	if m.Op == link.Proc && w.mode != link.Staged {
		if err := w.shieldProc(); err != nil {
			return err
		}
	}
	return w.grant(tree, m)
}

// grant gives the command its rights on a mount.
func (w *walls) grant(tree int, m link.Mount) error {
	if m.Flags&link.Socket != 0 {
		// The right would cover all that lies in a folder.
		if stat := new(unix.Stat_t); unix.Fstat(tree, stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFSOCK {
			return unix.ENOTSOCK
		}
		w.sockets = append(w.sockets, m.Path)
		return w.landlock.allow(tree, unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX)
	}
	if m.Flags&link.GuardWritten != 0 {
		w.served = append(w.served, m.Path)
		return nil
	}
	return w.landlock.allow(tree, rightsFor(m.Flags))
}

// source returns the detached mount for m, or -1 if the sandbox goes without it.
func (w *walls) source(m link.Mount, target int) (int, error) {
	attributes := uint64(inert)
	if m.Flags&link.Device != 0 {
		attributes &^= unix.MOUNT_ATTR_NODEV
	}
	if m.Flags&link.NoExec != 0 {
		attributes |= unix.MOUNT_ATTR_NOEXEC
	}
	if m.Flags&link.Writable == 0 && m.Op != link.Tmpfs {
		attributes |= unix.MOUNT_ATTR_RDONLY
	}
	switch m.Op {
	case link.Bind:
		tree, err := cloneAt(unix.AT_FDCWD, m.Source, attributes)
		if errors.Is(err, unix.ENOENT) && m.Flags&link.Device != 0 {
			return -1, nil // a container may lack one
		}
		return tree, err
	case link.Copy:
		return cloneAt(w.root, relative(m.Source), attributes)
	case link.Pin:
		return clone(target, 0)
	case link.Tmpfs:
		return w.tmpfs(m, attributes)
	case link.Devpts:
		return newFileSystem("devpts", attributes, "ptmxmode", "666", "mode", "620")
	case link.Proc:
		// A container that masks parts of its own /proc refuses a fresh one.
		tree, err := newFileSystem("proc", attributes|unix.MOUNT_ATTR_NOEXEC)
		if w.hasProc = err == nil; errors.Is(err, unix.EPERM) || errors.Is(err, unix.EACCES) {
			return -1, nil
		}
		return tree, err
	default:
		return -1, fmt.Errorf("unknown mount operation %d", m.Op)
	}
}

func (w *walls) tmpfs(m link.Mount, attributes uint64) (int, error) {
	if m.Flags&link.Writable == 0 {
		return newFileSystem("tmpfs", attributes, "mode", "755")
	}
	w.scratch = append(w.scratch, m.Path)
	options := []string{"mode", "1777"}
	if path.Base(m.Path) == "home" {
		options[1] = "700"
	}
	if size, err := strconv.Atoi(m.Source); err == nil {
		// Empty files take memory too, about 1 KiB each.
		options = append(options, "size", m.Source, "nr_inodes", strconv.Itoa(1024+size/1024))
	}
	return newFileSystem("tmpfs", attributes, options...)
}

// rootOnlyProc are readable by user 0 with no capability, and tell of the host's kernel memory.
var rootOnlyProc = []string{"kpagecount", "kpageflags", "kpagecgroup", "slabinfo", "timer_list", "vmallocinfo", "pagetypeinfo"}

// SecretsInProc lists the files there that a sandbox must mask.
func SecretsInProc() []string {
	names := []string{"/proc/keys"} // the list of the user's kernel keys is not per namespace
	if os.Geteuid() == 0 {
		for _, name := range rootOnlyProc {
			names = append(names, "/proc/"+name)
		}
	}
	return names
}

func (w *walls) shieldProc() error {
	var mounts []link.Mount
	for _, name := range SecretsInProc() {
		mounts = append(mounts, link.Mount{Op: link.Copy, Path: name, Source: link.EmptyFile})
	}
	if os.Geteuid() != 0 {
		mounts = append(mounts, link.Mount{Op: link.Copy, Path: "/proc/sys", Source: "/proc/sys"})
	}
	for _, m := range mounts {
		if err := w.mount(m); err != nil && !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
	return nil
}

// target opens the place that m goes, and makes it if the plan says so.
func (w *walls) target(m link.Mount) (int, error) {
	if m.Flags&link.Create != 0 {
		if err := w.create(m); err != nil && !errors.Is(err, unix.EEXIST) {
			return -1, err
		}
	}
	flags := uint64(0)
	if m.Op == link.Pin {
		flags = unix.O_NOFOLLOW
	}
	return openPath(w.root, relative(m.Path), flags)
}

// create makes m's path on one of the sandbox's own file systems.
func (w *walls) create(m link.Mount) error {
	parent, err := w.makeDir(path.Dir(m.Path))
	if err != nil {
		return err
	}
	switch name := path.Base(m.Path); {
	case m.Op == link.Symlink:
		return unix.Symlinkat(m.Source, parent, name)
	case m.Op == link.File:
		fd, err := unix.Openat(parent, name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o444)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		if written, err := unix.Write(fd, []byte(m.Source)); written != len(m.Source) {
			return errors.Join(unix.ENOSPC, err)
		}
		return nil
	case m.Flags&link.IsFile != 0:
		return unix.Mknodat(parent, name, unix.S_IFREG|0o444, 0)
	default:
		return unix.Mkdirat(parent, name, 0o755)
	}
}

// makeDir returns a descriptor that stays open for the next path, which is most often a sibling.
func (w *walls) makeDir(dir string) (int, error) {
	if dir == "/" {
		return w.root, nil
	} else if fd, isOpen := w.folders[dir]; isOpen {
		return fd, nil
	}
	fd, err := openPath(w.root, relative(dir), unix.O_DIRECTORY)
	if errors.Is(err, unix.ENOENT) {
		if err = w.create(link.Mount{Path: dir}); err == nil {
			fd, err = openPath(w.root, relative(dir), unix.O_DIRECTORY)
		}
	}
	if err == nil {
		w.folders[dir] = fd
	}
	return fd, err
}

// leaveFolders closes those that a mount at top would cover, and those of another branch.
func (w *walls) leaveFolders(top string) {
	for dir, fd := range w.folders {
		if dir == top || !paths.Within(top, dir) {
			_ = unix.Close(fd)
			delete(w.folders, dir)
		}
	}
}

func relative(name string) string { return "." + name }

func openPath(dir int, name string, flags uint64) (int, error) {
	return unix.Openat2(dir, name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC | flags, Resolve: unix.RESOLVE_NO_SYMLINKS})
}

func cloneAt(dir int, name string, attributes uint64) (int, error) {
	source, err := openPath(dir, name, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(source)
	return clone(source, attributes)
}

// clone copies the mounts at and beneath source, and adds attributes to each.
func clone(source int, attributes uint64) (int, error) {
	const whole = unix.AT_EMPTY_PATH | unix.AT_RECURSIVE
	tree, err := unix.OpenTree(source, "", whole|unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil || attributes == 0 {
		return tree, err
	}
	if err := unix.MountSetattr(tree, "", whole, &unix.MountAttr{Attr_set: attributes}); err != nil {
		_ = unix.Close(tree)
		return -1, err
	}
	return tree, nil
}

func attach(tree, target int) error {
	return unix.MoveMount(tree, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

// newFileSystem returns a detached mount. options alternate names and values.
func newFileSystem(kind string, attributes uint64, options ...string) (int, error) {
	context, err := unix.Fsopen(kind, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, err
	}
	defer unix.Close(context)
	for ; len(options) > 0; options = options[2:] {
		if err := unix.FsconfigSetString(context, options[0], options[1]); err != nil {
			return -1, err
		}
	}
	if err := unix.FsconfigCreate(context); err != nil {
		return -1, err
	}
	return unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, int(attributes))
}
