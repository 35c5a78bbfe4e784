package warm

import (
	"os"

	"golang.org/x/sys/unix"
)

// isOwnerOutside checks only the user, as no profile lets a command reach the socket.
func isOwnerOutside(socket int) bool { return isSameUser(socket) }

func isSameUser(socket int) bool {
	peer, err := unix.GetsockoptXucred(socket, unix.SOL_LOCAL, unix.LOCAL_PEERCRED)
	return err == nil && int(peer.Uid) == os.Geteuid()
}
