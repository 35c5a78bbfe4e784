package intercept

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/cordon/cordon/internal/core/host/gateway/wire"
)

// The codes that a client's first message may start with, in place of a protocol version.
const (
	codeCancel = 80877102
	codeTLS    = 80877103
	codeGSS    = 80877104
)

// SQLSTATE error codes.
const (
	stateCannotConnect = "57P03"
	stateWrongPassword = "28P01"
	stateNoHBAEntry    = "28000"
)

const errMalformedPostgres = wire.MalformedError("a PostgreSQL handshake that is malformed or over 64 KiB")

func (s *databaseSession) servePostgres() error {
	s.SetErrorReply(postgresErrorReply)
	fromClient, toClient := s.Client()
	startup, err := readStartup(fromClient, toClient)
	if err != nil {
		return err
	}
	// A cancel request carries a secret key of its own and needs no login. The server hangs up after it.
	isCancel := binary.BigEndian.Uint32(startup) == codeCancel
	if !isCancel {
		if startup, err = s.checkPostgresClient(startup); err != nil {
			return err
		}
	}
	var greeting bytes.Buffer
	err = s.connectPostgres(func(conn net.Conn) error {
		if _, err := conn.Write(withLength(startup)); err != nil || isCancel {
			return err
		}
		return logInToPostgres(conn, s.credential, &greeting)
	})
	if err != nil {
		return err
	}
	s.SetErrorReply(nil)
	_, _ = toClient.Write(greeting.Bytes())
	s.StartDownstream()
	if isCancel {
		return io.EOF
	}
	return s.Relay()
}

// checkPostgresClient asks the client for its password, and checks the login. It returns the startup message for the
// server, which it encodes anew so that the message cannot name a second user.
func (s *databaseSession) checkPostgresClient(body []byte) ([]byte, error) {
	fromClient, toClient := s.Client()
	var startup pgproto3.StartupMessage
	if startup.Decode(body) != nil {
		return nil, errMalformedPostgres
	}
	// A client can be told the protocol version only before it logs in, and the server has not been asked by then. So
	// settle on 3.0 without options, which every server has.
	older := pgproto3.NegotiateProtocolVersion{NewestMinorProtocol: pgproto3.ProtocolVersion30}
	for name := range startup.Parameters {
		if strings.HasPrefix(name, "_pq_.") {
			older.UnrecognizedOptions = append(older.UnrecognizedOptions, name)
			delete(startup.Parameters, name)
		}
	}
	if startup.ProtocolVersion != pgproto3.ProtocolVersion30 || older.UnrecognizedOptions != nil {
		startup.ProtocolVersion = pgproto3.ProtocolVersion30
		_ = sendMessage(toClient, &older)
	}
	_ = sendMessage(toClient, &pgproto3.AuthenticationCleartextPassword{})
	kind, reply, err := readMessage(fromClient)
	if err != nil {
		return nil, err
	}
	c := s.credential
	password := strings.TrimSuffix(string(reply), "\x00")
	if !c.isPlaceholder(password) || kind != 'p' || startup.Parameters["user"] != c.Database.user() {
		return nil, s.blockLogin()
	}
	packet, err := startup.Encode(nil)
	if err != nil {
		return nil, errMalformedPostgres
	}
	return packet[lengthSize:], nil
}

// connectPostgres connects with or without TLS, as the sslmode asks, and calls start. Where TLS is optional and the
// server has no pg_hba.conf entry for the first way, it tries the other, as libpq does.
func (s *databaseSession) connectPostgres(start func(net.Conn) error) error {
	withoutTLS := func(_ context.Context, conn net.Conn) (net.Conn, error) { return conn, start(conn) }
	withTLS := func(ctx context.Context, conn net.Conn) (net.Conn, error) {
		conn, err := s.requestPostgresTLS(ctx, conn)
		if err != nil {
			return nil, err
		}
		return conn, start(conn)
	}
	mode := s.credential.Database.sslMode
	first, second := withTLS, withoutTLS
	if mode == sslDisable || mode == sslAllow {
		first, second = second, first
	}
	err := s.connect(first)
	if theirs, ok := errors.AsType[*postgresError](err); ok && theirs.Code == stateNoHBAEntry && mode.isOptional() {
		return s.connect(second)
	}
	return err
}

func (s *databaseSession) requestPostgresTLS(ctx context.Context, conn net.Conn) (net.Conn, error) {
	if err := sendMessage(conn, &pgproto3.SSLRequest{}); err != nil {
		return nil, err
	}
	var answer [1]byte
	_, err := io.ReadFull(conn, answer[:])
	d := s.credential.Database
	switch {
	case err != nil:
		return nil, err
	case answer[0] == 'S':
		return s.startTLS(ctx, conn)
	case answer[0] == 'N' && d.sslMode.isOptional():
		return conn, nil
	}
	return nil, fmt.Errorf("%s does not offer TLS, which the URL asks for", d.Target)
}

// postgresError is an error that the real server sent.
type postgresError struct{ pgproto3.ErrorResponse }

func (p *postgresError) Error() string { return p.Message }

func postgresErrorReply(cause error) []byte {
	reply := pgproto3.ErrorResponse{Severity: "FATAL", Code: stateCannotConnect, Message: "cordon: " + cause.Error()}
	if theirs, ok := errors.AsType[*postgresError](cause); ok {
		reply.Code, reply.Message = theirs.Code, theirs.Message
	} else if isBlockedLogin(cause) {
		reply.Code = stateWrongPassword
	}
	data, _ := reply.Encode(nil)
	return data
}

// readStartup returns the client's startup message or cancel request. It declines requests for encryption, which the
// sandbox's loopback does not need.
func readStartup(r io.Reader, w io.Writer) ([]byte, error) {
	for range 3 {
		body, err := readPacket(r)
		if err != nil {
			return nil, err
		}
		if len(body) < 4 {
			break
		}
		if code := binary.BigEndian.Uint32(body); code != codeTLS && code != codeGSS {
			return body, nil
		}
		_, _ = w.Write([]byte("N"))
	}
	return nil, errMalformedPostgres
}

const lengthSize = 4

// readPacket reads a length and the bytes that it covers. pgproto3's own readers will not do: they read ahead, and
// whatever follows the login has to be relayed.
func readPacket(r io.Reader) (body []byte, err error) {
	_, prefix, err := wire.ReadMore(r, nil, lengthSize)
	if err != nil {
		return nil, err
	}
	length := binary.BigEndian.Uint32(prefix)
	if length < lengthSize || length > wire.MaxHandshake {
		return nil, errMalformedPostgres
	}
	_, body, err = wire.ReadMore(r, nil, int(length)-lengthSize)
	return body, err
}

func readMessage(r io.Reader) (kind byte, body []byte, err error) {
	var first [1]byte
	if _, err = io.ReadFull(r, first[:]); err == nil {
		body, err = readPacket(r)
	}
	return first[0], body, err
}

func withLength(body []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(lengthSize+len(body))), body...)
}

func sendMessage(w io.Writer, message pgproto3.Message) error {
	data, err := message.Encode(nil)
	if err == nil {
		_, err = w.Write(data)
	}
	return err
}
