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

	"github.com/cordon/cordon/internal/core/host/gateway/wire"
	"github.com/cordon/cordon/internal/core/host/policy"
)

// Session is one client's connection to the gateway. A Handler reads the client's handshake, connects, answers the
// client, calls StartDownstream, and then forwards what the client sends. finish closes both sides afterwards.
type Session struct {
	gateway *Gateway
	client  clientConn
	reader  *bufio.Reader // of client
	server  *serverConn   // nil until the session has connected
	// isHTTPProxy is true while the client sends requests for full URLs, each of which may name another server.
	isHTTPProxy bool
	errorReply  ErrorReply
	isTimed     bool
}

// ErrorReply puts a failure into the client's protocol. A session that has none resets the connection instead.
type ErrorReply func(cause error) []byte

// serverConn is a session's connection to a server, or to the interceptor.
type serverConn struct {
	net.Conn
	entry      Connection // for the log
	target     policy.Target
	encryption wire.Encryption
	// cancelCutOff undoes the arrangement that closes the connection when the gateway stops serving.
	cancelCutOff func() bool
	// greeted closes when the server has first sent something, and finished when it has sent everything.
	greeted, finished chan struct{}
	wantsSecondHello  bool
	// isDropped means that the session goes on without this server, so its end must not reach the client.
	isDropped atomic.Bool
}

func newSession(g *Gateway, client clientConn) *Session {
	return &Session{gateway: g, client: client, reader: bufio.NewReader(client)}
}

// Client returns the two directions of the client's connection, for a handshake.
func (s *Session) Client() (*bufio.Reader, io.Writer) { return s.reader, s.client }

// SetErrorReply chooses how the client hears of a failure from now on. It may be nil.
func (s *Session) SetErrorReply(reply ErrorReply) { s.errorReply = reply }

// StartTimer limits the time that the client has for the handshake or head that it has begun. Connect and Relay end
// the limit.
func (s *Session) StartTimer() {
	if !s.isTimed {
		s.isTimed = true
		_ = s.client.SetReadDeadline(time.Now().Add(s.gateway.handshakeTimeout))
	}
}

func (s *Session) stopTimer() {
	if s.isTimed {
		s.isTimed = false
		_ = s.client.SetReadDeadline(time.Time{})
	}
}

// Connect makes the result of open the session's server, or logs its failure. open must get its connection from
// Gateway.Dial or from the interceptor. Its context ends with the command.
func (s *Session) Connect(target policy.Target, open func(context.Context) (net.Conn, error)) error {
	return s.connectWith(s.gateway.running, target, open)
}

func (s *Session) connectWith(
	ctx context.Context, target policy.Target, open func(context.Context) (net.Conn, error),
) error {
	s.stopTimer()
	entry := Connection{Host: target.Name, Port: target.Port, Verdict: Allowed, Started: time.Now()}
	conn, err := open(ctx)
	if err != nil {
		s.gateway.LogFailure(entry, err)
		return err
	}
	s.attach(conn, entry)
	s.server.target = target
	return nil
}

// connect connects the session to an admitted target: through the interceptor if that covers it, or else directly.
func (s *Session) connect(ctx context.Context, target policy.Target, encryption wire.Encryption) error {
	g := s.gateway
	err := s.connectWith(ctx, target, func(ctx context.Context) (net.Conn, error) {
		if g.interceptor != nil && g.interceptor.Covers(target) {
			return g.interceptor.Intercept(target, encryption), nil
		}
		conn, err := g.Dial(ctx, target, ByPolicy)
		if err == nil && encryption == wire.TLS {
			return g.StartTLS(ctx, conn, target.Name)
		}
		return conn, err
	})
	if err == nil {
		s.server.encryption = encryption
	}
	return err
}

func (s *Session) attach(conn net.Conn, entry Connection) {
	s.server = &serverConn{Conn: conn, entry: entry, greeted: make(chan struct{}), finished: make(chan struct{})}
	s.server.cancelCutOff = context.AfterFunc(s.gateway.serving, func() { _ = conn.Close() })
}

// StartDownstream copies what the server sends to the client, unchecked, in the background. It must follow each
// successful Connect, once the client's handshake has been answered.
func (s *Session) StartDownstream() {
	server := s.server
	go func() {
		defer close(server.finished)
		buffer := make([]byte, smallBuffer)
		size, err := server.Read(buffer)
		server.wantsSecondHello = asksForSecondHello(buffer[:size])
		close(server.greeted)
		server.entry.Received = int64(size)
		if size > 0 {
			_, err = s.client.Write(buffer[:size])
		}
		if err == nil {
			err = s.gateway.pipes.copy(s.client, server.Conn, buffer, unlimited, &server.entry.Received)
		}
		switch {
		case server.isDropped.Load():
		case errors.Is(err, io.EOF):
			_ = s.client.CloseWrite()
		default:
			reset(s.client)
		}
	}()
}

// Send writes data to the server.
func (s *Session) Send(data []byte) error {
	size, err := s.server.Write(data)
	s.server.entry.Sent += int64(size)
	return err
}

// Relay sends the rest of the client's stream to the server, unchecked. It returns io.EOF at the end of the stream.
func (s *Session) Relay() error { return s.relayN(unlimited) }

// relayN sends the client's next size bytes, unchecked. It returns io.EOF if the stream ends first.
func (s *Session) relayN(size int64) error {
	s.stopTimer()
	buffered, _ := s.reader.Peek(int(min(size, int64(s.reader.Buffered()))))
	if len(buffered) > 0 {
		if err := s.Send(buffered); err != nil {
			return err
		}
		_, _ = s.reader.Discard(len(buffered))
	}
	return s.gateway.pipes.copy(s.server.Conn, s.client, nil, size-int64(len(buffered)), &s.server.entry.Sent)
}

// dropServer closes the connection to the server, if there is one, after a moment for its answer to finish.
func (s *Session) dropServer() {
	server := s.server
	if server == nil {
		return
	}
	deadline := time.Now()
	server.isDropped.Store(true)
	if server.entry.Sent > 0 {
		wire.CloseWrite(server.Conn)
		deadline = deadline.Add(time.Second)
	}
	_ = server.SetReadDeadline(deadline)
	_ = s.client.SetWriteDeadline(deadline)
	<-server.finished
	_ = s.client.SetWriteDeadline(time.Time{})
	s.detach()
}

// detach closes the connection to the server, and logs it.
func (s *Session) detach() {
	s.server.cancelCutOff()
	_ = s.server.Close()
	intercepted, isIntercepted := s.server.Conn.(InterceptedConn)
	if !isIntercepted || !intercepted.NeverReached() {
		s.gateway.log.add(s.server.entry)
	}
	s.server = nil
}

// finish ends the session. cause is the handler's reason why nothing more will come from the client.
func (s *Session) finish(cause error) {
	defer s.client.Close()
	g, server := s.gateway, s.server
	if errors.Is(cause, os.ErrDeadlineExceeded) && s.isTimed {
		cause = wire.MalformedError("a handshake that took over " + g.handshakeTimeout.String())
	}
	problem, isMalformed := errors.AsType[wire.MalformedError](cause)
	if isMalformed {
		what := string(problem)
		if server != nil {
			what += ", on a connection to " + server.target.String()
		}
		_ = g.Block(what, "the gateway cannot check it; no flag allows that")
	}
	switch {
	case server == nil || isMalformed || IsBlocked(cause):
		if server != nil && server.entry.Sent == 0 {
			server.entry.Verdict = Blocked
		}
		s.dropServer()
		g.sending.Done()
		s.sendErrorReply(cause)
		return
	case errors.Is(cause, io.EOF), errors.Is(cause, io.ErrUnexpectedEOF):
		wire.CloseWrite(server.Conn)
		g.sending.Done()
		s.awaitDownstream()
	default:
		// A server that has stopped reading may have said why, so its last words get a moment to arrive.
		g.sending.Done()
		_ = server.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
		s.awaitDownstream()
		reset(server.Conn)
	}
	s.detach()
}

// awaitDownstream waits until the server has finished. It gives up on a silent server once keep-alive probes show that
// the client has gone.
func (s *Session) awaitDownstream() {
	check := time.NewTicker(30 * time.Second)
	defer check.Stop()
	for {
		select {
		case <-s.server.finished:
			return
		case <-check.C:
			if _, err := s.client.Write(nil); errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) {
				_ = s.server.Close()
			}
		}
	}
}

func (s *Session) sendErrorReply(cause error) {
	if errors.Is(cause, io.EOF) {
		return
	}
	if s.errorReply == nil {
		reset(s.client)
		return
	}
	_ = s.client.SetDeadline(time.Now().Add(time.Second))
	_, _ = s.client.Write(s.errorReply(cause))
	// Closing with unread data would reset the connection, and the client could lose the reply.
	_ = s.client.CloseWrite()
	_, _ = io.CopyN(io.Discard, s.client, 1<<20)
}
