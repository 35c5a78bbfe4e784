package watchdog

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
)

// checkMemory kills the largest process if the limit is passed, as the kernel
// would. It returns the bytes that are left.
func (w *watchdog) checkMemory() int64 {
	left := w.Limits.Memory
	if w.HaveOwnIPC {
		left -= sharedSegments()
	}
	for _, dir := range w.Scratch {
		var stat syscall.Statfs_t
		if syscall.Statfs(dir, &stat) == nil {
			left -= int64(stat.Blocks-stat.Bfree) * stat.Bsize
		}
	}
	pids := w.List()
	// The quick figure counts pages that a fork shares once for each process.
	total, largest := measure(pids, "status", "RssAnon:", "RssShmem:", "VmSwap:")
	precise := func() (int64, int) { return measure(pids, "smaps_rollup", "Pss_Anon:", "Pss_Shmem:", "SwapPss:") }
	if total > left {
		total, largest = precise()
	}
	if total > left {
		// Mapped files in /tmp are counted above. They may come or go between two readings.
		mapped := mappedFrom(pids, w.Scratch)
		total, largest = precise()
		total -= max(mapped, mappedFrom(pids, w.Scratch))
	}
	if total > left && largest != 0 {
		w.Report(link.LimitMemory)
		_ = syscall.Kill(largest, syscall.SIGKILL)
	}
	return left - total
}

// mappedFrom returns the bytes of shared mappings of files that lie on these mounts.
func mappedFrom(pids []int, mounts []string) (total int64) {
	devices := map[string]bool{}
	for _, dir := range mounts {
		var stat unix.Stat_t
		if unix.Stat(dir, &stat) == nil {
			devices[fmt.Sprintf("%02x:%02x", unix.Major(stat.Dev), unix.Minor(stat.Dev))] = true
		}
	}
	for _, pid := range pids {
		isCounted := false // applies to the mapping that the following lines describe
		for line := range strings.Lines(readProc(strconv.Itoa(pid) + "/smaps")) {
			fields := strings.Fields(line)
			switch {
			case len(fields) > 4 && !strings.HasSuffix(fields[0], ":"):
				isCounted = strings.HasSuffix(fields[1], "s") && devices[fields[3]]
			case isCounted && len(fields) > 1 && fields[0] == "Pss:":
				size, _ := strconv.ParseInt(fields[1], 10, 64)
				total += size << 10
			}
		}
	}
	return total
}

// measure sums some fields of a file in /proc over processes, in bytes, and returns the process with the largest sum.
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
		total += size << 10
		if size > most {
			most, largest = size, pid
		}
	}
	return total, largest
}

// kilobytes sums some fields of one file in /proc.
func kilobytes(task int, file string, fields []string) (sum int64, found bool) {
	text := readProc(strconv.Itoa(task) + "/" + file)
	for _, field := range fields {
		if _, rest, ok := strings.Cut(text, "\n"+field); ok {
			digits, _, _ := strings.Cut(rest, "kB")
			value, _ := strconv.ParseInt(strings.TrimSpace(digits), 10, 64)
			sum += value
			found = true
		}
	}
	return sum, found
}

// sharedSegments returns the bytes in System V segments that no process has attached.
func sharedSegments() (total int64) {
	const attachedColumn, residentColumn = 6, 14
	for line := range strings.Lines(readProc("sysvipc/shm")) {
		if columns := strings.Fields(line); len(columns) > residentColumn && columns[attachedColumn] == "0" {
			resident, _ := strconv.ParseInt(columns[residentColumn], 10, 64)
			total += resident
		}
	}
	return total
}

// readProc returns a file in /proc, or "" if its process has gone.
func readProc(name string) string {
	data, _ := os.ReadFile("/proc/" + name) //nolint:forbidigo // in /proc
	return string(data)
}
