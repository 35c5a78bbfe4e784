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
func Hold(fd int) bool { return keep(&held, fd) }

func keep(place *atomic.Pointer[int], fd int) bool {
	if !IsExpected() || !OrphansAreReaped() || place.Load() != nil {
		return false
	}
	own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err == nil {
		place.Store(&own)
	}
	return err == nil
}

// deferred is Defer's own copy of a descriptor.
var deferred atomic.Pointer[int]

// Defer puts off the last close of a descriptor until just after the exit, on the same terms as Hold.
func Defer(fd int) { keep(&deferred, fd) }

// Exit is os.Exit. If a descriptor is kept, an orphan does the clean-up.
func Exit(status int) {
	var fds []int
	for _, fd := range []*int{held.Load(), deferred.Load()} {
		if fd != nil {
			fds = append(fds, *fd)
		}
	}
	if len(fds) > 0 {
		startCleanupChild(fds)
	}
	os.Exit(status)
}
