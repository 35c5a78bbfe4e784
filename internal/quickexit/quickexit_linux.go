package quickexit

import (
	"math"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/spawn"
)

// OrphansAreReaped is true outside containers, whose PID 1 often reaps nothing.
var OrphansAreReaped = sync.OnceValue(func() bool {
	const firstPIDNamespace = 0xEFFFFFFC
	var stat unix.Stat_t
	return unix.Stat("/proc/self/ns/pid", &stat) == nil && stat.Ino == firstPIDNamespace
})

// heir keeps what the child reads from being collected.
var heir spawn.Script

// bequeathMemory starts a child that shares this memory, and ends just after this process. A parent
// hears of an exit only once the pages are freed, and that falls to the last of their users.
func bequeathMemory() {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return
	}
	word := new([1]byte)
	heir.Call("keeping one descriptor", unix.SYS_DUP3, uintptr(ends[1]), 0)
	heir.Call("closing the rest", unix.SYS_CLOSE_RANGE, 1, math.MaxUint32)
	heir.Call("leaving the directory", unix.SYS_CHDIR, heir.Text("/"))
	// It must not take the core from the parent's parent, who wakes at the same time.
	heir.Try(unix.SYS_SCHED_SETSCHEDULER, 0, unix.SCHED_BATCH, spawn.Address(&heir, new(int32)))
	heir.Call("saying so", unix.SYS_SHUTDOWN, 0, unix.SHUT_WR)
	heir.Call("waiting", unix.SYS_READ, 0, spawn.Address(&heir, word), 1)
	heir.Detach()
	// The caller's pipes and locks must be free once this process has gone.
	_ = unix.Close(ends[1])
	_, _ = unix.Read(ends[0], word[:])
}
