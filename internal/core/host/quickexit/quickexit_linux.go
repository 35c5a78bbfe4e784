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

// heir keeps what the child reads from being collected.
var heir spawn.Script

// bequeath starts a child that has this memory and a descriptor, and ends just after this process. A parent
// hears of an exit only once the pages are freed, and that falls to the last of their users.
func bequeath(fd int) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return
	}
	word := new([1]byte)
	heir.Files(ends[1], fd)
	heir.Call("closing the rest", unix.SYS_CLOSE_RANGE, 2, math.MaxUint32)
	heir.Call("leaving the directory", unix.SYS_CHDIR, heir.Text("/"))
	heir.Call("saying so", unix.SYS_SHUTDOWN, 0, unix.SHUT_WR)
	heir.Call("waiting", unix.SYS_READ, 0, spawn.Address(&heir, word), 1)
	heir.Call("letting the caller go first", unix.SYS_NANOSLEEP, spawn.Address(&heir, &unix.Timespec{Nsec: int64(time.Millisecond)}))
	heir.Detach()
	// The caller's pipes and locks must be free once this process has gone.
	_ = unix.Close(ends[1])
	_, _ = unix.Read(ends[0], word[:])
}
