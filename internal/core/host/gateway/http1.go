package gateway

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/host/gateway/wire"
	"github.com/cordon/cordon/internal/core/host/policy"
)

var errNotProxied = errors.New("this is a proxy; send CONNECT, or a request for a full http:// or https:// URL")

// forwardRequest checks and forwards one HTTP/1 request. It reports whether another protocol may follow.
func (s *Session) forwardRequest(line firstLine) (anyProtocol bool, err error) {
	s.errorReply = HTTPErrorReply
	s.StartTimer()
	h, err := readHead(line.text, s.reader)
	if err != nil {
		return false, err
	}
	scheme, authority, _ := h.splitTarget()
	isForProxy := s.isHTTPProxy && line.sent == 0
	switch {
	case isForProxy && h.method == http.MethodConnect:
		return true, s.openTunnel(authority)
	case isForProxy && scheme != "":
		err = s.connectForURL(h)
		h.makeDirect()
		line.text = h.requestLine()
	case s.server == nil:
		err = errNotProxied
	default:
		err = s.checkHead(s.server.target, h)
	}
	if err != nil {
		return false, err
	}
	_, query, _ := strings.Cut(h.target, "?")
	values := make([]string, len(h.fields))
	for i, f := range h.fields {
		values[i] = f.value
	}
	s.gateway.NoteRequest(s.server.target, query, values)
	if err := s.Send(appendFields(line.unsent(), h.fields)); err != nil {
		return false, err
	}
	anyProtocol = len(h.values("Upgrade")) > 0 || h.method == http.MethodConnect
	if h.length == chunked {
		return anyProtocol, s.forwardChunks()
	}
	return anyProtocol, s.relayN(h.length)
}

// NoteRequest calls Options.Requested.
func (g *Gateway) NoteRequest(target policy.Target, query string, values []string) {
	if g.Requested != nil {
		g.Requested(target, query, values)
	}
}

func (s *Session) checkHead(target policy.Target, h *head) error {
	if _, authority, _ := h.splitTarget(); authority != "" {
		if err := s.gateway.CheckAuthority(target, authority, "host in a request's URL"); err != nil {
			return err
		}
	}
	if hosts := h.values("Host"); len(hosts) > 0 && hosts[0] != "" {
		return s.gateway.CheckAuthority(target, hosts[0], "Host header")
	}
	return nil
}

// openTunnel serves a CONNECT request.
func (s *Session) openTunnel(authority string) error {
	s.dropServer()
	target, err := s.gateway.AdmitAuthority(authority, 0)
	if err != nil {
		return err
	}
	if err := s.connect(s.gateway.running, target, wire.Plain); err != nil {
		return err
	}
	s.isHTTPProxy = false
	s.errorReply = nil
	_, err = s.client.Write([]byte("HTTP/1.1 200 Connection established\r\n\r\n"))
	s.StartDownstream()
	return err
}

// connectForURL connects to the server that a request's full URL names, unless the session is connected to it already.
func (s *Session) connectForURL(h *head) error {
	target, encryption, err := s.admitURL(h)
	if err != nil {
		s.dropServer()
		return err
	}
	if s.server != nil && s.server.target == target && s.server.encryption == encryption {
		return nil
	}
	s.dropServer()
	if err := s.connect(s.gateway.running, target, encryption); err != nil {
		return err
	}
	s.StartDownstream()
	return nil
}

func (s *Session) admitURL(h *head) (policy.Target, wire.Encryption, error) {
	scheme, authority, _ := h.splitTarget()
	encryption, port := wire.Plain, uint16(80)
	if scheme == "https" || scheme == "wss" {
		encryption, port = wire.TLS, 443
	}
	target, err := s.gateway.AdmitAuthority(authority, port)
	if err != nil {
		return target, encryption, err
	}
	if encryption == wire.Plain && scheme != "http" && scheme != "ws" {
		return target, encryption, errNotProxied
	}
	return target, encryption, s.checkHead(target, h)
}

// forwardChunks rewrites the framing of a chunked body, so that the server cannot see the body end elsewhere.
func (s *Session) forwardChunks() error {
	for {
		s.stopTimer()
		line, err := wire.ReadLine(s.reader, smallBuffer)
		if err != nil {
			return err
		}
		digits, _, _ := strings.Cut(wire.TrimLineEnd(line), ";")
		size, err := strconv.ParseUint(strings.TrimRight(digits, " \t"), 16, 62)
		if err != nil {
			return errMalformedHead
		}
		if size == 0 {
			return s.forwardTrailers()
		}
		if err := s.forwardChunk(int64(size)); err != nil {
			return err
		}
	}
}

func (s *Session) forwardChunk(size int64) error {
	if err := s.Send(fmt.Appendf(nil, "%x\r\n", size)); err != nil {
		return err
	}
	if err := s.relayN(size); err != nil {
		return err
	}
	line, err := wire.ReadLine(s.reader, smallBuffer)
	if err != nil {
		return err
	}
	if wire.TrimLineEnd(line) != "" {
		return errMalformedHead
	}
	return s.Send([]byte("\r\n"))
}

func (s *Session) forwardTrailers() error {
	s.StartTimer()
	trailers, err := readFields(s.reader, wire.MaxHandshake)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(trailers, func(f field) bool { return strings.EqualFold(f.name, "Host") }) {
		return errMalformedHead
	}
	return s.Send(appendFields([]byte("0\r\n"), trailers))
}

// HTTPStatus returns the status for a request that was blocked, or that failed on its way to the server.
func HTTPStatus(cause error) int {
	if IsBlocked(cause) {
		return http.StatusForbidden
	}
	return http.StatusBadGateway
}

// HTTPErrorReply is the ErrorReply for a client that speaks HTTP/1.
func HTTPErrorReply(cause error) []byte {
	const format = "HTTP/1.1 %d %s\r\n" +
		"Content-Type: text/plain; charset=utf-8\r\n" +
		"X-Content-Type-Options: nosniff\r\n" +
		"Content-Length: %d\r\n" +
		"Connection: close\r\n\r\n%s"
	status := HTTPStatus(cause)
	if wire.IsMalformed(cause) || errors.Is(cause, errNotProxied) {
		status = http.StatusBadRequest
	}
	body := "cordon: " + cause.Error() + "\n"
	return fmt.Appendf(nil, format, status, http.StatusText(status), len(body), body)
}
