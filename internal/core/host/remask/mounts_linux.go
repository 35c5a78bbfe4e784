package remask

import (
	"cmp"
	"errors"
	"io/fs"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/spawn"
)

// mounts is the cover of a sandbox with a mount namespace on this host. Init can no longer mount, but the user who owns
// its namespaces can enter them and do so.
type mounts struct {
	// owner is the user namespace of the mounts, which may lie above init's own.
	init, root, namespace, owner int

	copies *copies
	// masks names each file that a mask may show. known is the same the other way round.
	masks map[fileID]string
	known map[string]bool
}

type fileID struct {
	major, minor uint32
	inode        uint64
}

func idOf(stat *unix.Statx_t) fileID { return fileID{stat.Dev_major, stat.Dev_minor, stat.Ino} }

func openMounts(pid int, copies *copies) (*mounts, error) {
	m := &mounts{owner: -1, copies: copies, masks: map[fileID]string{}, known: map[string]bool{}}
	proc := "/proc/" + strconv.Itoa(pid)
	var initErr, rootErr, namespaceErr error
	m.init, initErr = unix.PidfdOpen(pid, 0)
	m.root, rootErr = unix.Open(proc+"/root", unix.O_PATH|unix.O_CLOEXEC, 0)
	m.namespace, namespaceErr = unix.Open(proc+"/ns/mnt", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if owner, err := unix.IoctlRetInt(m.namespace, unix.NS_GET_USERNS); err == nil {
		m.owner = owner // a failure returns 0, which is standard input
	}
	err := cmp.Or(rootErr, namespaceErr)
	if initErr != nil || errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESRCH) {
		err = errEnded
	}
	if err != nil {
		m.close()
		return nil, err
	}
	return m, nil
}

func (m *mounts) close() { link.CloseAll([]int{m.init, m.root, m.namespace, m.owner}) }

func (m *mounts) hasEnded() bool { return unix.PidfdSendSignal(m.init, 0, nil, 0) != nil }

// enter begins a script whose later calls are made in the sandbox's mount namespace.
func (m *mounts) enter() *spawn.Script {
	script := new(spawn.Script)
	script.Try(unix.SYS_SETNS, uintptr(m.owner), unix.CLONE_NEWUSER)
	script.Call("entering the sandbox", unix.SYS_SETNS, uintptr(m.namespace), unix.CLONE_NEWNS)
	return script
}

// openOwnDir returns a writable mount of link.OwnDir. That is attached nowhere, so no command can reach it.
func (m *mounts) openOwnDir() (int, error) {
	script := m.enter()
	script.Call("copying the sandbox's own folder", unix.SYS_OPEN_TREE, 0, script.Text(link.OwnDir),
		unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	tree := script.Result()
	if err := script.RunSharingFiles(); err != nil {
		return -1, err
	}
	script = m.enter()
	setAttributes(script, *tree, &unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY})
	if err := script.Run(); err != nil {
		_ = unix.Close(int(*tree))
		return -1, err
	}
	return int(*tree), nil
}

// find opens a path as the sandbox has it.
func (m *mounts) find(name string, resolve uint64) (fd int, stat unix.Statx_t, err error) {
	how := &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | resolve}
	for err = unix.EAGAIN; errors.Is(err, unix.EAGAIN); {
		fd, err = unix.Openat2(m.root, name, how)
	}
	if err != nil {
		return -1, stat, err
	}
	if err = unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_TYPE|unix.STATX_INO, &stat); err != nil {
		_ = unix.Close(fd)
	}
	return fd, stat, err
}

// findFile is find for a regular file at a real path. A command can thus swap in nothing but another file of that name.
func (m *mounts) findFile(name string) (fd int, stat unix.Statx_t, err error) {
	fd, stat, err = m.find(name, unix.RESOLVE_NO_SYMLINKS)
	switch {
	case errors.Is(err, unix.ELOOP), errors.Is(err, unix.ENOTDIR):
		err = fs.ErrNotExist
	case err == nil && stat.Mode&unix.S_IFMT != unix.S_IFREG:
		_ = unix.Close(fd)
		err = fs.ErrNotExist
	}
	return fd, stat, err
}

func isMounted(stat *unix.Statx_t) bool { return stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 }

func (m *mounts) maskAt(name string) (string, error) {
	fd, stat, err := m.findFile(name)
	if err != nil {
		return "", err
	}
	_ = unix.Close(fd)
	return m.maskOf(&stat), nil
}

func (m *mounts) maskOf(stat *unix.Statx_t) string {
	if !isMounted(stat) {
		return ""
	}
	if m.masks[idOf(stat)] == "" {
		m.learn(emptyMask)
		for mask := range m.copies.owners {
			m.learn(mask)
		}
	}
	return m.masks[idOf(stat)]
}

func (m *mounts) learn(mask string) {
	if m.known[mask] {
		return
	}
	if fd, stat, err := m.findFile(link.OwnDir + "/" + mask); err == nil {
		_ = unix.Close(fd)
		m.masks[idOf(&stat)] = mask
		m.known[mask] = true
	}
}

func (m *mounts) put(name, mask string) error {
	target, _, err := m.findFile(name)
	if err != nil {
		return err
	}
	defer unix.Close(target)
	return m.mount(link.OwnDir+"/"+mask, target)
}

// remove takes off one mask, and no other kind of mount.
func (m *mounts) remove(name string) error {
	target, stat, err := m.findFile(name)
	if err != nil {
		return err
	}
	defer unix.Close(target)
	if mask := m.maskOf(&stat); mask == "" || mask == emptyMask {
		return errOutOfReach
	}
	// Only the host's /proc knows the child, and only the descriptor is safe from a command's renames.
	proc, err := unix.Open("/proc", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(proc)
	script := m.enter()
	script.Call("finding the mask", unix.SYS_FCHDIR, uintptr(proc))
	script.Call("removing the mask", unix.SYS_UMOUNT2, script.Text("self/fd/"+strconv.Itoa(target)), unix.MNT_DETACH)
	return script.Run()
}

// restore mounts a source on a path of the plan's, unless that has a mount or the source is "". It follows links, as
// the plan did.
func (m *mounts) restore(name string, choose func() (source string)) error {
	target, stat, err := m.find(name, unix.RESOLVE_NO_MAGICLINKS)
	if err != nil {
		return fs.ErrNotExist // what cannot be reached cannot be read
	}
	defer unix.Close(target)
	if isMounted(&stat) {
		return nil
	}
	source := choose()
	if source == "" {
		return nil
	}
	if stat.Mode&unix.S_IFMT == unix.S_IFDIR && source != link.Itself {
		source = link.EmptyFolder
	}
	return m.mount(source, target)
}

// mount fails with fs.ErrNotExist if the target has lost its name meanwhile.
func (m *mounts) mount(source string, target int) error {
	script := m.enter()
	if source == link.Itself {
		script.Call("copying the path", unix.SYS_OPEN_TREE, uintptr(target), script.Text(""),
			unix.OPEN_TREE_CLONE|unix.AT_EMPTY_PATH|unix.AT_RECURSIVE)
	} else {
		script.Call("copying the mask", unix.SYS_OPEN_TREE, 0, script.Text(source), unix.OPEN_TREE_CLONE)
	}
	tree := uintptr(m.namespace) // the child no longer needs this descriptor, and reuses its number
	script.Call("keeping the copy", unix.SYS_DUP3, 0, tree)
	script.Chain()
	setAttributes(script, tree, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	script.Call("mounting the mask", unix.SYS_MOVE_MOUNT, tree, script.Text(""), uintptr(target), script.Text(""),
		unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
	return script.Run()
}

func setAttributes(script *spawn.Script, tree uintptr, attributes *unix.MountAttr) {
	script.Call("setting the mount's flags", unix.SYS_MOUNT_SETATTR, tree, script.Text(""),
		unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, spawn.Address(script, attributes), unix.MOUNT_ATTR_SIZE_VER0)
}

// watchMounts returns a function that waits until the mounts of a process change, or for at most a pause. That returns
// false once the process has ended.
func watchMounts(pid int) (await func(pause time.Duration) bool, stop func()) {
	init, err := unix.PidfdOpen(pid, 0)
	table, _ := unix.Open("/proc/"+strconv.Itoa(pid)+"/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	await = func(pause time.Duration) bool {
		events := []unix.PollFd{{Fd: int32(table), Events: unix.POLLPRI}, {Fd: int32(init), Events: unix.POLLIN}}
		_, _ = unix.Poll(events, int(pause.Milliseconds()))
		return err == nil && events[1].Revents == 0
	}
	return await, func() { link.CloseAll([]int{init, table}) }
}
