package gateway

import (
	"bytes"
	"slices"
	"strings"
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
			if err = s.send(line[sent:]); err == nil {
				return s.pass(unlimited)
			}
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
	if !bytes.HasSuffix(line, []byte("\n")) {
		return false
	} else if isWeb && startsWithMethod(line) {
		return true
	}
	words := bytes.Fields(line)
	return len(words) > 1 && slices.ContainsFunc(words[1:], func(word []byte) bool { return bytes.HasPrefix(bytes.ToUpper(word), []byte("HTTP/")) })
}
