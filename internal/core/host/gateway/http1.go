package gateway

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
)

// forwardRequest serves one request, of whose first line the server has had sent
// bytes. It reports whether another protocol may follow.
func (s *session) forwardRequest(firstLine []byte, sent int) (isOpen bool, err error) {
	s.farewell = httpFarewell
	s.startClock()
	h, err := readHead(firstLine, s.reader)
	if err != nil {
		return false, err
	}
	switch scheme, authority, _ := h.splitTarget(); {
	case s.proxying && sent == 0 && h.method == http.MethodConnect:
		return true, s.openTunnel(authority)
	case s.proxying && sent == 0 && scheme != "":
		err = s.steer(h)
		firstLine = h.firstLine()
	case s.tunnel == nil:
		err = errNotProxied
	default:
		err = s.checkHead(s.tunnel.target, h)
	}
	if err == nil {
		err = s.send(appendFields(firstLine[sent:], h.fields))
	}
	if err == nil && h.length == chunked {
		err = s.forwardChunks()
	} else if err == nil {
		err = s.pass(h.length)
	}
	return len(h.values("Upgrade")) > 0 || h.method == http.MethodConnect, err
}

var errNotProxied = errors.New("this is a proxy; send CONNECT, or a request for a full http:// or https:// URL")

func (s *session) checkHead(target policy.Target, h *head) error {
	if _, authority, _ := h.splitTarget(); authority != "" {
		if err := s.checkAuthority(target, authority, "host in a request's URL"); err != nil {
			return err
		}
	}
	if hosts := h.values("Host"); len(hosts) > 0 && hosts[0] != "" {
		return s.checkAuthority(target, hosts[0], "Host header")
	}
	return nil
}

func (s *session) openTunnel(authority string) error {
	s.retire()
	target, err := s.admitAuthority(authority, 0)
	if err == nil {
		err = s.connect(s.running, target, false)
	}
	if err == nil {
		s.proxying, s.farewell = false, nil
		_, err = s.inside.Write([]byte("HTTP/1.1 200 Connection established\r\n\r\n"))
		s.startReturn()
	}
	return err
}

// steer connects to the server of a request for a full URL, and makes it a request to that server.
func (s *session) steer(h *head) error {
	scheme, authority, rest := h.splitTarget()
	secured, port := scheme == "https" || scheme == "wss", uint16(80)
	if secured {
		port = 443
	}
	target, err := s.admitAuthority(authority, port)
	if err == nil && !secured && scheme != "http" && scheme != "ws" {
		err = errNotProxied
	} else if err == nil {
		err = s.checkHead(target, h)
	}
	if t := s.tunnel; t != nil && (err != nil || t.target != target || t.secured != secured) {
		s.retire()
	}
	if err == nil && s.tunnel == nil {
		if err = s.connect(s.running, target, secured); err == nil {
			s.startReturn()
		}
	}
	h.target = rest
	h.drop("Proxy-Connection")
	h.drop("Proxy-Authorization")
	if len(h.values("Host")) == 0 {
		h.fields = append(h.fields, field{"Host", authority})
	}
	return err
}

// forwardChunks writes the framing anew, so that the server cannot see the body end elsewhere.
func (s *session) forwardChunks() error {
	for {
		s.stopClock()
		line, err := readLine(s.reader, smallBuffer)
		if err != nil {
			return err
		}
		digits, _, _ := strings.Cut(withoutEnd(line), ";")
		size, err := strconv.ParseUint(strings.TrimRight(digits, " \t"), 16, 62)
		if err != nil {
			return errHead
		} else if size == 0 {
			break
		}
		if err = s.send(fmt.Appendf(nil, "%x\r\n", size)); err == nil {
			err = s.pass(int64(size))
		}
		if err == nil {
			line, err = readLine(s.reader, smallBuffer)
		}
		if err == nil && withoutEnd(line) != "" {
			err = errHead
		} else if err == nil {
			err = s.send([]byte("\r\n"))
		}
		if err != nil {
			return err
		}
	}
	s.startClock()
	trailers, err := readFields(s.reader, maxHandshake)
	if err != nil {
		return err
	} else if slices.ContainsFunc(trailers, func(f field) bool { return strings.EqualFold(f.name, "Host") }) {
		return errHead
	}
	return s.send(appendFields([]byte("0\r\n"), trailers))
}

func httpFarewell(cause error) []byte {
	status := failureStatus(cause)
	if _, isMalformed := errors.AsType[malformed](cause); isMalformed || errors.Is(cause, errNotProxied) {
		status = http.StatusBadRequest
	}
	body := "cordon: " + cause.Error() + "\n"
	return fmt.Appendf(nil, "HTTP/1.1 %d %s\r\nContent-Type: text/plain; charset=utf-8\r\nX-Content-Type-Options: nosniff\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s",
		status, http.StatusText(status), len(body), body)
}
