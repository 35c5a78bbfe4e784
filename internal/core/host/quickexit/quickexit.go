// Package quickexit lets a program that runs one command exit sooner. The kernel then frees the program's memory and
// the sandbox's namespaces just after the caller has heard of the exit, and not before.
//
// Start with Exit. Only cmd/cordon may call Expect and Exit.
package quickexit

import (
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

var isExpected atomic.Bool

// Expect says that the program will exit as soon as its command has ended.
func Expect() { isExpected.Store(true) }

// IsExpected reports whether Expect has been called.
func IsExpected() bool { return isExpected.Load() }

// held is Hold's own copy of a descriptor.
var held atomic.Pointer[int]

// Hold keeps a copy of a descriptor open until just after the exit. It does so only if the exit is expected and orphans
// are reaped, and only for one descriptor. It reports whether it holds this one.
func Hold(fd int) bool {
	if !IsExpected() || !OrphansAreReaped() || held.Load() != nil {
		return false
	}
	own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err == nil {
		held.Store(&own)
	}
	return err == nil
}

// Exit is os.Exit. If a descriptor is held, init will be an orphan anyway, and a second orphan does the clean-up.
func Exit(status int) {
	if fd := held.Load(); fd != nil {
		startCleanupChild(*fd)
	}
	os.Exit(status)
}
