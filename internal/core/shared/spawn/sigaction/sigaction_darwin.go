// Package sigaction gives signals their default action, which os/signal cannot
// do once the runtime has a handler for them.
package sigaction

import (
	"os/signal"
	"syscall"
)

// Raise makes this process take a signal's default action. With group, the
// rest of the process group gets the signal too.
func Raise(number syscall.Signal, group bool) {
	signal.Reset(number)
	if group {
		_ = syscall.Kill(0, number)
	}
	if number != syscall.SIGINT {
		number = syscall.SIGSTOP
	}
	_ = syscall.Kill(syscall.Getpid(), number)
}
