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

// isOwnerOutside takes any deeper PID namespace for a sandbox.
func isOwnerOutside(socket int) bool {
	peer, err := unix.GetsockoptUcred(socket, unix.SOL_SOCKET, unix.SO_PEERCRED)
	return err == nil && isSameUser(socket) && peer.Pid > 0 && ownDepth() > 0 && depth(strconv.Itoa(int(peer.Pid))) == ownDepth()
}

var ownDepth = sync.OnceValue(func() int { return depth("self") })

// depth counts the PID namespaces that a process is in. The kernel escapes the newlines of its name.
func depth(process string) int {
	status, _ := os.ReadFile("/proc/" + process + "/status")
	_, rest, _ := strings.Cut(string(status), "\nNSpid:")
	line, _, _ := strings.Cut(rest, "\n")
	return len(strings.Fields(line))
}
