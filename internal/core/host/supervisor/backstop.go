package supervisor

import (
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cordon/cordon/internal/core/shared/link"
)

// backstop ends a bridged sandbox from the host. Init enforces timeouts and kills, but such a sandbox may have a
// kernel of its own, which can hang or be taken over.
type backstop struct {
	// status is the run's exit status if the backstop has ended it, and else 0.
	status   atomic.Int32
	disarmed atomic.Bool
}

const (
	statusTimedOut = 124
	statusKilled   = 128 + int32(syscall.SIGKILL)

	// backstopGrace is longer than init's own grace between its SIGTERM and its SIGKILL.
	backstopGrace = 10 * time.Second
)

// killAfter ends the sandbox with status if init has not done so by the delay and the grace.
func (s *Sandbox) killAfter(delay time.Duration, status int32) *time.Timer {
	return time.AfterFunc(delay+backstopGrace, func() {
		if !s.backstop.disarmed.Load() && s.backstop.status.CompareAndSwap(0, status) {
			s.init.Kill()
			_ = s.init.Link.Close()
		}
	})
}

// ArmTimeout backs up the policy's timeout for one command that is starting. Call disarm when the command has ended.
func (s *Sandbox) ArmTimeout() (disarm func()) {
	timeout := s.Config().Policy.Limits().Timeout
	if timeout <= 0 || !s.transport.IsBridged() {
		return func() {}
	}
	timer := s.killAfter(timeout, statusTimedOut)
	return func() { timer.Stop() }
}

// endBackstop follows the end of the link. If the backstop has caused that, it sets the result.
func (s *Sandbox) endBackstop() {
	s.backstop.disarmed.Store(true)
	status := s.backstop.status.Load()
	if status == 0 || s.exited {
		return
	}
	s.result.ExitCode = int(status)
	if status == statusTimedOut {
		s.limitReached(link.LimitTimeout)
	}
	s.warn("the sandbox did not end when it was told to: " + s.explainLoss().Error())
	s.result.Err = nil
}
