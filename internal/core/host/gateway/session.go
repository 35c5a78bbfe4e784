package gateway

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// session is one connection from inside.
type session struct {
	*Gateway
	// standing is set while the tunnel leads to the gateway itself.
	standing *opened
	inside   insider
	reader   *bufio.Reader
	tunnel   *tunnel // nil until there is a server
	// proxying is true while the client sends requests that name their own server.
	proxying bool
	// farewell tells the client of a failure in its own protocol, if that has a way.
	farewell func(error) []byte
	timed    bool
}

// tunnel is a session's connection to a server.
type tunnel struct {
	net.Conn
	Connection
	target  policy.Target
	secured bool // by the gateway
	unwatch func() bool
	// greeted closes when the server has first sent something, and returned when it has finished.
	greeted, returned chan struct{}
	wantsSecondHello  bool
	// retired means that the session goes on without it.
	retired atomic.Bool
}

func newSession(g *Gateway, inside insider) *session {
	return &session{Gateway: g, inside: inside, reader: bufio.NewReader(inside)}
}

// serve tells the protocols of the gateway's port apart by their first byte.
func (s *session) serve() error {
	s.startClock()
	first, err := s.reader.Peek(1)
	switch {
	case err != nil:
		return io.EOF // a spare connection
	case first[0] == link.RouteMark:
		return s.serveRoute()
	case first[0] == socksVersion:
		return s.serveSOCKS()
	}
	s.proxying, s.farewell = true, httpFarewell
	return s.forward()
}

// startClock gives the client a time to finish the handshake or the head that it has begun.
func (s *session) startClock() {
	if !s.timed {
		s.timed, _ = true, s.inside.SetReadDeadline(time.Now().Add(s.handshakeTimeout))
	}
}

func (s *session) stopClock() {
	if s.timed {
		s.timed, _ = false, s.inside.SetReadDeadline(time.Time{})
	}
}

// connect dials a target. startReturn must follow, once the client has been answered.
func (s *session) connect(ctx context.Context, target policy.Target, secured bool) error {
	s.stopClock()
	entry := allowedNow(target)
	conn, err := s.reach(ctx, target, secured)
	if err != nil {
		s.noteFailure(entry, err)
		return err
	}
	s.attach(conn, entry)
	s.tunnel.target, s.tunnel.secured = target, secured
	return nil
}

func (s *session) reach(ctx context.Context, target policy.Target, secured bool) (net.Conn, error) {
	if s.mustOpen(target) {
		return s.standIn(&opened{target: target, secured: secured}), nil
	}
	conn, err := s.dial(ctx, target)
	if err == nil && secured {
		return s.secure(ctx, conn, target.Name)
	}
	return conn, err
}

func allowedNow(target policy.Target) Connection {
	return Connection{Host: target.Name, Port: target.Port, Verdict: Allowed, Started: time.Now()}
}

func (g *Gateway) noteFailure(entry Connection, cause error) {
	if entry.Verdict = Failed; isRefusal(cause) {
		entry.Verdict = Blocked
	}
	g.ledger.add(entry)
}

func (s *session) attach(conn net.Conn, entry Connection) {
	s.tunnel = &tunnel{Conn: conn, Connection: entry, greeted: make(chan struct{}), returned: make(chan struct{})}
	s.tunnel.unwatch = context.AfterFunc(s.serving, func() { _ = conn.Close() })
}

// startReturn copies the server's side to the client, which needs no checks.
func (s *session) startReturn() {
	t := s.tunnel
	go func() {
		defer close(t.returned)
		first := make([]byte, smallBuffer)
		size, err := t.Read(first)
		t.wantsSecondHello = asksForSecondHello(first[:size])
		close(t.greeted)
		if t.Received = int64(size); size > 0 {
			_, err = s.inside.Write(first[:size])
		}
		if err == nil {
			err = s.pipes.pump(s.inside, t.Conn, first, unlimited, &t.Received)
		}
		switch {
		case t.retired.Load():
		case errors.Is(err, io.EOF):
			_ = s.inside.CloseWrite()
		default:
			reset(s.inside)
		}
	}()
}

func (s *session) send(data []byte) error {
	size, err := s.tunnel.Write(data)
	s.tunnel.Sent += int64(size)
	return err
}

// pass sends the client's next bytes as they are. It returns io.EOF if they end first.
func (s *session) pass(size int64) error {
	s.stopClock()
	early, _ := s.reader.Peek(int(min(size, int64(s.reader.Buffered()))))
	if len(early) > 0 {
		if err := s.send(early); err != nil {
			return err
		}
		_, _ = s.reader.Discard(len(early))
	}
	return s.pipes.pump(s.tunnel.Conn, s.inside, nil, size-int64(len(early)), &s.tunnel.Sent)
}

// retire ends the tunnel, once the server has had a moment to finish its answer.
func (s *session) retire() {
	t := s.tunnel
	if t == nil {
		return
	}
	deadline := time.Now()
	if t.retired.Store(true); t.Sent > 0 {
		closeWrite(t.Conn)
		deadline = deadline.Add(time.Second)
	}
	_, _ = t.SetReadDeadline(deadline), s.inside.SetWriteDeadline(deadline)
	<-t.returned
	_ = s.inside.SetWriteDeadline(time.Time{})
	s.detach()
}

func (s *session) detach() {
	s.tunnel.unwatch()
	_ = s.tunnel.Close()
	if o := s.standing; o == nil || o.wasAnswered.Load() || !o.hasFailed.Load() {
		s.ledger.add(s.tunnel.Connection)
	}
	s.tunnel, s.standing = nil, nil
}

// malformed is a handshake that cannot be checked.
type malformed string

func (m malformed) Error() string { return string(m) }

// finish ends the session, given why nothing more will come from the client.
func (s *session) finish(cause error) {
	defer s.inside.Close()
	if errors.Is(cause, os.ErrDeadlineExceeded) && s.timed {
		cause = malformed("a handshake that took over " + s.handshakeTimeout.String())
	}
	if problem, ok := errors.AsType[malformed](cause); ok {
		what := string(problem)
		if s.tunnel != nil {
			what += ", on a connection to " + s.tunnel.target.String()
		}
		_ = s.refuse(what, "the gateway cannot check it; no flag allows that", policy.Grant{})
	}
	_, isMalformed := errors.AsType[malformed](cause)
	switch t := s.tunnel; {
	case t == nil || isMalformed || isRefusal(cause):
		if t != nil && t.Sent == 0 {
			t.Verdict = Blocked
		}
		s.retire()
		s.sending.Done()
		s.bidFarewell(cause)
		return
	case errors.Is(cause, io.EOF), errors.Is(cause, io.ErrUnexpectedEOF):
		closeWrite(t.Conn)
		s.sending.Done()
		s.awaitReturn()
	default:
		// A server that has stopped reading may have said why.
		s.sending.Done()
		_ = t.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
		s.awaitReturn()
		reset(t.Conn)
	}
	s.detach()
}

// awaitReturn gives up on a silent server once the client has gone for good, which keep-alive probes show.
func (s *session) awaitReturn() {
	check := time.NewTicker(30 * time.Second)
	defer check.Stop()
	for {
		select {
		case <-s.tunnel.returned:
			return
		case <-check.C:
			if _, err := s.inside.Write(nil); errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) {
				_ = s.tunnel.Close()
			}
		}
	}
}

func (s *session) bidFarewell(cause error) {
	if errors.Is(cause, io.EOF) {
		return
	} else if s.farewell == nil {
		reset(s.inside)
		return
	}
	_ = s.inside.SetDeadline(time.Now().Add(time.Second))
	_, _ = s.inside.Write(s.farewell(cause))
	// To close with unread data would reset the connection, and could lose those words.
	_ = s.inside.CloseWrite()
	_, _ = io.CopyN(io.Discard, s.inside, 1<<20)
}
