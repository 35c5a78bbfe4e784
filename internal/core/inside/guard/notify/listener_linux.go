package notify

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// request is the kernel's struct seccomp_notif.
type request struct {
	id           uint64
	tid, flags   uint32
	number, arch uint32
	pointer      uint64
	args         Args
}

// Args are a system call's arguments.
type Args [6]uint64

// Int returns an argument that is a C int, such as a descriptor.
func (a *Args) Int(i int) int { return int(int32(a[i])) }

// listener is the descriptor that seccomp hands calls to.
type listener int

// control makes a request that cannot block, so Go's scheduler need not be told of it.
func (l listener) control(operation uintptr, argument unsafe.Pointer) (int, error) {
	for {
		result, _, errno := unix.RawSyscall(unix.SYS_IOCTL, uintptr(l), operation, uintptr(argument))
		if errno == 0 {
			return int(result), nil
		}
		if errno != unix.EINTR {
			return -1, errno
		}
	}
}

func (l listener) receive(r *request) error {
	*r = request{}
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(l), unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(r)))
	if errno != 0 {
		return errno
	}
	return nil
}

// isUnused reports whether every process under the filter has ended.
func (l listener) isUnused() bool {
	poll := []unix.PollFd{{Fd: int32(l), Events: unix.POLLIN}}
	_, _ = unix.Poll(poll, 0)
	return poll[0].Revents&(unix.POLLHUP|unix.POLLNVAL) != 0
}

// stayOnCore has the caller and the guard hand one core back and forth, on Linux 6.6 and later.
func (l listener) stayOnCore() {
	_ = unix.IoctlSetInt(int(l), unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
}

// answer ignores errors: they mean that the caller has been killed.
func (l listener) answer(id uint64, value int, errno unix.Errno, flags uint32) {
	response := struct {
		id    uint64
		value int64
		errno int32
		flags uint32
	}{id, int64(value), -int32(errno), flags}
	_, _ = l.control(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&response))
}

func (l listener) isWaiting(id uint64) bool {
	_, err := l.control(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&id))
	return err == nil
}

const anyNumber = -1

// addFD puts a copy of fd in the caller's table, and returns its number there.
//
// It does not also answer the call, although SECCOMP_ADDFD_FLAG_SEND would save a round trip. Init's copy would then
// outlast the call, and a signal or a suspend at that moment would make the call return 0.
func (l listener) addFD(id uint64, fd, number, openFlags int) (int, error) {
	add := struct {
		id                            uint64
		flags, from, number, newFlags uint32
	}{id: id, from: uint32(fd), newFlags: uint32(openFlags & unix.O_CLOEXEC)}
	if number != anyNumber {
		add.flags = unix.SECCOMP_ADDFD_FLAG_SETFD
		add.number = uint32(number)
	}
	return l.control(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&add))
}

// restartBeforeReceipt keeps a signal from failing a call that the guard has not yet seen.
const restartBeforeReceipt = 1 << 6

// FilterFlags returns the flags to install the command's filter with, or 0 if this kernel lacks them.
func FilterFlags() uintptr {
	// Without WAIT_KILLABLE_RECV, a signal could restart a call that has already been performed.
	const needed = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	for _, flags := range []uintptr{needed | restartBeforeReceipt, needed} {
		// The kernel checks the flags before it finds that there is no program.
		_, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, 0)
		if errno == unix.EFAULT {
			return flags
		}
	}
	return 0
}
