package launcher

import (
	"errors"
	"syscall"

	"github.com/cordon/cordon/internal/core/shared/link"
)

// askForSender has the kernel note who sends, for awaitSender. Call it before the other end has sent anything.
func askForSender(conn *link.Conn) { passCredentials(conn, 1) }

func passCredentials(conn *link.Conn, on int) {
	_ = conn.Raw().Control(func(fd uintptr) {
		_ = syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_PASSCRED, on)
	})
}

// awaitSender waits for the first message, and returns the process that sent it, or 0.
func awaitSender(conn *link.Conn) (pid int) {
	defer passCredentials(conn, 0)
	_ = conn.Raw().Read(func(fd uintptr) bool {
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
