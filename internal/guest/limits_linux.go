package guest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// forkLimited starts the command. With limits, it holds the command before its
// first instruction and sets them from outside, so that init is not under them:
// a Go program that cannot start a thread dies.
func (l *launch) forkLimited() (int, error) {
	limits := l.limits
	if limits.NoFile == 0 && limits.Processes == 0 && limits.Cores == 0 && len(l.cgroups) == 0 {
		return l.forkExec()
	}
	l.attr.Sys.Ptrace = true
	pid, err := l.forkExec()
	if err != nil {
		return 0, err
	}
	for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
		_, err = syscall.Wait4(pid, nil, waitAll, nil)
	}
	if err == nil {
		// This thread is under the command's filter, which refuses these calls.
		applied := make(chan error)
		go func() { applied <- l.applyLimits(pid) }()
		err = <-applied
	}
	if err == nil {
		err = syscall.PtraceDetach(pid)
	}
	if err != nil {
		_ = syscall.Kill(pid, syscall.SIGKILL)
		return 0, fmt.Errorf("cannot set the limits: %w", err)
	}
	return pid, nil
}

func (l *launch) applyLimits(pid int) error {
	for _, procs := range l.cgroups {
		if _, err := syscall.Write(procs, []byte(strconv.Itoa(pid))); err != nil {
			return fmt.Errorf("joining the cgroup: %w", err)
		}
	}
	if l.limits.NoFile > 0 {
		if err := lowerLimit(pid, unix.RLIMIT_NOFILE, l.limits.NoFile); err != nil {
			return err
		}
	}
	if l.limits.Processes > 0 {
		// The kernel counts init's threads too, less the one that is about to end.
		startSpareThreads()
		own := max(len(numberedEntries("/proc/self/task"))-1, 0)
		if err := lowerLimit(pid, unix.RLIMIT_NPROC, l.limits.Processes+int64(own)); err != nil {
			return err
		}
	}
	if l.limits.Cores > 0 {
		return pinCores(pid, int(l.limits.Cores))
	}
	return nil
}

func lowerLimit(pid, resource int, value int64) error {
	var limit unix.Rlimit
	if err := unix.Prlimit(pid, resource, nil, &limit); err != nil {
		return err
	}
	limit.Max = min(limit.Max, uint64(value))
	limit.Cur = limit.Max
	return unix.Prlimit(pid, resource, &limit, nil)
}

// startSpareThreads leaves the runtime with idle threads, so that it starts
// none later out of the command's allowance.
func startSpareThreads() {
	const spare = 6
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
}

// pinCores drops cores at random, so that sandboxes do not all share the first ones.
func pinCores(pid, count int) error {
	var cores unix.CPUSet
	if err := unix.SchedGetaffinity(pid, &cores); err != nil {
		return err
	}
	for _, core := range rand.Perm(64 * len(cores)) {
		if cores.Count() > count {
			cores.Clear(core)
		}
	}
	return unix.SchedSetaffinity(pid, &cores)
}
