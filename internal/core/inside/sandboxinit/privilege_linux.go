package sandboxinit

import (
	"errors"
	"os"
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

// ShieldInit checks that init is PID 1, and puts it out of the command's reach. Its memory and descriptors become
// unreadable, and signals from inside stop working: the kernel drops a signal for which PID 1 has no handler, so this
// removes the handlers that Go installs.
func ShieldInit() error {
	if os.Getpid() != 1 {
		return errors.New("init must be the first process of its own namespace")
	}
	for _, signal := range sigaction.Handled() {
		if signal != preemptSignal && signal != allThreadsSignal {
			sigaction.Reset(signal)
		}
	}
	return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
}

// ptraceCapability returns the bit of CAP_SYS_PTRACE if init has that capability, or 0.
var ptraceCapability = sync.OnceValue(func() uint32 {
	var sets [2]unix.CapUserData
	_ = unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return sets[0].Permitted & (1 << unix.CAP_SYS_PTRACE)
})

func keptCapabilities() (*unix.CapUserHeader, *[2]unix.CapUserData) {
	return &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3},
		&[2]unix.CapUserData{{Effective: ptraceCapability(), Permitted: ptraceCapability()}}
}

// DropCapabilities leaves init with only CAP_SYS_PTRACE, which it cannot pass on. The guard and the watchdog need it
// to read processes. Having a capability that the command lacks also keeps the command from changing init's priority.
func (s *Sandbox) DropCapabilities() error {
	header, kept := keptCapabilities()
	_, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET,
		uintptr(unsafe.Pointer(header)), uintptr(unsafe.Pointer(kept)), 0)
	runtime.KeepAlive(header)
	runtime.KeepAlive(kept)
	sigaction.Reset(allThreadsSignal)
	var err error
	switch errno {
	case 0:
		s.Guard.allThreadsDropped = true
	case syscall.ENOTSUP:
		// A host program that is linked with cgo cannot reach its other threads. A seccomp filter can, and bars them
		// from the calls that capabilities allow.
		err = errors.Join(unix.Capset(header, &kept[0]), seccomp.Init().InstallEverywhere())
	default:
		err = errno
	}
	return os.NewSyscallError("dropping capabilities", err)
}
