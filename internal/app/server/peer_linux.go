package server

import (
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
)

// isSandboxed looks for a sandbox's init among the peer's ancestors. The peer's PID namespace would prove nothing: a
// legitimate caller in a container has its own, and the landlock backend has none.
//
//nolint:forbidigo // the kernel makes /proc
func isSandboxed(socket int) bool {
	peer, err := unix.GetsockoptUcred(socket, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return true
	}
	// An orphan is adopted by its init, so no command can leave init's descendants.
	for pid := strconv.Itoa(int(peer.Pid)); pid != "0" && pid != "1"; {
		line, err := os.ReadFile("/proc/" + pid + "/cmdline")
		status, _ := os.ReadFile("/proc/" + pid + "/status")
		_, rest, hasParent := strings.Cut(string(status), "\nPPid:\t")
		program, _, _ := strings.Cut(string(line), "\x00")
		if path.Base(program) == link.InitName {
			return true
		}
		if err != nil || !hasParent {
			return !isHidden(pid)
		}
		pid, _, _ = strings.Cut(rest, "\n")
	}
	return false
}

// isHidden is true for another user's process, where /proc is mounted with hidepid.
func isHidden(pid string) bool {
	number, _ := strconv.Atoi(pid)
	return unix.Kill(number, 0) == unix.EPERM //nolint:errorlint // a bare errno
}
