package watchdog

import (
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/core/inside/sandboxinit"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/spawn"
)

const (
	shortestPause = 2 * time.Millisecond
	longestPause  = 25 * time.Millisecond
	// fillPerMillisecond is about the fastest that a command can take memory.
	fillPerMillisecond = 8 << 20
)

type watchdog struct {
	sandboxinit.Watched
	checking     sync.Mutex
	reportedPids bool
}

// Start is sandboxinit.Features.Watchdog.
func Start(watched sandboxinit.Watched) (finish func()) {
	w := &watchdog{Watched: watched}
	go func() {
		for {
			time.Sleep(w.check())
		}
	}()
	return func() {
		w.checking.Lock() // for good, as nothing may be reported after the exit
		if w.Limits.Processes > 0 {
			const theCommand = 1
			w.checkProcesses(theCommand)
		}
	}
}

// check takes one sample, and returns how long it is safe to wait before the next.
func (w *watchdog) check() time.Duration {
	w.checking.Lock()
	defer w.checking.Unlock()
	pause := longestPause
	if w.Limits.Processes > 0 {
		w.checkProcesses(0)
	}
	if w.Limits.Memory > 0 {
		pause = min(pause, time.Duration(w.checkMemory()/fillPerMillisecond)*time.Millisecond)
	}
	return max(pause, shortestPause)
}

// checkProcesses reports when the limit is reached, and kills everything if it is passed. justReaped is how many
// processes to count although they have ended.
func (w *watchdog) checkProcesses(justReaped int64) {
	tasks := w.countTasks()
	isReached := tasks+justReaped >= max(w.Limits.Processes, 2)
	if isReached && !w.reportedPids {
		w.Report(link.LimitPids)
	}
	w.reportedPids = isReached
	// RLIMIT_NPROC does not bind the real root, and not every gVisor enforces it. Processes come and go during a
	// listing, so a count can be too high, and a second one must confirm it.
	if tasks > w.Limits.Processes && (os.Geteuid() == 0 || !w.AreCapped) && w.countTasks() > w.Limits.Processes {
		w.KillAll()
	}
}

func (w *watchdog) countTasks() (tasks int64) {
	for _, pid := range w.List() {
		tasks += int64(len(threadsOf(pid)))
	}
	return tasks
}

func threadsOf(pid int) []int { return spawn.NumberedEntries("/proc/" + strconv.Itoa(pid) + "/task") }
