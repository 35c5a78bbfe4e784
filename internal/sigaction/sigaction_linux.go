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

func swap(signal syscall.Signal, next action) (previous action) {
	_, _, _ = syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, uintptr(signal),
		uintptr(unsafe.Pointer(&next)), uintptr(unsafe.Pointer(&previous)), unsafe.Sizeof(next.mask), 0, 0)
	return previous
}

// RemoveHandler restores a signal's default action. One that the caller
// ignores, as under nohup, stays ignored.
func RemoveHandler(signal syscall.Signal) {
	if previous := swap(signal, action{handler: byDefault}); previous.handler == ignored {
		swap(signal, previous)
	}
}

// Raise makes this process take a signal's default action, and returns if it
// lives on: when it is continued, or at once if the kernel drops the signal.
// With group, the rest of the process group gets the signal too.
func Raise(signal syscall.Signal, group bool) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	previous := swap(signal, action{handler: ignored})
	defer swap(signal, previous)
	if group {
		_ = syscall.Kill(0, signal)
	}
	swap(signal, action{handler: byDefault})
	_ = syscall.Tgkill(syscall.Getpid(), syscall.Gettid(), signal)
}
