package link

import (
	"syscall"

	"github.com/cordon/cordon/internal/core/shared/spawn/forkinit"
)

const (
	sendFlags    = syscall.MSG_NOSIGNAL
	receiveFlags = syscall.MSG_CMSG_CLOEXEC
)

// SocketPair returns the two ends of a new link.
func SocketPair() ([2]int, error) { return forkinit.SocketPair() }
