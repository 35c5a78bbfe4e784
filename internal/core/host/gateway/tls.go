package gateway

import (
	"bytes"
	"io"
	"time"

	"golang.org/x/crypto/cryptobyte"

	"github.com/cordon/cordon/internal/core/host/gateway/wire"
	"github.com/cordon/cordon/internal/core/host/policy"
)

// From RFC 8446 and RFC 6066.
const (
	recordHeaderSize = 5
	firstRecordType  = 20
	recordHandshake  = 22
	lastRecordType   = 23

	handshakeHeaderSize = 4
	clientHello         = 1
	extensionServerName = 0

	// retryRandom marks a ServerHello as a request for a second ClientHello.
	retryRandom = "\xcf\x21\xad\x74\xe5\x9a\x61\x11\xbe\x1d\x8c\x02\x1e\x65\xb8\x91" +
		"\xc2\xa2\x11\x16\x7a\xbb\x8c\x5e\x07\x9e\x09\xe2\xc8\xa8\x33\x9c"
	// accessDenied is a fatal alert.
	accessDenied = "\x15\x03\x03\x00\x02\x02\x31"
)

const errMalformedHello = wire.MalformedError("a TLS hello that is malformed or over 64 KiB")

func isRecordType(b byte) bool { return b >= firstRecordType && b <= lastRecordType }

func recordSize(header []byte) int { return int(header[3])<<8 | int(header[4]) }

func asksForSecondHello(greeting []byte) bool {
	const randomAt = recordHeaderSize + handshakeHeaderSize + 2
	return len(greeting) > randomAt && bytes.HasPrefix(greeting[randomAt:], []byte(retryRandom))
}

// startsTLS is true for whatever a lenient server takes for TLS: any type of record first, an odd version, or the hello
// of SSL 2.
func (s *Session) startsTLS() bool {
	target := s.server.target
	first, _ := s.reader.Peek(1)
	switch {
	case isRecordType(first[0]):
		start, err := s.peekInTime(2)
		return err == nil && (start[1] == 3 || (start[1] < 0x10 && target.IsWeb()))
	case first[0] >= 0x80 && target.Port == 443 && s.server.entry.Sent == 0:
		start, err := s.peekInTime(4)
		return err == nil && start[2] == clientHello && start[3] == 3
	}
	return false
}

func (s *Session) peekInTime(size int) ([]byte, error) {
	s.StartTimer()
	defer s.stopTimer()
	return s.reader.Peek(size)
}

// forwardTLS checks the server name in the client's hello, and relays the rest.
func (s *Session) forwardTLS() error {
	s.errorReply = func(error) []byte { return []byte(accessDenied) }
	err := s.forwardHello()
	// A second hello could give another name. Only the server's answer tells whether a handshake record is a second
	// hello or is encrypted, so such a record waits for that answer.
	for err == nil {
		s.stopTimer()
		header, peekErr := s.reader.Peek(recordHeaderSize)
		switch {
		case peekErr != nil || !isRecordType(header[0]) || (s.server.greetsWithin(0) && !s.server.wantsSecondHello):
			return s.Relay()
		case header[0] != recordHandshake:
			err = s.relayN(int64(recordHeaderSize + recordSize(header)))
		case !s.server.greetsWithin(s.gateway.handshakeTimeout):
			err = errMalformedHello
		case s.server.wantsSecondHello:
			err = s.forwardHello()
			s.server.wantsSecondHello = false
		}
	}
	return err
}

// greetsWithin reports whether the server has sent its first bytes, or does so before the timeout.
func (c *serverConn) greetsWithin(timeout time.Duration) bool {
	select {
	case <-c.greeted:
		return true
	default:
	}
	select {
	case <-c.greeted:
		return true
	case <-time.After(timeout):
		return false
	}
}

func (s *Session) forwardHello() error {
	s.StartTimer()
	records, name, err := readHello(s.reader)
	target := s.server.target
	switch {
	case err != nil:
	case name != "":
		given, _ := policy.ParseTarget(name, 0)
		err = s.gateway.checkName(target, given, name, "TLS name")
	case target.Port == 443 && !target.Addr.IsValid():
		// Database and mail clients often send no name, but every web client sends one.
		err = s.gateway.Block("TLS with no server name, on a connection to "+target.String(),
			"have the client send the name (SNI); no flag allows it without")
	}
	if err != nil {
		return err
	}
	return s.Send(records)
}

// readHello returns the records of a ClientHello as they were sent, and its server name if it has one.
func readHello(r io.Reader) (records []byte, name string, err error) {
	var message []byte
	for size := handshakeHeaderSize; len(message) < size; {
		var header, body []byte
		if records, header, err = wire.ReadMore(r, records, recordHeaderSize); err != nil {
			return nil, "", err
		}
		bodySize := recordSize(header)
		if header[0] != recordHandshake || bodySize == 0 || len(records)+bodySize > wire.MaxHandshake {
			return nil, "", errMalformedHello
		}
		if records, body, err = wire.ReadMore(r, records, bodySize); err != nil {
			return nil, "", err
		}
		message = append(message, body...)
		if len(message) < handshakeHeaderSize {
			continue
		}
		size = handshakeHeaderSize + (int(message[1])<<16 | int(message[2])<<8 | int(message[3]))
		if message[0] != clientHello || size > wire.MaxHandshake || len(message) > size {
			return nil, "", errMalformedHello
		}
	}
	name, ok := serverName(message[handshakeHeaderSize:])
	if !ok {
		return nil, "", errMalformedHello
	}
	return records, name, nil
}

// serverName parses the body of a ClientHello. It refuses a hello with two names, as servers differ on which counts.
func serverName(hello cryptobyte.String) (name string, ok bool) {
	const versionAndRandom = 34
	var sessionID, cipherSuites, compressionMethods, extensions cryptobyte.String
	if !hello.Skip(versionAndRandom) ||
		!hello.ReadUint8LengthPrefixed(&sessionID) ||
		!hello.ReadUint16LengthPrefixed(&cipherSuites) ||
		!hello.ReadUint8LengthPrefixed(&compressionMethods) {
		return "", false
	}
	if !hello.Empty() && !hello.ReadUint16LengthPrefixed(&extensions) {
		return "", false
	}
	for !extensions.Empty() {
		var extensionType uint16
		var extension, list, host cryptobyte.String
		if !extensions.ReadUint16(&extensionType) || !extensions.ReadUint16LengthPrefixed(&extension) {
			return "", false
		}
		if extensionType != extensionServerName {
			continue
		}
		var nameType uint8
		isWhole := extension.ReadUint16LengthPrefixed(&list) && extension.Empty() &&
			list.ReadUint8(&nameType) && list.ReadUint16LengthPrefixed(&host) && list.Empty()
		if !isWhole || nameType != 0 || host.Empty() || name != "" {
			return "", false
		}
		name = string(host)
	}
	return name, hello.Empty()
}
