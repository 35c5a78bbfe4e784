package server

import (
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
)

// isSandboxed looks for an init above the peer. A deeper PID namespace would be no proof: a
// platform in a container has one, and the landlock backend has none.
func isSandboxed(socket int) bool {
	peer, err := unix.GetsockoptUcred(socket, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return true
	}
	// An orphan goes to its init, so no command gets out from under that.
	for pid := strconv.Itoa(int(peer.Pid)); pid != "0" && pid != "1"; {
		line, err := os.ReadFile("/proc/" + pid + "/cmdline")
		status, _ := os.ReadFile("/proc/" + pid + "/status")
		_, rest, hasParent := strings.Cut(string(status), "\nPPid:\t")
		if program, _, _ := strings.Cut(string(line), "\x00"); path.Base(program) == link.InitName {
			return true
		} else if err != nil || !hasParent {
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
