package gateway

import (
	"errors"
	"io"
	"sync"
	"syscall"
	"time"

	"github.com/cordon/cordon/internal/link"
	"github.com/cordon/cordon/internal/policy"
)

// holdFor is the longest that a client's connect is held for the server's answer.
// That lets it fail as it would outside, but it stalls a client with one thread.
const holdFor = time.Second

// targetSet forgets all that it holds when that gets large.
type targetSet struct {
	mu      sync.Mutex
	members map[policy.Target]bool
}

func (s *targetSet) has(target policy.Target) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.members[target]
}

func (s *targetSet) set(target policy.Target, isMember bool) {
	const most = 4096
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.members == nil || len(s.members) >= most {
		s.members = map[policy.Target]bool{}
	}
	s.members[target] = isMember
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
		defer time.AfterFunc(holdFor, func() {
			s.answering.set(target, true)
			goOn()
		}).Stop()
	}
	err := s.connect(s.serving, target, false)
	s.answering.set(target, err == nil && !s.isHostPort(target))
	return err
}
