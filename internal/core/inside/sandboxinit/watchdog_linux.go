package sandboxinit

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/spawn"
)

// watchdog enforces memory and process limits by sampling, where no cgroup does.
type watchdog struct {
	*guest
	limits       link.Limits
	checking     sync.Mutex
	reportedPids bool
}

const (
	shortestPause = 2 * time.Millisecond
	longestPause  = 25 * time.Millisecond
	// fillPerMillisecond is about the fastest that a command takes memory.
	fillPerMillisecond = 8 << 20
)

// watch starts the watchdog. finish takes a last look, when the command has ended.
func (g *guest) watch(limits link.Limits) (finish func()) {
	w := &watchdog{guest: g, limits: limits}
	if limits.Memory > 0 || limits.Processes > 0 {
		go func() {
			for {
				time.Sleep(w.check())
			}
		}()
	}
	return func() {
		w.checking.Lock() // for good: nothing may be reported after the exit
		if limits.Processes > 0 {
			w.checkProcesses(1)
		}
		if limits.TmpSize > 0 && slices.ContainsFunc(g.walls.scratch, isFull) {
			g.limited(link.LimitTmpSize)
		}
	}
}

// check returns how long it is safe to wait before the next.
func (w *watchdog) check() time.Duration {
	w.checking.Lock()
	defer w.checking.Unlock()
	pause := longestPause
	if w.limits.Processes > 0 {
		w.checkProcesses(0)
	}
	if w.limits.Memory > 0 {
		pause = min(pause, time.Duration(w.checkMemory()/fillPerMillisecond)*time.Millisecond)
	}
	return max(pause, shortestPause)
}

func (w *watchdog) commandProcesses() []int {
	if w.walls.mode == link.Unmounted {
		return spawn.Descendants()
	}
	return slices.DeleteFunc(numberedEntries("/proc"), func(pid int) bool { return pid == 1 })
}

func threadsOf(pid int) []int { return numberedEntries("/proc/" + strconv.Itoa(pid) + "/task") }

// checkProcesses reports a full allowance. ended counts those just reaped.
func (w *watchdog) checkProcesses(ended int64) {
	count := func() (tasks int64) {
		for _, pid := range w.commandProcesses() {
			tasks += int64(len(threadsOf(pid)))
		}
		return tasks
	}
	tasks := count()
	isReached := tasks+ended >= max(w.limits.Processes, 2)
	if isReached && !w.reportedPids {
		w.limited(link.LimitPids)
	}
	w.reportedPids = isReached
	// RLIMIT_NPROC does not bind the real root, nor every gVisor. A listing is no snapshot, so count twice.
	if tasks > w.limits.Processes && (os.Geteuid() == 0 || w.walls.mode != link.Walled) && count() > w.limits.Processes {
		w.killAll()
	}
}

// checkMemory kills the largest process if the limit is passed, as the kernel
// would. It returns the bytes that are left.
func (w *watchdog) checkMemory() int64 {
	left := w.limits.Memory
	if w.walls.mode != link.Unmounted {
		left -= sharedSegments()
	}
	for _, dir := range w.walls.scratch {
		var stat syscall.Statfs_t
		if syscall.Statfs(dir, &stat) == nil {
			left -= int64(stat.Blocks-stat.Bfree) * stat.Bsize
		}
	}
	pids := w.commandProcesses()
	// The quick figure counts pages that a fork shares once for each process.
	total, largest := measure(pids, "status", "RssAnon:", "RssShmem:", "VmSwap:")
	precise := func() (int64, int) { return measure(pids, "smaps_rollup", "Pss_Anon:", "Pss_Shmem:", "SwapPss:") }
	if total > left {
		total, largest = precise()
	}
	if total > left {
		// Mapped files in /tmp are counted above. They may come or go between two readings.
		mapped := mappedFrom(pids, w.walls.scratch)
		total, largest = precise()
		total -= max(mapped, mappedFrom(pids, w.walls.scratch))
	}
	if total > left && largest != 0 {
		w.limited(link.LimitMemory)
		_ = syscall.Kill(largest, syscall.SIGKILL)
	}
	return left - total
}

// mappedFrom returns the bytes of shared mappings of files on some file systems.
func mappedFrom(pids []int, mounts []string) (total int64) {
	devices := map[string]bool{}
	for _, dir := range mounts {
		var stat unix.Stat_t
		if unix.Stat(dir, &stat) == nil {
			devices[fmt.Sprintf("%02x:%02x", unix.Major(stat.Dev), unix.Minor(stat.Dev))] = true
		}
	}
	for _, pid := range pids {
		data, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/smaps")
		counts := false
		for line := range strings.Lines(string(data)) {
			if fields := strings.Fields(line); len(fields) > 4 && !strings.HasSuffix(fields[0], ":") {
				counts = strings.HasSuffix(fields[1], "s") && devices[fields[3]]
			} else if counts && len(fields) > 1 && fields[0] == "Pss:" {
				size, _ := strconv.ParseInt(fields[1], 10, 64)
				total += size << 10
			}
		}
	}
	return total
}

// measure sums some fields of a /proc file over processes.
func measure(pids []int, file string, fields ...string) (total int64, largest int) {
	var most int64
	for _, pid := range pids {
		size, ok := kilobytes(pid, file, fields)
		if !ok {
			// A main thread that has ended shows no memory, but the others do.
			for _, thread := range threadsOf(pid) {
				if size, ok = kilobytes(thread, file, fields); !ok {
					size, ok = kilobytes(thread, "status", []string{"VmRSS:", "VmSwap:"})
				}
				if ok {
					break
				}
			}
		}
		if total += size << 10; size > most {
			most, largest = size, pid
		}
	}
	return total, largest
}

func kilobytes(task int, file string, fields []string) (sum int64, found bool) {
	data, _ := os.ReadFile("/proc/" + strconv.Itoa(task) + "/" + file)
	for _, field := range fields {
		if _, rest, ok := strings.Cut(string(data), "\n"+field); ok {
			digits, _, _ := strings.Cut(rest, "kB")
			value, _ := strconv.ParseInt(strings.TrimSpace(digits), 10, 64)
			sum, found = sum+value, true
		}
	}
	return sum, found
}

// sharedSegments returns the bytes in System V segments that no process has attached.
func sharedSegments() (total int64) {
	const attachedColumn, residentColumn = 6, 14
	data, _ := os.ReadFile("/proc/sysvipc/shm")
	for line := range strings.Lines(string(data)) {
		if columns := strings.Fields(line); len(columns) > residentColumn && columns[attachedColumn] == "0" {
			resident, _ := strconv.ParseInt(columns[residentColumn], 10, 64)
			total += resident
		}
	}
	return total
}

func isFull(dir string) bool {
	var stat syscall.Statfs_t
	return syscall.Statfs(dir, &stat) == nil && stat.Bavail == 0
}
