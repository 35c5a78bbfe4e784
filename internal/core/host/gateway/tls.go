package gateway

import (
	"bytes"
	"io"
	"time"

	"github.com/cordon/cordon/internal/core/host/policy"
)

// From RFC 8446 and RFC 6066.
const (
	recordHeaderSize = 5
	recordFirst      = 20
	recordHandshake  = 22
	recordLast       = 23

	handshakeHeaderSize = 4
	clientHello         = 1
	extensionServerName = 0

	// retryRandom marks a ServerHello as a request for a second ClientHello.
	retryRandom = "\xcf\x21\xad\x74\xe5\x9a\x61\x11\xbe\x1d\x8c\x02\x1e\x65\xb8\x91\xc2\xa2\x11\x16\x7a\xbb\x8c\x5e\x07\x9e\x09\xe2\xc8\xa8\x33\x9c"
	// accessDenied is a fatal alert.
	accessDenied = "\x15\x03\x03\x00\x02\x02\x31"
)

const errHello = malformed("a TLS hello that is malformed or over 64 KiB")

func asksForSecondHello(greeting []byte) bool {
	const randomAt = recordHeaderSize + handshakeHeaderSize + 2
	return len(greeting) > randomAt && bytes.HasPrefix(greeting[randomAt:], []byte(retryRandom))
}

// startsTLS takes in what lenient servers do: any record first, odd versions, and the hello of SSL 2.
func (s *session) startsTLS() bool {
	target := s.tunnel.target
	switch first, _ := s.reader.Peek(1); {
	case first[0] >= recordFirst && first[0] <= recordLast:
		s.startClock()
		start, err := s.reader.Peek(2)
		s.stopClock()
		return err == nil && (start[1] == 3 || (start[1] < 0x10 && target.IsWeb()))
	case first[0] >= 0x80 && target.Port == 443 && s.tunnel.Sent == 0:
		s.startClock()
		start, err := s.reader.Peek(4)
		s.stopClock()
		return err == nil && start[2] == clientHello && start[3] == 3
	}
	return false
}

func (s *session) forwardTLS() error {
	s.farewell = func(error) []byte { return []byte(accessDenied) }
	if err := s.forwardHello(); err != nil {
		return err
	}
	// A second hello could give another name. Only the server's answer tells one from an encrypted record.
	for {
		s.stopClock()
		header, err := s.reader.Peek(recordHeaderSize)
		if err != nil || header[0] < recordFirst || header[0] > recordLast || (s.isGreeted(0) && !s.tunnel.wantsSecondHello) {
			return s.pass(unlimited)
		}
		switch {
		case header[0] != recordHandshake:
			err = s.pass(int64(recordHeaderSize + recordSize(header)))
		case !s.isGreeted(s.handshakeTimeout):
			err = errHello
		case s.tunnel.wantsSecondHello:
			err, s.tunnel.wantsSecondHello = s.forwardHello(), false
		}
		if err != nil {
			return err
		}
	}
}

func (s *session) isGreeted(patience time.Duration) bool {
	select {
	case <-s.tunnel.greeted:
		return true
	default:
	}
	select {
	case <-s.tunnel.greeted:
		return true
	case <-time.After(patience):
		return false
	}
}

func (s *session) forwardHello() error {
	s.startClock()
	records, name, err := readHello(s.reader)
	switch target := s.tunnel.target; {
	case err != nil:
	case name != "":
		given, _ := policy.ParseTarget(name, 0)
		err = s.checkName(target, given, name, "TLS name")
	case target.Port == 443 && !target.Addr.IsValid():
		// Clients of databases and mail often give none, but every web client does.
		err = s.refuse("TLS with no server name, on a connection to "+target.String(), "have the client send the name (SNI); no flag allows it without", policy.Grant{})
	}
	if err != nil {
		return err
	}
	return s.send(records)
}

func recordSize(header []byte) int { return int(header[3])<<8 | int(header[4]) }

// readHello returns the records of a ClientHello, and its server name if it has one.
func readHello(r io.Reader) (records []byte, name string, err error) {
	var message []byte
	for size := handshakeHeaderSize; len(message) < size; {
		var header, body []byte
		if records, header, err = readMore(r, records, recordHeaderSize); err != nil {
			return nil, "", err
		} else if header[0] != recordHandshake || recordSize(header) == 0 || len(records)+recordSize(header) > maxHandshake {
			return nil, "", errHello
		} else if records, body, err = readMore(r, records, recordSize(header)); err != nil {
			return nil, "", err
		}
		if message = append(message, body...); len(message) >= handshakeHeaderSize {
			if size = handshakeHeaderSize + frameSize(message[1:]); message[0] != clientHello || size > maxHandshake || len(message) > size {
				return nil, "", errHello
			}
		}
	}
	name, err = serverName(message[handshakeHeaderSize:])
	return records, name, err
}

// cursor reads TLS's vectors. Once it has run short, it gives nothing more.
type cursor struct {
	data   []byte
	broken *bool
}

func (c *cursor) take(size int) []byte {
	if *c.broken = *c.broken || size > len(c.data); *c.broken {
		c.data = nil
		return nil
	}
	taken := c.data[:size]
	c.data = c.data[size:]
	return taken
}

func (c *cursor) number(size int) (value int) {
	for _, b := range c.take(size) {
		value = value<<8 | int(b)
	}
	return value
}

func (c *cursor) vector(sizeOfSize int) *cursor {
	return &cursor{c.take(c.number(sizeOfSize)), c.broken}
}

// serverName refuses a hello with two names, since servers differ on which counts.
func serverName(body []byte) (name string, err error) {
	const versionAndRandom = 34
	hello := &cursor{body, new(bool)}
	hello.take(versionAndRandom)
	hello.vector(1) // the session
	hello.vector(2) // cipher suites
	hello.vector(1) // compression methods
	if len(hello.data) > 0 {
		for extensions := hello.vector(2); len(extensions.data) > 0; {
			kind, extension := extensions.number(2), extensions.vector(2)
			if kind != extensionServerName {
				continue
			}
			isSecond, list := name != "", extension.vector(2)
			nameType := list.number(1)
			if name = string(list.vector(2).data); isSecond || nameType != 0 || name == "" || len(list.data)+len(extension.data) > 0 {
				return "", errHello
			}
		}
	}
	if *hello.broken || len(hello.data) > 0 {
		return "", errHello
	}
	return name, nil
}
