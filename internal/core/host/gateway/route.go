package gateway

import (
	"errors"
	"io"
	"sync"
	"syscall"
	"time"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// patience is how long a client's connect may be held for the server's answer.
// That lets it fail as it would outside, but stalls a client with one thread. So
// the waits share one second, which comes back over ten.
type patience struct {
	mu sync.Mutex
	// restored is when all of it will be back.
	restored time.Time
}

const (
	longestHold  = time.Second
	shortestHold = 5 * time.Millisecond
	restoreRatio = 10
)

func (p *patience) left() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return max(longestHold-max(time.Until(p.restored), 0)/restoreRatio, shortestHold)
}

func (p *patience) spend(held time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.restored = time.Now().Add(min(max(time.Until(p.restored), 0)+held*restoreRatio, longestHold*restoreRatio))
}

// targetSet forgets a member after a minute, and all of them when they get many.
type targetSet struct {
	mu    sync.Mutex
	added map[policy.Target]time.Time
}

func (s *targetSet) has(target policy.Target) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.added[target]) < time.Minute
}

func (s *targetSet) set(target policy.Target, isMember bool) {
	const most = 4096
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.added == nil || len(s.added) >= most {
		s.added = map[policy.Target]time.Time{}
	}
	if delete(s.added, target); isMember {
		s.added[target] = time.Now()
	}
}

// serveRoute serves a connection that init has pointed here.
func (s *session) serveRoute() error {
	var route [link.RouteSize]byte
	if _, err := io.ReadFull(s.reader, route[:]); err != nil {
		return err
	}
	var once sync.Once
	answer := func(outcome link.Outcome) {
		once.Do(func() { _, _ = s.inside.Write([]byte{byte(outcome)}) })
	}
	to := link.Destination(route)
	target, err := s.admit(to.Addr().String(), to.Port())
	if err == nil {
		err = s.connectRoute(target, func() { answer(link.Connected) })
	}
	switch {
	case err == nil:
		answer(link.Connected)
		s.startReturn()
		return s.forward()
	case isRefusal(err):
		answer(link.Blocked)
	case errors.Is(err, syscall.ECONNREFUSED):
		answer(link.Rejected)
	default:
		answer(link.Unreachable)
	}
	return err
}

// connectRoute lets the client go on at once if the server answered last time, or if it is slow.
func (s *session) connectRoute(target policy.Target, goOn func()) error {
	if s.answering.has(target) {
		goOn()
	} else {
		start := time.Now()
		release := sync.OnceFunc(func() { s.patience.spend(time.Since(start)) })
		defer release()
		defer time.AfterFunc(s.patience.left(), func() {
			release()
			goOn()
		}).Stop()
	}
	err := s.connect(s.serving, target, false)
	s.answering.set(target, err == nil && !s.isHostPort(target))
	return err
}
