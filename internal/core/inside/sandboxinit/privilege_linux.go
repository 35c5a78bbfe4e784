package sandboxinit

import (
	"errors"
	"runtime"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/seccomp"
	"github.com/cordon/cordon/internal/core/shared/spawn/sigaction"
)

// The runtime signals its own threads with these two.
const (
	preemptSignal    = syscall.SIGURG
	allThreadsSignal = syscall.Signal(33)
)

// shieldInit puts init's memory and descriptors out of the command's reach, and
// makes it deaf: the kernel drops a signal that PID 1 has no handler for, but
// Go installs a handler for each.
func shieldInit() error {
	for _, signal := range sigaction.Handled() {
		if signal != preemptSignal && signal != allThreadsSignal {
			sigaction.Reset(signal)
		}
	}
	return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
}

// tracing is CAP_SYS_PTRACE, if init has that.
var tracing = sync.OnceValue(func() uint32 {
	var sets [2]unix.CapUserData
	_ = unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return sets[0].Permitted & (1 << unix.CAP_SYS_PTRACE)
})

func keptCapabilities() (*unix.CapUserHeader, *[2]unix.CapUserData) {
	return &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3},
		&[2]unix.CapUserData{{Effective: tracing(), Permitted: tracing()}}
}

// dropCapabilities leaves init with CAP_SYS_PTRACE alone, which it cannot pass
// on. The guard and the watchdog read processes with it, and having one that the command
// lacks keeps the command from changing init's priority.
func (w *walls) dropCapabilities() error {
	header, kept := keptCapabilities()
	_, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(header)), uintptr(unsafe.Pointer(kept)), 0)
	runtime.KeepAlive(header)
	runtime.KeepAlive(kept)
	sigaction.Reset(allThreadsSignal)
	switch errno {
	case 0:
		w.disarmed = true
		return nil
	case syscall.ENOTSUP:
		// A host program linked with cgo cannot reach its other threads. The
		// filter can, and bars them from the calls that capabilities open.
		return errors.Join(unix.Capset(header, &kept[0]), seccomp.Init().InstallEverywhere())
	default:
		return errno
	}
}
