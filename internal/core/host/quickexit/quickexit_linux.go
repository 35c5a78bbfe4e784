package quickexit

import (
	"math"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/spawn"
)

// OrphansAreReaped is true outside containers, whose PID 1 often reaps nothing.
var OrphansAreReaped = sync.OnceValue(func() bool {
	const firstPIDNamespace = 0xEFFFFFFC
	var stat unix.Stat_t
	return unix.Stat("/proc/self/ns/pid", &stat) == nil && stat.Ino == firstPIDNamespace
})

// cleanupScript is global so that the memory which the child reads is not garbage-collected.
var cleanupScript spawn.Script

// startCleanupChild starts a child that shares this process's memory, holds fds, and ends just after this process.
// A parent hears of an exit only once the exiting process has freed its pages, and that job falls to their last user.
func startCleanupChild(fds []int) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return
	}
	script := &cleanupScript
	pause := &unix.Timespec{Nsec: int64(time.Millisecond)}
	word := new([1]byte)
	script.Files(append([]int{ends[1]}, fds...)...)
	script.Call("closing the rest", unix.SYS_CLOSE_RANGE, uintptr(1+len(fds)), math.MaxUint32)
	script.Call("leaving the directory", unix.SYS_CHDIR, script.Text("/"))
	script.Call("reporting that it is ready", unix.SYS_SHUTDOWN, 0, unix.SHUT_WR)
	script.Call("waiting for the exit", unix.SYS_READ, 0, spawn.Address(script, word), 1)
	script.Call("letting the caller go first", unix.SYS_NANOSLEEP, spawn.Address(script, pause))
	script.Detach()
	// The caller's pipes and locks must be free once this process has gone.
	_ = unix.Close(ends[1])
	_, _ = unix.Read(ends[0], word[:])
}
