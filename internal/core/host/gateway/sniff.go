package gateway

// One server often hosts many sites, and picks among them by a name that the client sends: the TLS server name, a Host
// header, or an HTTP/2 authority. So after connecting, the gateway keeps reading for as long as the client could send
// such a name, and refuses any but the host that was judged.

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/cordon/cordon/internal/core/host/gateway/wire"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// checkName refuses a name that the client sends to target's server, unless it is target's own. spelling is the name
// as it was sent, and source says where it stood.
func (g *Gateway) checkName(target, given policy.Target, spelling, source string) error {
	given.Port = target.Port
	if given.Name != "" && (given.Name == target.Name || g.mayNameByAddress(target, given)) {
		return nil
	}
	spelling = printable.Short(spelling, maxQuoted)
	g.log.add(Connection{Host: cmp.Or(given.Name, spelling), Port: target.Port, Verdict: Blocked})
	return g.Block(spelling+" on a connection to "+target.String(),
		"the "+source+" must be the host that is connected to; no flag allows another")
}

// mayNameByAddress lets a client that connected to an address send a name that it could have asked for, unless that
// would get around the checks on that name's requests.
func (g *Gateway) mayNameByAddress(target, given policy.Target) bool {
	return target.Addr.IsValid() && g.Policy.Reaches(given) && (g.interceptor == nil || !g.interceptor.Covers(given))
}

// CheckAuthority refuses a HOST or HOST:PORT that a client sends to target's server, if it names another host. source
// says where the text stood, such as "Host header".
func (g *Gateway) CheckAuthority(target policy.Target, text, source string) error {
	given, _ := policy.ParseAuthority(text, target.Port)
	return g.checkName(target, given, text, source)
}

// firstLine is a line from the client. The server has had its first sent bytes already; see sniffLine.
type firstLine struct {
	text []byte
	sent int
}

func (l firstLine) unsent() []byte { return l.text[l.sent:] }

// forward sends the client's stream to the server, and checks each host name in it. A stream that no TLS or HTTP server
// would accept passes unchanged.
func (s *Session) forward() error {
	// Any protocol may follow at the start of a tunnel, and after a request to upgrade. Otherwise only HTTP/1 may.
	anyProtocol := !s.isHTTPProxy
	for {
		if !s.isHTTPProxy && s.gateway.IsHostPort(s.server.target) {
			return s.Relay()
		}
		if s.server != nil {
			s.stopTimer()
		}
		if _, err := s.reader.Peek(1); err != nil {
			return err
		}
		var line firstLine
		var err error
		switch {
		case !anyProtocol:
			s.StartTimer()
			line.text, err = wire.ReadLine(s.reader, wire.MaxHandshake)
		case s.startsTLS():
			return s.forwardTLS()
		default:
			line, err = s.sniffLine()
		}
		switch {
		case err != nil:
		case len(bytes.TrimSpace(line.text)) == 0:
			if anyProtocol {
				err = s.Send(line.unsent())
			}
		case anyProtocol && !s.startsRequest(line.text):
			return s.forwardOther(line)
		case !s.isHTTPProxy && string(line.text) == http2FirstLine:
			return s.forwardHTTP2(line)
		default:
			anyProtocol, err = s.forwardRequest(line)
		}
		if err != nil {
			return err
		}
	}
}

// sniffLine reads up to a line ending or a NUL. Some protocols send neither before they wait for an answer, so an
// unfinished line is sent on as it arrives. That is safe, as no server acts on a request's first line before its end.
func (s *Session) sniffLine() (firstLine, error) {
	var line []byte
	for {
		if _, err := s.reader.Peek(1); err != nil {
			return firstLine{}, err
		}
		sent := len(line)
		chunk, _ := s.reader.Peek(s.reader.Buffered())
		line = append(line, chunk...)
		hasMethod := startsWithMethod(line)
		end := bytes.IndexByte(chunk, '\n')
		if nul := bytes.IndexByte(chunk, 0); nul >= 0 && (end < 0 || nul < end) && !hasMethod {
			end = nul
		}
		if end >= 0 {
			_, _ = s.reader.Discard(end + 1)
			return firstLine{line[:sent+end+1], sent}, nil
		}
		if hasMethod && s.server.target.IsWeb() {
			s.StartTimer()
			if len(line) > wire.MaxHandshake {
				s.errorReply = HTTPErrorReply
				return firstLine{}, wire.ErrTooLong
			}
		}
		if err := s.Send(chunk); err != nil {
			return firstLine{}, err
		}
		_, _ = s.reader.Discard(len(chunk))
		if len(line) > 2*wire.MaxHandshake {
			// Drop the middle. The rest is still too long for a request, and still starts and ends as the line does.
			line = append(line[:wire.MaxHandshake], line[len(line)-wire.MaxHandshake/2:]...)
		}
	}
}

var httpMethods = []string{"GET", "HEAD", "POST", "PUT", "DELETE", "CONNECT", "OPTIONS", "TRACE", "PATCH"}

func startsWithMethod(line []byte) bool {
	const longest = len("CONNECT ")
	line = bytes.TrimLeft(line, " \t\r")
	end := bytes.IndexAny(line[:min(len(line), longest)], " \t")
	return end > 0 && slices.Contains(httpMethods, strings.ToUpper(string(line[:end])))
}

// startsRequest errs toward yes, as servers are lenient. Other protocols have a GET too, but not on a web port.
func (s *Session) startsRequest(line []byte) bool {
	return isRequestLine(line) || (s.server.target.IsWeb() && len(methodAndArguments(line)) > 0 && mayBeRequest(line))
}

// isRequestLine is true for a method, anything, and an HTTP version.
func isRequestLine(line []byte) bool {
	words := methodAndArguments(line)
	return len(words) > 0 && strings.HasPrefix(words[len(words)-1], "HTTP/")
}

// methodAndArguments returns the words of a whole line in upper case, or nil unless they are a token and something
// more.
func methodAndArguments(line []byte) []string {
	words := strings.Fields(strings.ToUpper(string(line)))
	if !bytes.HasSuffix(line, []byte("\n")) || len(words) < 2 || !httpguts.ValidHeaderFieldName(words[0]) {
		return nil
	}
	return words
}

// mayBeRequest is true for a verb and a path. Some web servers ask for no more, but memcached and RTSP also begin so.
func mayBeRequest(line []byte) bool {
	words := strings.Fields(strings.ToUpper(string(line)))
	if len(words) < 2 || strings.Trim(words[0], "ABCDEFGHIJKLMNOPQRSTUVWXYZ-_") != "" {
		return false
	}
	hasTarget := words[1][0] == '/' || words[1] == "*" || strings.Contains(words[1], "://") || words[0] == "CONNECT"
	isVersion := func(word string) bool { return strings.HasPrefix(word, "HTTP/") }
	return hasTarget || slices.ContainsFunc(words[1:], isVersion)
}

// forwardOther serves a protocol that is not HTTP. If a lenient web server might take it for HTTP, every line is
// checked for a Host header.
func (s *Session) forwardOther(line firstLine) (err error) {
	if !mayBeRequest(line.text) {
		if err := s.Send(line.unsent()); err != nil {
			return err
		}
		return s.Relay()
	}
	for err == nil {
		name, value, found := strings.Cut(string(line.text), ":")
		if found && strings.EqualFold(strings.TrimSpace(name), "Host") {
			err = s.gateway.CheckAuthority(s.server.target, strings.TrimSpace(value), "Host header")
		} else if isRequestLine(line.text) {
			err = errMalformedHead
		}
		if err == nil {
			err = s.Send(line.unsent())
		}
		s.stopTimer()
		if err == nil {
			line, err = s.sniffLine()
		}
	}
	return err
}
