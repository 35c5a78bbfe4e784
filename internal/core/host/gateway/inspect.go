package gateway

import (
	"bytes"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// forward sends the client's side to the server, and checks each name that it
// gives there. A stream that no TLS or HTTP server would take passes as it is.
func (s *session) forward() error {
	// The protocol is open at the start of a tunnel, and after a request to upgrade.
	for isOpen := !s.proxying; ; {
		if !s.proxying && s.isHostPort(s.tunnel.target) {
			return s.pass(unlimited)
		} else if s.tunnel != nil {
			s.stopClock()
		}
		if _, err := s.reader.Peek(1); err != nil {
			return err
		}
		var line []byte
		var sent int
		var err error
		switch {
		case !isOpen:
			s.startClock()
			line, err = readLine(s.reader, maxHandshake)
		case s.startsTLS():
			return s.forwardTLS()
		default:
			line, sent, err = s.sniff()
		}
		switch {
		case err != nil:
		case len(bytes.TrimSpace(line)) == 0:
			if isOpen {
				err = s.send(line[sent:])
			}
		case isOpen && !isRequestLine(line, s.tunnel.target.IsWeb()):
			return s.forwardOther(line, sent)
		case !s.proxying && string(line) == http2Line:
			return s.forwardHTTP2(sent)
		default:
			isOpen, err = s.forwardRequest(line, sent)
		}
		if err != nil {
			return err
		}
	}
}

// sniff reads up to the end of a line or a NUL. Some protocols send neither
// before they wait for an answer, so what comes earlier is sent on: no server
// acts on a request's first line before it ends. sent says how much that was.
func (s *session) sniff() (line []byte, sent int, err error) {
	for {
		if _, err := s.reader.Peek(1); err != nil {
			return nil, 0, err
		}
		chunk, _ := s.reader.Peek(s.reader.Buffered())
		line = append(line, chunk...)
		hasMethod := startsWithMethod(line)
		end := bytes.IndexByte(chunk, '\n')
		if nul := bytes.IndexByte(chunk, 0); nul >= 0 && (end < 0 || nul < end) && !hasMethod {
			end = nul
		}
		if end >= 0 {
			_, _ = s.reader.Discard(end + 1)
			return line[:sent+end+1], sent, nil
		}
		if hasMethod && s.tunnel.target.IsWeb() {
			if s.startClock(); len(line) > maxHandshake {
				s.farewell = httpFarewell
				return nil, 0, errLargeHead
			}
		}
		if err := s.send(chunk); err != nil {
			return nil, 0, err
		}
		_, _ = s.reader.Discard(len(chunk))
		if len(line) > 2*maxHandshake {
			// What is left is still too long for a request, and still ends as the line does.
			line = append(line[:maxHandshake], line[len(line)-maxHandshake/2:]...)
		}
		sent = len(line)
	}
}

var methods = []string{"GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"}

func startsWithMethod(line []byte) bool {
	const longest = 8
	line = bytes.TrimLeft(line, " \t\r")
	end := bytes.IndexAny(line[:min(len(line), longest)], " \t")
	return end > 0 && slices.Contains(methods, strings.ToUpper(string(line[:end])))
}

// isRequestLine errs toward yes, as servers are lenient. Other protocols have a GET too, but not on a web port.
func isRequestLine(line []byte, isWeb bool) bool {
	words := strings.Fields(strings.ToUpper(string(line)))
	if !bytes.HasSuffix(line, []byte("\n")) || len(words) < 2 || !httpguts.ValidHeaderFieldName(words[0]) {
		return false
	}
	return strings.HasPrefix(words[len(words)-1], "HTTP/") || (isWeb && mayBeRequest(line))
}

// mayBeRequest is true for a verb and a path. Some servers ask for no more, but that is also how memcached or RTSP begin.
func mayBeRequest(line []byte) bool {
	words := strings.Fields(strings.ToUpper(string(line)))
	return len(words) > 1 && strings.Trim(words[0], "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_") == "" &&
		(words[1][0] == '/' || words[1] == "*" || strings.Contains(words[1], "://") || words[0] == "CONNECT" ||
			slices.ContainsFunc(words[1:], func(word string) bool { return strings.HasPrefix(word, "HTTP/") }))
}

// forwardOther serves a protocol that is not HTTP. If a web server might take it for that, each line is checked for a host.
func (s *session) forwardOther(line []byte, sent int) (err error) {
	if !mayBeRequest(line) {
		if err := s.send(line[sent:]); err != nil {
			return err
		}
		return s.pass(unlimited)
	}
	for ; err == nil; line, sent, err = s.sniff() {
		if name, value, found := strings.Cut(string(line), ":"); found && strings.EqualFold(strings.TrimSpace(name), "Host") {
			err = s.checkAuthority(s.tunnel.target, strings.TrimSpace(value), "Host header")
		} else if isRequestLine(line, false) {
			err = errHead
		}
		if err == nil {
			err = s.send(line[sent:])
		}
		if s.stopClock(); err != nil {
			break
		}
	}
	return err
}
