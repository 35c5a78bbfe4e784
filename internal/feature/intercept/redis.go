package intercept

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

	"github.com/cordon/cordon/internal/core/host/gateway/wire"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

const (
	redisDefaultUser = "default"

	errMalformedRedis = wire.MalformedError("a Redis command that is malformed or over 64 KiB, before the login")
)

func (s *databaseSession) serveRedis() error {
	s.SetErrorReply(redisErrorReply)
	_, toClient := s.Client()
	hello, err := s.checkRedisClient()
	if err != nil {
		return err
	}
	if err := s.connect(s.logInToRedis); err != nil {
		return err
	}
	s.SetErrorReply(nil)
	if hello == nil {
		_, err = toClient.Write([]byte("+OK\r\n"))
	} else {
		err = s.Send(redisCommand(hello...))
	}
	s.StartDownstream()
	if err != nil {
		return err
	}
	return s.relayRedis()
}

// checkRedisClient reads commands until one logs in, and checks that login. If it came in a HELLO command, the rest of
// that command is returned, for the server.
func (s *databaseSession) checkRedisClient() (hello []string, err error) {
	fromClient, toClient := s.Client()
	c := s.credential
	for {
		words, err := readCommand(fromClient)
		if err != nil {
			return nil, err
		}
		user, password, hello, found := cutLogin(words)
		if !found {
			_, _ = toClient.Write([]byte("-NOAUTH Authentication required.\r\n"))
			continue
		}
		if !c.isPlaceholder(password) || (user != "" && user != cmp.Or(c.Database.user(), redisDefaultUser)) {
			return nil, s.blockLogin()
		}
		return hello, nil
	}
}

// readCommand reads an array of strings, or a line of words, of at most 64 KiB.
func readCommand(r *bufio.Reader) (words []string, err error) {
	room := wire.MaxHandshake
	// readHeader reads a line, and the number that follows its mark. The number is -1 if the line has no such mark.
	readHeader := func(mark string) (line string, number int, err error) {
		data, err := wire.ReadLine(r, room)
		if errors.Is(err, wire.ErrTooLong) {
			return "", 0, errMalformedRedis
		}
		room -= len(data)
		line = wire.TrimLineEnd(data)
		digits, found := strings.CutPrefix(line, mark)
		if err != nil || !found {
			return line, -1, err
		}
		if number, err = strconv.Atoi(digits); err != nil || number < 0 || number > room-2 {
			return "", 0, errMalformedRedis
		}
		return line, number, nil
	}
	line, count, err := readHeader("*")
	if err != nil || count < 0 {
		return strings.Fields(line), err
	}
	for range count {
		_, size, err := readHeader("$")
		if err != nil || size < 0 {
			return nil, cmp.Or(err, error(errMalformedRedis))
		}
		word, _, err := wire.ReadMore(r, nil, size+2)
		if err != nil {
			return nil, err
		}
		room -= size + 2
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

// cutLogin takes the user and the password out of AUTH or HELLO. rest is what remains of a HELLO.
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

func redisErrorReply(cause error) []byte {
	code := "ERR"
	if isBlockedLogin(cause) {
		code = "WRONGPASS"
	}
	return []byte("-" + code + " cordon: " + printable.Line(cause.Error()) + "\r\n")
}

func (s *databaseSession) logInToRedis(ctx context.Context, conn net.Conn) (_ net.Conn, err error) {
	c := s.credential
	if c.Database.sslMode != sslDisable {
		if conn, err = s.startTLS(ctx, conn); err != nil {
			return nil, err
		}
	}
	if c.Real == "" {
		return conn, nil
	}
	words := []string{"AUTH", c.Database.user(), c.Real}
	if words[1] == "" || words[1] == redisDefaultUser {
		words = []string{"AUTH", c.Real} // the only form that servers before version 6 accept
	}
	if _, err := conn.Write(redisCommand(words...)); err != nil {
		return nil, err
	}
	// The reply is not passed on, as a server that does not know the command quotes it.
	const maxReply = 8 << 10
	reply, err := wire.ReadLine(wire.NoReadAhead(conn), maxReply)
	if err != nil || wire.TrimLineEnd(reply) != "+OK" {
		const format = "%s did not accept the user and password of the credential %s"
		return nil, fmt.Errorf(format, c.Database.Target, c.Name)
	}
	return newMaskedConn(conn, c.Real), nil
}

// maskedConn replaces the password with stars where the server sends it as a whole string, as CONFIG GET does. It holds
// back every unfinished string of the password's length, whatever its content. So a complete reply never waits, and the
// timing tells a client nothing about a guess.
type maskedConn struct {
	net.Conn
	// lead is the header of a string that is as long as the password.
	lead, password []byte
	// seen holds the last bytes that were returned, in case a lead starts there, and then the bytes not yet returned.
	seen     []byte
	returned int
	err      error
}

func newMaskedConn(conn net.Conn, password string) *maskedConn {
	return &maskedConn{Conn: conn, lead: fmt.Appendf(nil, "$%d\r\n", len(password)), password: []byte(password)}
}

func (m *maskedConn) CloseWrite() error {
	wire.CloseWrite(m.Conn)
	return nil
}

// mask hides the password in seen, and returns how many bytes of seen are final.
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
		final := max(m.mask(), m.returned)
		size := copy(buffer, m.seen[m.returned:final])
		if size > 0 || len(buffer) == 0 {
			m.returned += size
			done := max(m.returned-len(m.lead), 0)
			m.seen = append(m.seen[:0], m.seen[done:]...)
			m.returned -= done
			return size, nil
		}
		if m.err != nil {
			return 0, m.err
		}
		size, m.err = m.Conn.Read(buffer)
		m.seen = append(m.seen, buffer[:size]...)
	}
}
