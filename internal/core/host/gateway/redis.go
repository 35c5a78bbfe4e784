package gateway

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/printable"
)

const errRedis = malformed("a Redis command that is malformed or over 64 KiB, before the login")

// readCommand takes an array of strings, or a line of words.
func readCommand(r *bufio.Reader) (words []string, err error) {
	room := maxHandshake
	header := func(mark string) (line string, number int, err error) {
		data, err := readLine(r, room)
		if room -= len(data); errors.Is(err, errLargeHead) {
			return "", 0, errRedis
		}
		line = withoutEnd(data)
		if digits, found := strings.CutPrefix(line, mark); err != nil || !found {
			return line, -1, err
		} else if number, err = strconv.Atoi(digits); err != nil || number < 0 || number > room-2 {
			return "", 0, errRedis
		}
		return line, number, nil
	}
	line, count, err := header("*")
	if err != nil || count < 0 {
		return strings.Fields(line), err
	}
	for range count {
		_, size, err := header("$")
		if err != nil || size < 0 {
			return nil, cmp.Or(err, error(errRedis))
		}
		word, _, err := readMore(r, nil, size+2)
		if room -= size + 2; err != nil {
			return nil, err
		}
		words = append(words, string(word[:size]))
	}
	return words, nil
}

func redisCommand(words ...string) []byte {
	data := fmt.Appendf(nil, "*%d\r\n", len(words))
	for _, word := range words {
		data = fmt.Appendf(data, "$%d\r\n%s\r\n", len(word), word)
	}
	return data
}

// cutLogin takes the user and the password out of AUTH or HELLO. The server still needs what is left.
func cutLogin(words []string) (user, password string, rest []string, found bool) {
	at := slices.IndexFunc(words, func(word string) bool { return strings.EqualFold(word, "AUTH") })
	switch {
	case at == 0 && len(words) == 2:
		return "", words[1], nil, true
	case at == 0 && len(words) == 3:
		return words[1], words[2], nil, true
	case at >= 2 && strings.EqualFold(words[0], "HELLO") && len(words) >= at+3:
		return words[at+1], words[at+2], slices.Concat(words[:at], words[at+3:]), true
	}
	return "", "", nil, false
}

func redisFarewell(cause error) []byte {
	code := "ERR"
	if refusal, ok := errors.AsType[*Refusal](cause); ok && refusal.Category == "secret" {
		code = "WRONGPASS"
	}
	return []byte("-" + code + " cordon: " + printable.Line(cause.Error()) + "\r\n")
}

func (s *session) serveRedis(c *Credential) error {
	s.farewell = redisFarewell
	for {
		words, err := readCommand(s.reader)
		if err != nil {
			return err
		}
		user, password, rest, found := cutLogin(words)
		if !found {
			_, _ = s.inside.Write([]byte("-NOAUTH Authentication required.\r\n"))
			continue
		} else if !c.isPlaceholder(password) || (user != "" && user != cmp.Or(c.Database.user(), "default")) {
			return s.refuseLogin(c)
		}
		if err := s.connectDatabase(c, func(ctx context.Context, conn net.Conn) (net.Conn, error) { return s.logInToRedis(ctx, conn, c) }); err != nil {
			return err
		}
		if s.farewell = nil; rest == nil {
			_, err = s.inside.Write([]byte("+OK\r\n"))
		} else {
			err = s.send(redisCommand(rest...))
		}
		if s.startReturn(); err != nil {
			return err
		}
		return s.pass(unlimited)
	}
}

func (g *Gateway) logInToRedis(ctx context.Context, conn net.Conn, c *Credential) (_ net.Conn, err error) {
	if c.Database.mode != "disable" {
		if conn, err = g.secureDatabase(ctx, conn, c.Database); err != nil {
			return nil, err
		}
	}
	if c.Real == "" {
		return conn, nil
	}
	words := []string{"AUTH", c.Database.user(), c.Real}
	if words[1] == "" || words[1] == "default" {
		words = []string{"AUTH", c.Real} // which is all that servers before version 6 take
	}
	if _, err := conn.Write(redisCommand(words...)); err != nil {
		return nil, err
	}
	// The reply is not passed on, as a server that does not know the command quotes it.
	if reply, err := readLine(bufio.NewReader(byteWise{conn}), smallBuffer); err != nil || withoutEnd(reply) != "+OK" {
		return nil, fmt.Errorf("%s did not accept the user and password of the credential %s", c.Database.Target, c.Name)
	}
	return newMaskedConn(conn, c.Real), nil
}

// maskedConn blanks out a string that is the password, as CONFIG GET would send one. It holds back
// each unfinished string of that length, whatever is in it, so a whole reply never waits and a guess learns nothing.
type maskedConn struct {
	net.Conn
	lead, password []byte
	// seen is the end of what has been returned, and then the rest of what has arrived.
	seen     []byte
	returned int
	err      error
}

func newMaskedConn(conn net.Conn, password string) *maskedConn {
	return &maskedConn{Conn: conn, lead: fmt.Appendf(nil, "$%d\r\n", len(password)), password: []byte(password)}
}

func (m *maskedConn) CloseWrite() error {
	closeWrite(m.Conn)
	return nil
}

// mask returns how much of seen is settled.
func (m *maskedConn) mask() int {
	for at := 0; ; {
		next := bytes.Index(m.seen[at:], m.lead)
		if next < 0 {
			return len(m.seen)
		}
		at += next + len(m.lead)
		rest := m.seen[at:min(at+len(m.password), len(m.seen))]
		if subtle.ConstantTimeCompare(rest, m.password) == 1 {
			copy(rest, bytes.Repeat([]byte("*"), len(m.password)))
		} else if len(rest) < len(m.password) && !bytes.Contains(rest, []byte("\r\n")) {
			return at
		}
	}
}

func (m *maskedConn) Read(buffer []byte) (int, error) {
	for {
		if size := copy(buffer, m.seen[m.returned:max(m.mask(), m.returned)]); size > 0 || len(buffer) == 0 {
			m.returned += size
			done := max(m.returned-len(m.lead), 0)
			m.seen, m.returned = append(m.seen[:0], m.seen[done:]...), m.returned-done
			return size, nil
		} else if m.err != nil {
			return 0, m.err
		}
		var size int
		size, m.err = m.Conn.Read(buffer)
		m.seen = append(m.seen, buffer[:size]...)
	}
}
