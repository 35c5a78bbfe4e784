package sandboxinit

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/landlock"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/kernel"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

const inert = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV

// Root builds the sandbox's file tree on a tmpfs. Everything goes by descriptor and follows no link, because another
// sandbox may be changing the workspace between the plan and the mount.
type Root struct {
	sandbox *Sandbox
	fd      int
	folders map[string]int // the folders of the new tree that are open
	toSeal  []int          // tmpfs mounts to make read-only once they are filled
}

// NewRoot mounts the new root over the old. Absolute paths still lead into the old one, until Enter.
func NewRoot(s *Sandbox) (*Root, error) {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, os.NewSyscallError("mount", err)
	}
	fd, err := newFileSystem("tmpfs", inert, "mode", "755")
	if err != nil {
		return nil, os.NewSyscallError("mounting a tmpfs", err)
	}
	if err := unix.MoveMount(fd, "", unix.AT_FDCWD, "/", unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return nil, os.NewSyscallError("move_mount", err)
	}
	return &Root{sandbox: s, fd: fd, folders: map[string]int{}, toSeal: []int{fd}}, nil
}

// Enter leaves the host's file tree for good. First, while that is still in reach, it protects standard input.
func (r *Root) Enter(request *Request) error {
	if len(request.Streams) > 0 {
		r.sandbox.input = reopenReadOnly(request.Streams[0])
	}
	if err := r.pivot(); err != nil {
		return fmt.Errorf("cannot enter the new root: %w", err)
	}
	return nil
}

func (r *Root) pivot() error {
	readOnly := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}
	for _, fd := range r.toSeal {
		if err := unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH, readOnly); err != nil {
			return err
		}
	}
	if err := r.sandbox.Ruleset.Allow(r.fd, landlock.Read); err != nil {
		return err
	}
	if err := unix.Fchdir(r.fd); err != nil {
		return err
	}
	r.closeFolders("/")
	link.CloseAll(r.toSeal)
	if err := unix.PivotRoot(".", "."); err != nil {
		return err
	}
	return unix.Unmount(".", unix.MNT_DETACH)
}

// Mount takes one step of the plan, and gives the command its rights on the result.
func (r *Root) Mount(m link.Mount) error {
	if m.Op == link.Symlink || m.Op == link.File || m.Op == link.Folder {
		return r.create(m)
	}
	target, err := r.target(m)
	if (errors.Is(err, unix.ENOENT) && m.Op == link.Pin) || (m.Flags&link.Optional != 0 && hostfs.IsCutOff(err)) {
		return nil
	}
	if err != nil {
		return err
	}
	defer unix.Close(target)
	tree, err := r.source(m, target)
	if err != nil || tree < 0 {
		return err
	}
	if m.Op == link.Tmpfs && m.Flags&link.Writable == 0 {
		r.toSeal = append(r.toSeal, tree)
	} else {
		defer unix.Close(tree)
	}
	if err := attach(tree, target); err != nil {
		return err
	}
	r.closeFolders(m.Path)
	return r.sandbox.Grant(tree, m)
}

// mountAndMask is Mount, but in a /proc it also masks the files that tell of the host.
func (r *Root) mountAndMask(m link.Mount) error {
	if err := r.Mount(m); err != nil || m.Op != link.Proc || !r.sandbox.HasProc {
		return err
	}
	var masks []link.Mount
	for _, name := range kernel.SecretsInProc() {
		masks = append(masks, link.Mount{Op: link.Copy, Path: name, Source: link.EmptyFile})
	}
	if os.Geteuid() != 0 {
		masks = append(masks, link.Mount{Op: link.Copy, Path: "/proc/sys", Source: "/proc/sys"})
	}
	for _, mask := range masks {
		if err := r.Mount(mask); err != nil && !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
	return nil
}

// source returns the detached mount for m, or -1 if the sandbox goes without it.
func (r *Root) source(m link.Mount, target int) (int, error) {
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
		return cloneAt(r.fd, relative(m.Source), attributes)
	case link.Pin:
		return clone(target, 0)
	case link.Tmpfs:
		return r.tmpfs(m, attributes)
	case link.Overlay:
		return r.overlay(m, attributes)
	case link.Devpts:
		return newFileSystem("devpts", attributes, "ptmxmode", "666", "mode", "620")
	case link.Proc:
		// A container that masks parts of its own /proc refuses a fresh one.
		tree, err := newFileSystem("proc", attributes|unix.MOUNT_ATTR_NOEXEC)
		r.sandbox.HasProc = err == nil
		if errors.Is(err, unix.EPERM) || errors.Is(err, unix.EACCES) {
			return -1, nil
		}
		return tree, err
	default:
		return -1, fmt.Errorf("unknown mount operation %d", m.Op)
	}
}

func (r *Root) tmpfs(m link.Mount, attributes uint64) (int, error) {
	if m.Flags&link.Writable == 0 {
		return newFileSystem("tmpfs", attributes, "mode", "755")
	}
	r.sandbox.Scratch = append(r.sandbox.Scratch, m.Path)
	options := []string{"mode", "1777"}
	if m.Flags&link.Personal != 0 {
		options[1] = "700"
	}
	if size, err := strconv.Atoi(m.Source); err == nil {
		// Empty files take memory too, about 1 KiB each.
		options = append(options, "size", m.Source, "nr_inodes", strconv.Itoa(1024+size/1024))
	}
	return newFileSystem("tmpfs", attributes, options...)
}

// target opens the place that m goes, and makes it if the plan says so.
func (r *Root) target(m link.Mount) (int, error) {
	if m.Flags&link.Create != 0 {
		if err := r.create(m); err != nil && !errors.Is(err, unix.EEXIST) {
			return -1, err
		}
	}
	flags := uint64(0)
	if m.Op == link.Pin {
		flags = unix.O_NOFOLLOW
	}
	return OpenPath(r.fd, relative(m.Path), flags)
}

// create makes m's path on one of the sandbox's own file systems.
func (r *Root) create(m link.Mount) error {
	parent, err := r.makeDir(path.Dir(m.Path))
	if err != nil {
		return err
	}
	name := path.Base(m.Path)
	switch {
	case m.Op == link.Symlink:
		return unix.Symlinkat(m.Source, parent, name)
	case m.Op == link.File:
		const flags = unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL | unix.O_CLOEXEC
		fd, err := unix.Openat(parent, name, flags, link.FileMode(m.Source))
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

// makeDir opens a folder, and makes it if need be. The descriptor stays open for the next path, which is most
// often a sibling.
func (r *Root) makeDir(dir string) (int, error) {
	if dir == "/" {
		return r.fd, nil
	}
	if fd, isOpen := r.folders[dir]; isOpen {
		return fd, nil
	}
	fd, err := OpenPath(r.fd, relative(dir), unix.O_DIRECTORY)
	if errors.Is(err, unix.ENOENT) {
		if err = r.create(link.Mount{Path: dir}); err == nil {
			fd, err = OpenPath(r.fd, relative(dir), unix.O_DIRECTORY)
		}
	}
	if err == nil {
		r.folders[dir] = fd
	}
	return fd, err
}

// closeFolders closes every open folder but those above top. A mount at top covers the ones at and beneath it, and
// the plan has moved on from the rest.
func (r *Root) closeFolders(top string) {
	for dir, fd := range r.folders {
		if dir == top || !paths.Within(top, dir) {
			_ = unix.Close(fd)
			delete(r.folders, dir)
		}
	}
}

func relative(name string) string { return "." + name }

// OpenPath returns an O_PATH descriptor, and fails if there is a symbolic link on the way.
func OpenPath(dir int, name string, flags uint64) (int, error) {
	how := &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC | flags, Resolve: unix.RESOLVE_NO_SYMLINKS}
	return unix.Openat2(dir, name, how)
}

func cloneAt(dir int, name string, attributes uint64) (int, error) {
	source, err := OpenPath(dir, name, 0)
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

// newFileSystem returns a detached mount. options alternate names and values, and a flag has the value "".
func newFileSystem(kind string, attributes uint64, options ...string) (int, error) {
	context, err := unix.Fsopen(kind, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, err
	}
	defer unix.Close(context)
	for ; len(options) > 0; options = options[2:] {
		if options[1] == "" {
			err = unix.FsconfigSetFlag(context, options[0])
		} else {
			err = unix.FsconfigSetString(context, options[0], options[1])
		}
		if err != nil {
			return -1, err
		}
	}
	if err := unix.FsconfigCreate(context); err != nil {
		return -1, err
	}
	return unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, int(attributes))
}
