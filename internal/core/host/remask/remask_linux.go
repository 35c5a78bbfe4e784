package remask

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/spawn"
)

func watch(ctx context.Context, pid int, masks map[string]string, failed func(string, error)) {
	proc := "/proc/" + strconv.Itoa(pid)
	init, initErr := unix.PidfdOpen(pid, 0)
	defer unix.Close(init)
	root, rootErr := unix.Open(proc+"/root", unix.O_PATH|unix.O_CLOEXEC, 0)
	defer unix.Close(root)
	// A poll of mountinfo wakes when a mount is lost. inotify would add milliseconds to each exit.
	mounts, _ := unix.Open(proc+"/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	defer unix.Close(mounts)
	// The mounts may belong to a user namespace above init's own.
	namespace, namespaceErr := unix.Open(proc+"/ns/mnt", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	defer unix.Close(namespace)
	err := cmp.Or(rootErr, namespaceErr)
	if initErr != nil || errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESRCH) {
		return // init has ended
	}
	if err != nil {
		WatchOnly(ctx, masks, failed)
		return
	}
	for ctx.Err() == nil {
		// A file that is moved aside takes its mask along and wakes nothing, so look anyway.
		pause := 50 * time.Millisecond
		start := time.Now()
		for name, mask := range masks {
			absent, err := cover(namespace, root, name, cmp.Or(mask, link.EmptyFile))
			if absent {
				pause = 5 * time.Millisecond
			} else if err != nil && ctx.Err() == nil && unix.PidfdSendSignal(init, 0, nil, 0) == nil {
				failed(name, err)
			}
		}
		events := []unix.PollFd{{Fd: int32(mounts), Events: unix.POLLPRI}, {Fd: int32(init), Events: unix.POLLIN}}
		_, _ = unix.Poll(events, int(max(pause, 50*time.Since(start)).Milliseconds()))
		if events[1].Revents != 0 {
			return // init has ended
		}
	}
}

// cover mounts a mask on a path that has none. Init can no longer mount, but
// the user who owns its namespaces can enter them and do so.
func cover(namespace, root int, name, mask string) (absent bool, err error) {
	how := &unix.OpenHow{
		Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS,
	}
	target, err := unix.Openat2(root, name, how)
	if err != nil {
		return true, nil //nolint:nilerr // what cannot be reached cannot be read
	}
	defer unix.Close(target)
	var stat unix.Statx_t
	err = unix.Statx(target, "", unix.AT_EMPTY_PATH, unix.STATX_TYPE, &stat)
	if err != nil || stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 {
		return false, err
	}
	if stat.Mode&unix.S_IFMT == unix.S_IFDIR && mask != link.Itself {
		mask = link.EmptyFolder
	}
	script := new(spawn.Script)
	owner, _ := unix.IoctlRetInt(namespace, unix.NS_GET_USERNS)
	defer unix.Close(owner)
	script.Try(unix.SYS_SETNS, uintptr(owner), unix.CLONE_NEWUSER)
	script.Call("entering the sandbox", unix.SYS_SETNS, uintptr(namespace), unix.CLONE_NEWNS)
	if mask == link.Itself {
		script.Call("copying the path", unix.SYS_OPEN_TREE, uintptr(target), script.Text(""),
			unix.OPEN_TREE_CLONE|unix.AT_EMPTY_PATH|unix.AT_RECURSIVE)
	} else {
		script.Call("copying the mask", unix.SYS_OPEN_TREE, 0, script.Text(mask), unix.OPEN_TREE_CLONE)
	}
	tree := uintptr(namespace) // the child no longer needs this descriptor, and reuses its number
	script.Call("keeping the copy", unix.SYS_DUP3, 0, tree)
	script.Chain()
	if mask == link.Itself {
		attributes := spawn.Address(script, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
		script.Call("making it read-only", unix.SYS_MOUNT_SETATTR, tree, script.Text(""),
			unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, attributes, unix.MOUNT_ATTR_SIZE_VER0)
	}
	script.Call("mounting the mask", unix.SYS_MOVE_MOUNT, tree, script.Text(""), uintptr(target), script.Text(""),
		unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
	if err = script.Run(); errors.Is(err, unix.ENOENT) {
		return true, nil // it was replaced again
	}
	return false, err
}
