package sandboxinit

import (
	"cmp"
	"math/rand/v2"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/spawn"
)

// addLimits has the child put itself under the limits. Init stays out of
// them: a Go program that cannot start a thread dies.
func (l *launch) addLimits(script *spawn.Script, w *walls) error {
	isUnmounted := w != nil && w.mode == link.Unmounted
	if isUnmounted {
		script.Call("following init", unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL))
	}
	for _, procs := range l.cgroups {
		script.Write("joining the cgroup", procs, "0")
	}
	// With no user namespace, the kernel would count all that the user runs.
	if l.limits.Processes > 0 && !isUnmounted {
		// The kernel counts init's threads too.
		startSpareThreads()
		lowerLimit(script, unix.RLIMIT_NPROC, l.limits.Processes+int64(len(numberedEntries("/proc/self/task"))))
	}
	if l.limits.Cores == 0 {
		return nil
	}
	cores := new(unix.CPUSet)
	if err := unix.SchedGetaffinity(0, cores); err != nil {
		return err
	}
	// Drop cores at random, so that sandboxes do not all share the first ones.
	for _, core := range rand.New(rand.NewPCG(cmp.Or(l.seed, rand.Uint64()), 0)).Perm(64 * len(cores)) {
		if int64(cores.Count()) > l.limits.Cores {
			cores.Clear(core)
		}
	}
	script.Call("pinning the cores", unix.SYS_SCHED_SETAFFINITY, 0, uintptr(8*len(cores)), spawn.Address(script, cores))
	return nil
}

func (l *launch) addFileLimit(script *spawn.Script) {
	if l.limits.NoFile > 0 {
		lowerLimit(script, unix.RLIMIT_NOFILE, l.limits.NoFile)
	} else {
		script.RestoreFileLimit()
	}
}

func lowerLimit(script *spawn.Script, resource int, value int64) {
	limit := &unix.Rlimit{Max: unix.RLIM_INFINITY}
	_ = unix.Getrlimit(resource, limit)
	limit.Max = min(limit.Max, uint64(value))
	limit.Cur = limit.Max
	script.Call("setting a limit", unix.SYS_PRLIMIT64, 0, uintptr(resource), spawn.Address(script, limit))
}

// startSpareThreads leaves the runtime with idle threads, so that it starts
// none later out of the command's allowance.
var startSpareThreads = sync.OnceFunc(func() {
	const spare = 8
	var locked, released sync.WaitGroup
	locked.Add(spare)
	for range spare {
		released.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		})
	}
	released.Wait()
})
