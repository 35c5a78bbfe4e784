// Package quickexit spares the caller of a one-command program the wait for its clean-up,
// which the kernel can as well do afterwards. Only the command may call Expect and Exit.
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

// Hold keeps a copy of a descriptor open until just after the exit, if that is expected and nobody need wait for what
// then ends. It reports whether it does. Only one is held.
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

// Exit is os.Exit. It leaves an orphan only where Hold has meant one anyway.
func Exit(status int) {
	if fd := held.Load(); fd != nil {
		bequeath(*fd)
	}
	os.Exit(status)
}
