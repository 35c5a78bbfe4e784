// Package quickexit spares the caller of a one-command program the wait for its clean-up,
// which the kernel can as well do afterwards. Only the command may call Expect and Exit.
package quickexit

import (
	"os"
	"sync/atomic"
)

var isExpected atomic.Bool

// Expect says that the program will exit as soon as its command has ended.
func Expect() { isExpected.Store(true) }

// IsExpected reports whether Expect has been called.
func IsExpected() bool { return isExpected.Load() }

// held is the descriptor that Hold has taken.
var held atomic.Pointer[int]

// Hold keeps a descriptor open until just after the exit, if that is expected and nobody need wait for what
// then ends. It reports whether it does. Only one is held.
func Hold(fd int) bool { return IsExpected() && OrphansAreReaped() && held.CompareAndSwap(nil, &fd) }

// Exit is os.Exit.
func Exit(status int) {
	if IsExpected() && OrphansAreReaped() {
		bequeath(held.Load())
	}
	os.Exit(status)
}
