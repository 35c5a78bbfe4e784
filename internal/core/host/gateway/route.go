package gateway

import (
	"errors"
	"io"
	"sync"
	"syscall"
	"time"

	"github.com/cordon/cordon/internal/core/host/gateway/wire"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// waitBudget limits how long a client's connect call waits for the real server. Waiting lets the call fail as it would
// outside, but stalls a client that has one thread. So all waits share one second, which refills over ten.
type waitBudget struct {
	mu     sync.Mutex
	fullAt time.Time
}

const (
	longestWait  = time.Second
	shortestWait = 5 * time.Millisecond
	refillRatio  = 10
)

func (b *waitBudget) left() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return max(longestWait-max(time.Until(b.fullAt), 0)/refillRatio, shortestWait)
}

func (b *waitBudget) spend(waited time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	refill := max(time.Until(b.fullAt), 0) + waited*refillRatio
	b.fullAt = time.Now().Add(min(refill, longestWait*refillRatio))
}

// targetSet is a cache. It forgets a member after a minute, and all members when it is full.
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
	const capacity = 4096
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.added == nil || len(s.added) >= capacity {
		s.added = map[policy.Target]time.Time{}
	}
	delete(s.added, target)
	if isMember {
		s.added[target] = time.Now()
	}
}

// serveRoute serves a connection that the guard has redirected to the gateway. The guard sends the destination first,
// and waits for one byte, which decides the result of the client's connect call.
func (s *Session) serveRoute() error {
	var route [link.RouteSize]byte
	if _, err := io.ReadFull(s.reader, route[:]); err != nil {
		return err
	}
	var once sync.Once
	answer := func(outcome link.Outcome) {
		once.Do(func() { _, _ = s.client.Write([]byte{byte(outcome)}) })
	}
	to := link.Destination(route)
	target, err := s.gateway.admitHost(to.Addr().String(), to.Port())
	if err == nil {
		err = s.connectRoute(target, func() { answer(link.Connected) })
	}
	switch {
	case err == nil:
		answer(link.Connected)
		s.StartDownstream()
		return s.forward()
	case IsBlocked(err):
		answer(link.Blocked)
	case errors.Is(err, syscall.ECONNREFUSED):
		answer(link.Rejected)
	default:
		answer(link.Unreachable)
	}
	return err
}

// connectRoute connects to target. It calls releaseClient without waiting for the result if the server was reached last
// time, or if the server is slow.
func (s *Session) connectRoute(target policy.Target, releaseClient func()) error {
	g := s.gateway
	if g.recentlyReached.has(target) {
		releaseClient()
	} else {
		start := time.Now()
		endWait := sync.OnceFunc(func() { g.connectWait.spend(time.Since(start)) })
		defer endWait()
		timer := time.AfterFunc(g.connectWait.left(), func() {
			endWait()
			releaseClient()
		})
		defer timer.Stop()
	}
	err := s.connect(g.serving, target, wire.Plain)
	g.recentlyReached.set(target, err == nil && !g.IsHostPort(target))
	return err
}
