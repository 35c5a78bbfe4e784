package intercept

import (
	"crypto/md5"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"
)

// postgresLogin answers the real server's authentication requests.
type postgresLogin struct {
	credential *Credential
	tlsConn    *tls.Conn      // nil without TLS
	scram      *scramExchange // nil until the server asks for SCRAM
	// wasAsked is true once the server has asked for any proof.
	wasAsked bool
}

// logInToPostgres returns once the server has accepted the login. It writes the acceptance to greeting, for the client.
func logInToPostgres(conn net.Conn, c *Credential, greeting io.Writer) error {
	const maxRequests = 8
	login := postgresLogin{credential: c}
	login.tlsConn, _ = conn.(*tls.Conn)
	for range maxRequests {
		kind, body, err := readMessage(conn)
		switch {
		case err != nil:
			return err
		case kind == 'E':
			return serverError(body, c)
		case kind != 'R' || len(body) < 4:
			return errors.New("the server does not speak PostgreSQL's protocol")
		}
		request := binary.BigEndian.Uint32(body)
		if err := login.check(request); err != nil {
			return err
		}
		if request == pgproto3.AuthTypeOk && (login.scram == nil || login.scram.isProven()) {
			return sendMessage(greeting, &pgproto3.AuthenticationOk{})
		}
		reply, err := login.answer(request, body[4:])
		if err == nil && reply != nil {
			err = sendMessage(conn, reply)
		}
		if err != nil {
			return err
		}
	}
	return errors.New("the server did not finish the login")
}

// serverError decodes an ErrorResponse, and hides the password in it. A short password is left, as it may be a word of
// the message, and replacing it there would show which.
func serverError(body []byte, c *Credential) error {
	const shortestHidden = 8
	theirs := new(postgresError)
	_ = theirs.Decode(body)
	if len(c.Real) >= shortestHidden {
		theirs.Message = strings.ReplaceAll(theirs.Message, c.Real, c.Placeholder)
	}
	return theirs
}

// check applies the URL's require_auth and channel_binding to a request, as libpq does.
func (l *postgresLogin) check(request uint32) error {
	l.wasAsked = l.wasAsked || request != pgproto3.AuthTypeOk
	query := l.credential.Database.url.Query()
	if !l.isPermitted(request, query.Get("require_auth")) {
		return errors.New("the server asks for a login that the URL's require_auth rules out")
	}
	isBound := l.scram != nil && l.scram.isBound()
	if query.Get("channel_binding") == "require" && request != pgproto3.AuthTypeSASL && !isBound {
		return errors.New("the server did not bind the login to its certificate, which the URL asks for")
	}
	return nil
}

func (l *postgresLogin) isPermitted(request uint32, requireAuth string) bool {
	method := map[uint32]string{
		pgproto3.AuthTypeOk:                "none",
		pgproto3.AuthTypeCleartextPassword: "password",
		pgproto3.AuthTypeMD5Password:       "md5",
		pgproto3.AuthTypeSASL:              "scram-sha-256",
	}[request]
	if requireAuth == "" || method == "" || (method == "none" && l.wasAsked) {
		return true
	}
	listed := strings.Split(requireAuth, ",")
	return slices.Contains(listed, method) || (requireAuth[0] == '!' && !slices.Contains(listed, "!"+method))
}

// answer returns the reply to a request, or nil if it needs none. Once SCRAM has begun, the server may not step down to
// a weaker method, and must prove that it knows the password.
func (l *postgresLogin) answer(request uint32, data []byte) (pgproto3.Message, error) {
	c := l.credential
	switch {
	case request == pgproto3.AuthTypeCleartextPassword && l.scram == nil:
		return &pgproto3.PasswordMessage{Password: c.Real}, nil
	case request == pgproto3.AuthTypeMD5Password && l.scram == nil:
		stored := fmt.Appendf(nil, "%x", md5.Sum([]byte(c.Real+c.Database.user())))
		return &pgproto3.PasswordMessage{Password: fmt.Sprintf("md5%x", md5.Sum(append(stored, data...)))}, nil
	case request == pgproto3.AuthTypeSASL && slices.Contains(mechanisms(data), scramName):
		exchange, first, err := startSCRAM(c.Real, l.tlsConn, mechanisms(data))
		if err != nil {
			return nil, err
		}
		l.scram = exchange
		return &pgproto3.SASLInitialResponse{AuthMechanism: exchange.mechanism, Data: first}, nil
	case request == pgproto3.AuthTypeSASLContinue && l.scram != nil:
		proof, err := l.scram.prove(string(data))
		return &pgproto3.SASLResponse{Data: proof}, err
	case request == pgproto3.AuthTypeSASLFinal && l.scram != nil && l.scram.checkServer(string(data)):
		return nil, nil
	}
	return nil, errors.New("the server asks for a login other than SCRAM, MD5 or a password, or failed its own proof")
}

func mechanisms(list []byte) []string { return strings.Split(string(list), "\x00") }
