package warm

import (
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

func isSameUser(socket int) bool {
	peer, err := unix.GetsockoptUcred(socket, unix.SOL_SOCKET, unix.SO_PEERCRED)
	return err == nil && int(peer.Uid) == os.Geteuid()
}

// isOwnerOutside reports whether a peer is this user, outside any sandbox. Any deeper PID namespace counts as one.
func isOwnerOutside(socket int) bool {
	peer, err := unix.GetsockoptUcred(socket, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil || !isSameUser(socket) || peer.Pid <= 0 {
		return false
	}
	return ownDepth() > 0 && depth(strconv.Itoa(int(peer.Pid))) == ownDepth()
}

var ownDepth = sync.OnceValue(func() int { return depth("self") })

// depth counts the PID namespaces that a process is in. The process cannot forge that line, as the kernel escapes
// the newlines in its name.
func depth(process string) int {
	status, _ := os.ReadFile("/proc/" + process + "/status") //nolint:forbidigo // no sandbox can shape the host's /proc
	_, rest, _ := strings.Cut(string(status), "\nNSpid:")
	line, _, _ := strings.Cut(rest, "\n")
	return len(strings.Fields(line))
}
