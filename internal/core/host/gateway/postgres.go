package gateway

import (
	"bytes"
	"context"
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

// The codes that a client's first message starts with.
const (
	codeCancel = 80877102
	codeTLS    = 80877103
	codeGSS    = 80877104
)

const errPostgres = malformed("a PostgreSQL handshake that is malformed or over 64 KiB")

// readPacket reads a length and what that covers, and no further, as bytes are relayed afterwards.
func readPacket(r io.Reader) (body []byte, err error) {
	packet, size, err := readMore(r, nil, 4)
	if err != nil {
		return nil, err
	} else if length := binary.BigEndian.Uint32(size); length < 4 || length > maxHandshake {
		return nil, errPostgres
	}
	_, body, err = readMore(r, packet, int(binary.BigEndian.Uint32(size))-4)
	return body, err
}

func readMessage(r io.Reader) (kind byte, body []byte, err error) {
	var first [1]byte
	if _, err = io.ReadFull(r, first[:]); err == nil {
		body, err = readPacket(r)
	}
	return first[0], body, err
}

func packetOf(body []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(4+len(body))), body...)
}

func sendMessage(w io.Writer, message pgproto3.Message) error {
	data, err := message.Encode(nil)
	if err == nil {
		_, err = w.Write(data)
	}
	return err
}

// postgresError is the server's own refusal.
type postgresError struct{ pgproto3.ErrorResponse }

func (p *postgresError) Error() string { return p.Message }

func postgresFarewell(cause error) []byte {
	const cannotConnect, wrongPassword = "57P03", "28P01"
	reply := pgproto3.ErrorResponse{Severity: "FATAL", Code: cannotConnect, Message: "cordon: " + cause.Error()}
	if theirs, ok := errors.AsType[*postgresError](cause); ok {
		reply.Code, reply.Message = theirs.Code, theirs.Message
	} else if refusal, ok := errors.AsType[*Refusal](cause); ok && refusal.Category == "secret" {
		reply.Code = wrongPassword
	}
	data, _ := reply.Encode(nil)
	return data
}

// readStartup declines encryption, which the sandbox's loopback does not need.
func readStartup(r io.Reader, w io.Writer) (body []byte, err error) {
	for range 3 {
		if body, err = readPacket(r); err != nil {
			return nil, err
		} else if len(body) < 4 {
			break
		} else if code := binary.BigEndian.Uint32(body); code != codeTLS && code != codeGSS {
			return body, nil
		}
		_, _ = w.Write([]byte("N"))
	}
	return nil, errPostgres
}

func (s *session) servePostgres(c *Credential) error {
	s.farewell = postgresFarewell
	body, err := readStartup(s.reader, s.inside)
	if err != nil {
		return err
	}
	var startup pgproto3.StartupMessage
	// A request to cancel has a key of its own, and the server hangs up on it.
	isCancel := binary.BigEndian.Uint32(body) == codeCancel
	if !isCancel {
		if startup.Decode(body) != nil {
			return errPostgres
		} else if err := s.checkPostgresClient(c, &startup); err != nil {
			return err
		}
		body, _ = startup.Encode(nil) // so that it names no second user
		body = body[4:]
	}
	var greeting bytes.Buffer
	connect := func(withTLS bool) error {
		return s.connectDatabase(c, func(ctx context.Context, conn net.Conn) (_ net.Conn, err error) {
			if withTLS {
				conn, err = s.securePostgres(ctx, conn, c.Database)
			}
			if err == nil {
				_, err = conn.Write(packetOf(body))
			}
			if err == nil && !isCancel {
				err = logInToPostgres(conn, c, &greeting)
			}
			return conn, err
		})
	}
	// As libpq does, try the other way if the server has no entry for the first.
	const noEntry = "28000"
	mode := c.Database.mode
	err = connect(mode != "disable" && mode != "allow")
	if refusal, ok := errors.AsType[*postgresError](err); ok && refusal.Code == noEntry && (mode == "prefer" || mode == "allow") {
		err = connect(mode == "allow")
	}
	if err != nil {
		return err
	}
	s.farewell = nil
	_, _ = s.inside.Write(greeting.Bytes())
	if s.startReturn(); isCancel {
		return io.EOF
	}
	return s.pass(unlimited)
}

func (s *session) checkPostgresClient(c *Credential, startup *pgproto3.StartupMessage) error {
	// A client takes word of the version only before it logs in, so the one that every server has is settled here.
	older := pgproto3.NegotiateProtocolVersion{NewestMinorProtocol: pgproto3.ProtocolVersion30}
	for name := range startup.Parameters {
		if strings.HasPrefix(name, "_pq_.") {
			older.UnrecognizedOptions = append(older.UnrecognizedOptions, name)
			delete(startup.Parameters, name)
		}
	}
	if startup.ProtocolVersion != pgproto3.ProtocolVersion30 || older.UnrecognizedOptions != nil {
		startup.ProtocolVersion, _ = pgproto3.ProtocolVersion30, sendMessage(s.inside, &older)
	}
	_ = sendMessage(s.inside, &pgproto3.AuthenticationCleartextPassword{})
	kind, body, err := readMessage(s.reader)
	if err == nil && (!c.isPlaceholder(strings.TrimSuffix(string(body), "\x00")) || kind != 'p' || startup.Parameters["user"] != c.Database.user()) {
		return s.refuseLogin(c)
	}
	return err
}

func (g *Gateway) securePostgres(ctx context.Context, conn net.Conn, d *Database) (net.Conn, error) {
	var answer [1]byte
	err := sendMessage(conn, &pgproto3.SSLRequest{})
	if err == nil {
		_, err = io.ReadFull(conn, answer[:])
	}
	switch {
	case err != nil:
		return nil, err
	case answer[0] == 'S':
		return g.secureDatabase(ctx, conn, d)
	case answer[0] == 'N' && (d.mode == "prefer" || d.mode == "allow"):
		return conn, nil
	}
	return nil, fmt.Errorf("%s does not offer TLS, which the URL asks for", d.Target)
}

// permitsRequest applies libpq's require_auth.
func (d *Database) permitsRequest(request uint32, hasAsked bool) bool {
	method := map[uint32]string{
		pgproto3.AuthTypeOk: "none", pgproto3.AuthTypeCleartextPassword: "password", pgproto3.AuthTypeMD5Password: "md5", pgproto3.AuthTypeSASL: "scram-sha-256",
	}[request]
	listed := d.url.Query().Get("require_auth")
	methods := strings.Split(listed, ",")
	return listed == "" || method == "" || (method == "none" && hasAsked) || slices.Contains(methods, method) || (listed[0] == '!' && !slices.Contains(methods, "!"+method))
}

// logInToPostgres returns once the server has accepted. greeting gets what the client must hear of that.
func logInToPostgres(conn net.Conn, c *Credential, greeting io.Writer) error {
	var exchange *scram
	hasAsked := false
	mustBind := c.Database.url.Query().Get("channel_binding") == "require"
	for range 8 {
		kind, body, err := readMessage(conn)
		switch {
		case err != nil:
			return err
		case kind == 'E':
			refusal := new(postgresError)
			_ = refusal.Decode(body)
			if len(c.Real) >= 8 {
				refusal.Message = strings.ReplaceAll(refusal.Message, c.Real, c.Placeholder)
			}
			return refusal
		case kind != 'R' || len(body) < 4:
			return errors.New("the server does not speak PostgreSQL's protocol")
		}
		if hasAsked = hasAsked || binary.BigEndian.Uint32(body) != pgproto3.AuthTypeOk; !c.Database.permitsRequest(binary.BigEndian.Uint32(body), hasAsked) {
			return errors.New("the server asks for a login that the URL's require_auth rules out")
		}
		var reply pgproto3.Message
		switch method, data := binary.BigEndian.Uint32(body), body[4:]; {
		case mustBind && method != pgproto3.AuthTypeSASL && (exchange == nil || exchange.binding == nil):
			return errors.New("the server did not bind the login to its certificate, which the URL asks for")
		case method == pgproto3.AuthTypeOk && (exchange == nil || exchange.isProven):
			return sendMessage(greeting, &pgproto3.AuthenticationOk{})
		case method == pgproto3.AuthTypeCleartextPassword && exchange == nil:
			reply = &pgproto3.PasswordMessage{Password: c.Real}
		case method == pgproto3.AuthTypeMD5Password && exchange == nil:
			inner := fmt.Appendf(nil, "%x", md5.Sum([]byte(c.Real+c.Database.user())))
			reply = &pgproto3.PasswordMessage{Password: fmt.Sprintf("md5%x", md5.Sum(append(inner, data...)))}
		case method == pgproto3.AuthTypeSASL && slices.Contains(strings.Split(string(data), "\x00"), scramName):
			secured, _ := conn.(*tls.Conn)
			exchange = newSCRAM(c.Real, secured, bytes.Contains(data, []byte(scramName+"-PLUS")))
			reply = &pgproto3.SASLInitialResponse{AuthMechanism: exchange.mechanism(), Data: exchange.first()}
		case method == pgproto3.AuthTypeSASLContinue && exchange != nil:
			proof, err := exchange.prove(string(data))
			if err != nil {
				return err
			}
			reply = &pgproto3.SASLResponse{Data: proof}
		case method == pgproto3.AuthTypeSASLFinal && exchange != nil && exchange.check(string(data)):
			continue
		default:
			return errors.New("the server asks for a login other than SCRAM, MD5 or a password, or failed its own proof")
		}
		if err := sendMessage(conn, reply); err != nil {
			return err
		}
	}
	return errors.New("the server did not finish the login")
}
