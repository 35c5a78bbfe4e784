package emulate

import (
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard/notify"
)

// ipc stands in for an IPC namespace. It makes each System V object without a key, keeps the keys itself, and lets the
// command use only the objects that it made.
type ipc struct {
	call *notify.Call
	keys map[ipcObject]int
}

// ipcKind has the system calls for shared memory, for semaphores or for message queues.
type ipcKind struct {
	get, control uint32
	uses         []uint32
	// flagsArg is the index of get's flags, and commandArg of control's command.
	flagsArg, commandArg int
}

var ipcKinds = []ipcKind{
	{unix.SYS_SHMGET, unix.SYS_SHMCTL, []uint32{unix.SYS_SHMAT}, 2, 1},
	{unix.SYS_SEMGET, unix.SYS_SEMCTL, []uint32{unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP}, 2, 2},
	{unix.SYS_MSGGET, unix.SYS_MSGCTL, []uint32{unix.SYS_MSGSND, unix.SYS_MSGRCV}, 1, 1},
}

type ipcObject struct {
	kind *ipcKind
	id   int
}

func (i *ipc) handlers() (list []notify.Handler) {
	for index := range ipcKinds {
		kind := &ipcKinds[index]
		list = append(list,
			notify.Always(kind.get, func(a *notify.Args) error { return i.get(kind, a) }),
			notify.Always(kind.control, func(a *notify.Args) error { return i.control(kind, a) }))
		for _, number := range kind.uses {
			list = append(list, notify.Always(number, func(a *notify.Args) error { return i.use(kind, a) }))
		}
	}
	return list
}

func (i *ipc) use(kind *ipcKind, a *notify.Args) error {
	if _, isOwn := i.keys[ipcObject{kind, a.Int(0)}]; !isOwn {
		return unix.EINVAL
	}
	return notify.ErrContinue
}

func (i *ipc) control(kind *ipcKind, a *notify.Args) error {
	object := ipcObject{kind, a.Int(0)}
	if i.keys[object] != unix.IPC_PRIVATE && a.Int(kind.commandArg) == unix.IPC_RMID {
		i.keys[object] = unix.IPC_PRIVATE // removed memory loses its key, but can still be attached by its number
	}
	return i.use(kind, a)
}

func (i *ipc) get(kind *ipcKind, a *notify.Args) error {
	const exclusive, maxObjects = unix.IPC_CREAT | unix.IPC_EXCL, 1 << 16
	key, flags := a.Int(0), a.Int(kind.flagsArg)
	if key != unix.IPC_PRIVATE {
		id, exists := i.find(kind, key)
		switch {
		case exists && flags&exclusive == exclusive:
			return unix.EEXIST
		case exists:
			i.call.SetResult(id)
			return nil
		case flags&unix.IPC_CREAT == 0:
			return unix.ENOENT
		}
	}
	if len(i.keys) == maxObjects {
		return unix.ENOSPC
	}
	id, _, errno := unix.Syscall(uintptr(kind.get), unix.IPC_PRIVATE, uintptr(a[1]), uintptr(a[2]))
	if errno != 0 {
		return errno
	}
	i.keys[ipcObject{kind, int(id)}] = key
	i.call.SetResult(int(id))
	return nil
}

func (i *ipc) find(kind *ipcKind, key int) (id int, exists bool) {
	for object, known := range i.keys {
		if known == key && object.kind == kind {
			return object.id, true
		}
	}
	return 0, false
}

// removeAll does what the end of a namespace would.
func (i *ipc) removeAll() {
	for object := range i.keys {
		// The command is the second argument or the third, by the kind.
		_, _, _ = unix.Syscall(uintptr(object.kind.control), uintptr(object.id), unix.IPC_RMID, unix.IPC_RMID)
	}
	clear(i.keys)
}
