// Package sigaction gives signals their default action, which os/signal cannot
// do once the runtime has a handler for them.
package sigaction

import (
	"runtime"
	"syscall"
	"unsafe"
)

// action is the kernel's struct sigaction.
type action struct{ handler, flags, restorer, mask uint64 }

const (
	byDefault = 0
	ignored   = 1
)

func swap(signal syscall.Signal, next *action) (previous action) {
	_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, uintptr(signal),
		uintptr(unsafe.Pointer(next)), uintptr(unsafe.Pointer(&previous)), unsafe.Sizeof(previous.mask), 0, 0)
	return previous
}

// Handled returns the signals that have a handler. An ignored signal, such as SIGHUP under nohup, has none.
func Handled() []syscall.Signal {
	const last = 64
	handled := make([]syscall.Signal, 0, last)
	for signal := syscall.Signal(1); signal <= last; signal++ {
		if swap(signal, nil).handler > ignored {
			handled = append(handled, signal)
		}
	}
	return handled
}

// Reset restores a signal's default action.
func Reset(signal syscall.Signal) { swap(signal, &action{handler: byDefault}) }

// Raise makes this process take a signal's default action, and returns if it
// lives on: when it is continued, or at once if the kernel drops the signal.
// With group, the rest of the process group gets the signal too.
func Raise(signal syscall.Signal, group bool) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	previous := swap(signal, &action{handler: ignored})
	defer swap(signal, &previous)
	if group {
		_ = syscall.Kill(0, signal)
	}
	Reset(signal)
	_ = syscall.Tgkill(syscall.Getpid(), syscall.Gettid(), signal)
}
