package sandboxinit

import (
	"cmp"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/spawn"
)

// AddLimits has the child put itself under the command's limits. Init stays outside them, because a Go program that
// cannot start a thread dies.
func (s *Sandbox) AddLimits(script *spawn.Script, l *Launch) error {
	s.mode.LimitProcesses(script, l.Limits.Processes)
	for _, procs := range l.Cgroups {
		script.Write("joining the cgroup", procs, "0")
	}
	if l.Limits.Cores == 0 {
		return nil
	}
	cores := new(unix.CPUSet)
	if err := unix.SchedGetaffinity(0, cores); err != nil {
		return err
	}
	// Drop cores at random, so that sandboxes do not all share the first ones.
	random := rand.New(rand.NewPCG(cmp.Or(l.CoreSeed, rand.Uint64()), 0))
	for _, core := range random.Perm(64 * len(cores)) {
		if int64(cores.Count()) > l.Limits.Cores {
			cores.Clear(core)
		}
	}
	script.Call("pinning the cores", unix.SYS_SCHED_SETAFFINITY, 0, uintptr(8*len(cores)), spawn.Address(script, cores))
	return nil
}

// LimitProcesses has the child set RLIMIT_NPROC, unless limit is 0.
func LimitProcesses(script *spawn.Script, limit int64) {
	if limit > 0 {
		// The kernel counts init's threads too.
		startSpareThreads()
		initThreads := len(spawn.NumberedEntries("/proc/self/task"))
		lowerLimit(script, unix.RLIMIT_NPROC, limit+int64(initThreads))
	}
}

func lowerLimit(script *spawn.Script, resource int, value int64) {
	limit := &unix.Rlimit{Max: unix.RLIM_INFINITY}
	_ = unix.Getrlimit(resource, limit)
	limit.Max = min(limit.Max, uint64(value))
	limit.Cur = limit.Max
	script.Call("setting a limit", unix.SYS_PRLIMIT64, 0, uintptr(resource), spawn.Address(script, limit))
}

// startSpareThreads leaves the runtime with idle threads, so that it starts none later out of the command's
// allowance.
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

// needsWatchdog reports whether there are limits that no cgroup enforces. The supervisor sends init only those.
func needsWatchdog(limits link.Limits) bool { return limits.Memory > 0 || limits.Processes > 0 }

// WatchLimits starts the watchdog, if the limits need it. command is as for Mode.EndAll. Call finish when the command
// has ended, for a last check.
func (s *Sandbox) WatchLimits(limits link.Limits, command int) (finish func()) {
	finishWatchdog := func() {}
	if needsWatchdog(limits) {
		finishWatchdog = s.features.Watchdog(Watched{
			Processes: s.mode.Processes(command),
			Limits:    limits,
			Scratch:   s.Scratch,
			Report:    func(limit link.Limit) { s.Supervisor.Tell(link.NewLimited(limit)) },
		})
	}
	return func() {
		finishWatchdog()
		s.ReportFullScratch(limits)
	}
}

// ReportFullScratch tells the supervisor if a tmpfs has reached its size limit.
func (s *Sandbox) ReportFullScratch(limits link.Limits) {
	isFull := func(dir string) bool {
		var stat unix.Statfs_t
		return unix.Statfs(dir, &stat) == nil && stat.Bavail == 0
	}
	if limits.TmpSize > 0 && slices.ContainsFunc(s.Scratch, isFull) {
		s.Supervisor.Tell(link.NewLimited(link.LimitTmpSize))
	}
}
