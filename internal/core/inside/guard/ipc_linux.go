package guard

import (
	"golang.org/x/sys/unix"
)

// With no IPC namespace, the guard makes each System V object with no key, and keeps the keys itself.

// ipcKind is shared memory, semaphores or queues.
type ipcKind struct {
	get, control uint32
	// flags and command are the places of those arguments.
	flags, command int
	uses           []uint32
}

var ipcKinds = []ipcKind{
	{unix.SYS_SHMGET, unix.SYS_SHMCTL, 2, 1, []uint32{unix.SYS_SHMAT}},
	{unix.SYS_SEMGET, unix.SYS_SEMCTL, 2, 2, []uint32{unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP}},
	{unix.SYS_MSGGET, unix.SYS_MSGCTL, 1, 1, []uint32{unix.SYS_MSGSND, unix.SYS_MSGRCV}},
}

type ipcObject struct {
	kind *ipcKind
	id   int
}

func ipcCalls() (list []call) {
	for i := range ipcKinds {
		kind := &ipcKinds[i]
		use := func(g *Guard, a *arguments) error {
			if _, isOwn := g.ipcKeys[ipcObject{kind, a.fd(0)}]; !isOwn {
				return unix.EINVAL
			}
			return errProceed
		}
		list = append(list, always(kind.get, func(g *Guard, a *arguments) error { return g.getIPC(kind, *a) }),
			always(kind.control, func(g *Guard, a *arguments) error {
				err := use(g, a)
				if object := (ipcObject{kind, a.fd(0)}); g.ipcKeys[object] != unix.IPC_PRIVATE && a.fd(kind.command) == unix.IPC_RMID {
					g.ipcKeys[object] = unix.IPC_PRIVATE // memory can still be attached by its number
				}
				return err
			}))
		for _, number := range kind.uses {
			list = append(list, always(number, use))
		}
	}
	return list
}

func (g *Guard) getIPC(kind *ipcKind, a arguments) error {
	const exclusive, most = unix.IPC_CREAT | unix.IPC_EXCL, 1 << 16
	key, flags := a.fd(0), a.fd(kind.flags)
	for object, known := range g.ipcKeys {
		if key == unix.IPC_PRIVATE || known != key || object.kind != kind {
			continue
		} else if g.value = object.id; flags&exclusive == exclusive {
			return unix.EEXIST
		}
		return nil
	}
	if key != unix.IPC_PRIVATE && flags&unix.IPC_CREAT == 0 {
		return unix.ENOENT
	} else if len(g.ipcKeys) == most {
		return unix.ENOSPC
	}
	id, _, errno := unix.Syscall(uintptr(kind.get), unix.IPC_PRIVATE, uintptr(a[1]), uintptr(a[2]))
	if errno != 0 {
		return errno
	}
	g.value, g.ipcKeys[ipcObject{kind, int(id)}] = int(id), key
	return nil
}

// dropIPC does what the end of a namespace would.
func (g *Guard) dropIPC() {
	for object := range g.ipcKeys {
		_, _, _ = unix.Syscall(uintptr(object.kind.control), uintptr(object.id), unix.IPC_RMID, unix.IPC_RMID)
	}
	clear(g.ipcKeys)
}
