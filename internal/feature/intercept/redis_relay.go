package intercept

import (
	"bufio"
	"io"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/host/gateway/wire"
)

const errUncheckableRedis = wire.MalformedError("a Redis command that is malformed, or whose name is in quotes")

// relayRedis passes commands on until the client ends, or tries to log in with a password of its own.
func (s *databaseSession) relayRedis() error {
	fromClient, _ := s.Client()
	toServer := bufio.NewWriterSize(writerFunc(s.Send), copyBufferSize)
	// What has been checked is sent before each wait for more.
	from := bufio.NewReaderSize(readerFunc(func(buffer []byte) (int, error) {
		if err := toServer.Flush(); err != nil {
			return 0, err
		}
		return fromClient.Read(buffer)
	}), copyBufferSize)
	for {
		words, err := relayCommand(toServer, from)
		if err != nil {
			return err
		}
		if words == nil {
			continue
		}
		if _, password, _, found := cutLogin(words); found && !s.credential.isPlaceholder(password) {
			return s.blockLogin()
		}
		_, _ = toServer.Write(redisCommand(words...)) // an error comes again with the next flush
	}
}

// relayCommand copies one command of any size. If that may be a login, it returns the words instead.
func relayCommand(to io.Writer, from *bufio.Reader) (login []string, err error) {
	mayLogIn := func(name string) bool { return strings.EqualFold(name, "AUTH") || strings.EqualFold(name, "HELLO") }
	line, err := wire.ReadLine(from, wire.MaxHandshake)
	if err != nil {
		return nil, err
	}
	if line[0] != '*' {
		words := strings.Fields(string(line))
		if len(words) > 0 && strings.ContainsAny(words[0], "\"'\x00") {
			return nil, errUncheckableRedis
		} else if len(words) > 0 && mayLogIn(words[0]) {
			return words, nil
		}
		_, err = to.Write(line)
		return nil, err
	}
	count, err := redisNumber(line, "*")
	for i, room := 0, wire.MaxHandshake; i < count && err == nil; i++ {
		var header, word []byte
		var size int
		if header, err = wire.ReadLine(from, wire.MaxHandshake); err != nil {
			return nil, err
		}
		if size, err = redisNumber(header, "$"); err != nil {
			return nil, err
		}
		name, _ := from.Peek(min(size, len("HELLO")))
		if login == nil && (i > 0 || size > len(name) || !mayLogIn(string(name))) {
			_, _ = to.Write(append(line, header...))
			line = nil
			_, err = io.CopyN(to, from, int64(size)+2)
		} else if room -= size + 2; room < 0 {
			return nil, errUncheckableRedis
		} else if word, _, err = wire.ReadMore(from, nil, size+2); err == nil {
			login = append(login, string(word[:size]))
		}
	}
	return login, err
}

// redisNumber reads a header in its one plain spelling, so that the server cannot see a command end elsewhere.
func redisNumber(line []byte, mark string) (int, error) {
	number, err := strconv.ParseUint(wire.TrimLineEnd(line[1:]), 10, 31)
	if err != nil || string(line) != mark+strconv.FormatUint(number, 10)+"\r\n" {
		return 0, errUncheckableRedis
	}
	return int(number), nil
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(buffer []byte) (int, error) { return f(buffer) }

type writerFunc func([]byte) error

func (f writerFunc) Write(data []byte) (int, error) { return len(data), f(data) }
