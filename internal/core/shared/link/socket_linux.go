package link

import (
	"errors"
	"syscall"

	"github.com/cordon/cordon/internal/core/shared/spawn/forkinit"
)

const (
	sendFlags    = syscall.MSG_NOSIGNAL
	receiveFlags = syscall.MSG_CMSG_CLOEXEC
)

// SocketPair returns the two ends of a new link.
func SocketPair() ([2]int, error) { return forkinit.SocketPair() }

// AskForSender has the kernel note who sends, for Sender. Call it before the other end has sent anything.
func (c *Conn) AskForSender() { c.passCredentials(1) }

func (c *Conn) passCredentials(on int) {
	_ = c.raw.Control(func(fd uintptr) {
		_ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_PASSCRED, on)
	})
}

// Sender waits for the first message, and returns the process that sent it, or 0.
func (c *Conn) Sender() (pid int) {
	defer c.passCredentials(0)
	_ = c.raw.Read(func(fd uintptr) bool {
		control := make([]byte, syscall.CmsgSpace(syscall.SizeofUcred))
		size, err := 0, error(syscall.EINTR)
		for errors.Is(err, syscall.EINTR) {
			_, size, _, _, err = syscall.Recvmsg(int(fd), make([]byte, 1), control, syscall.MSG_PEEK)
		}
		if messages, _ := syscall.ParseSocketControlMessage(control[:size]); len(messages) > 0 {
			if sender, err := syscall.ParseUnixCredentials(&messages[0]); err == nil {
				pid = int(sender.Pid)
			}
		}
		return !errors.Is(err, syscall.EAGAIN)
	})
	return pid
}
