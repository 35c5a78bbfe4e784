package link

import "syscall"

const (
	sendFlags    = syscall.MSG_NOSIGNAL
	receiveFlags = syscall.MSG_CMSG_CLOEXEC
)

// SocketPair returns the two ends of a new link.
func SocketPair() ([2]int, error) {
	return syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
}
