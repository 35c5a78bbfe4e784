package guard

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// notification is the kernel's struct seccomp_notif.
type notification struct {
	id         uint64
	tid, flags uint32
	call, arch uint32
	pointer    uint64
	args       arguments
}

type arguments [6]uint64

// fd returns an argument that is a C int.
func (a *arguments) fd(i int) int { return int(int32(a[i])) }

// listener is the descriptor that seccomp hands calls to.
type listener int

// control is for requests that do not wait, and so need no word with the scheduler.
func (l listener) control(request uintptr, argument unsafe.Pointer) (int, error) {
	for {
		result, _, errno := unix.RawSyscall(unix.SYS_IOCTL, uintptr(l), request, uintptr(argument))
		if errno == 0 {
			return int(result), nil
		} else if errno != unix.EINTR {
			return -1, errno
		}
	}
}

func (l listener) receive(n *notification) error {
	*n = notification{}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(l), unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(n))); errno != 0 {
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

// give puts a copy of fd in the caller's table, and returns its number there.
// It does not answer too, though that would save a round trip. Init's copy would
// outlast the call, and a signal or a suspend at that moment has the call return 0.
func (l listener) give(id uint64, fd, number, openFlags int) (int, error) {
	request := struct {
		id                          uint64
		flags, from, number, toFlag uint32
	}{id: id, from: uint32(fd), toFlag: uint32(openFlags & unix.O_CLOEXEC)}
	if number != anyNumber {
		request.flags, request.number = unix.SECCOMP_ADDFD_FLAG_SETFD, uint32(number)
	}
	return l.control(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&request))
}

// restartBeforeReceipt keeps a signal from failing a call that the guard has not yet seen.
const restartBeforeReceipt = 1 << 6

// FilterFlags returns the flags to install the command's filter with, or 0 if this kernel lacks them.
func FilterFlags() uintptr {
	// Without the second, a signal could restart a call that has been performed.
	const needed = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	for _, flags := range []uintptr{needed | restartBeforeReceipt, needed} {
		if _, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, 0); errno == unix.EFAULT {
			return flags
		}
	}
	return 0
}
