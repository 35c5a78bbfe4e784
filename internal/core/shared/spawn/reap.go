// Package spawn starts a process that makes a list of system calls before its exec. syscall.ForkExec has no such step.
// It also copies the caller's page tables to make a user namespace, which is slow and grows with the host program.
//
// Start with Script. Package forkinit imports this one, so the same limits on imports apply here.
package spawn

import (
	"errors"
	"syscall"
)

// Reap waits for a child to end.
func Reap(pid int) {
	for {
		if _, err := syscall.Wait4(pid, nil, 0, nil); !errors.Is(err, syscall.EINTR) {
			return
		}
	}
}
