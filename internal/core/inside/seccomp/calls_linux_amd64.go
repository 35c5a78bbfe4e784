package seccomp

import "golang.org/x/sys/unix"

// The x32 ABI shares this value. Its call numbers are above every allowed one.
const auditArch = unix.AUDIT_ARCH_X86_64

var archCalls = []uint32{
	// Thread-local storage.
	unix.SYS_ARCH_PRCTL,
	// Older forms of common calls.
	unix.SYS_OPEN, unix.SYS_CREAT, unix.SYS_STAT, unix.SYS_LSTAT, unix.SYS_ACCESS, unix.SYS_GETDENTS,
	unix.SYS_READLINK, unix.SYS_MKDIR, unix.SYS_RMDIR, unix.SYS_MKNOD, unix.SYS_UNLINK, unix.SYS_RENAME,
	unix.SYS_LINK, unix.SYS_SYMLINK, unix.SYS_CHMOD, unix.SYS_CHOWN, unix.SYS_LCHOWN, unix.SYS_UTIME,
	unix.SYS_UTIMES, unix.SYS_FUTIMESAT, unix.SYS_DUP2, unix.SYS_PIPE, unix.SYS_POLL, unix.SYS_SELECT,
	unix.SYS_EPOLL_CREATE, unix.SYS_EPOLL_WAIT, unix.SYS_EVENTFD, unix.SYS_SIGNALFD, unix.SYS_INOTIFY_INIT,
	unix.SYS_FORK, unix.SYS_VFORK, unix.SYS_GETPGRP, unix.SYS_PAUSE, unix.SYS_ALARM, unix.SYS_TIME,
}

// plainChowns take a file, a user and a group.
var plainChowns = []uint32{unix.SYS_FCHOWN, unix.SYS_CHOWN, unix.SYS_LCHOWN}
