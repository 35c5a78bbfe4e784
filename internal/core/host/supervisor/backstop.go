package supervisor

import (
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cordon/cordon/internal/core/shared/link"
)

// backstop ends, from the host, a sandbox whose own kernel has hung or been taken over.
type backstop struct {
	// status is the run's, if it was ended so.
	status   atomic.Int32
	disarmed atomic.Bool
}

// patience covers init's own grace between its SIGTERM and its SIGKILL.
const patience = 10 * time.Second

func (r *Run) killAfter(delay time.Duration, status int32) *time.Timer {
	return time.AfterFunc(delay+patience, func() {
		if !r.backstop.disarmed.Load() && r.backstop.status.CompareAndSwap(0, status) {
			r.init.Kill()
			_ = r.init.Link.Close()
		}
	})
}

const timedOut, killed = 124, 128 + int32(syscall.SIGKILL)

// armBackstop covers the time until the command has ended.
func (r *Run) armBackstop() (disarm func()) {
	var timer *time.Timer
	if timeout := r.Config.Policy.Limits().Timeout; timeout > 0 && r.traits.Bridged {
		timer = r.killAfter(timeout, timedOut)
	}
	return func() {
		if r.backstop.disarmed.Store(true); timer != nil {
			timer.Stop()
		}
		if status := r.backstop.status.Load(); status != 0 && !r.exited {
			if r.result.ExitCode = int(status); status == timedOut {
				r.limited(link.LimitTimeout)
			}
			r.warn("the sandbox did not end when it was told to: " + r.lost().Error())
			r.result.Err = nil
		}
	}
}

// Signal sends a signal to the command's first process.
func (r *Run) Signal(signal syscall.Signal) error {
	if signal == syscall.SIGKILL && r.traits.Bridged {
		r.killAfter(0, killed)
	}
	return r.caller.Signal(signal)
}
