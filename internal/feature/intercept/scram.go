package intercept

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/xdg-go/scram"
)

const (
	scramName     = "SCRAM-SHA-256"
	scramPlusName = scramName + "-PLUS" // with channel binding

	// maxSCRAMRounds bounds the hashing that a server can ask of the supervisor. The library has no such limit.
	maxSCRAMRounds = 10_000_000
)

// errSCRAMChallenge replaces the library's errors, which quote the server.
var errSCRAMChallenge = errors.New("the server's SCRAM challenge is malformed")

// scramExchange is one SCRAM login (RFC 5802). The library takes messages by their order alone, so this type makes sure
// that the one challenge goes to prove, and only what follows it to checkServer.
type scramExchange struct {
	conversation *scram.ClientConversation
	mechanism    string
	hasProved    bool
}

// startSCRAM returns an exchange and its first message. conn is nil without TLS, and offered lists the server's
// mechanisms.
func startSCRAM(password string, conn *tls.Conn, offered []string) (*scramExchange, []byte, error) {
	// The user is left empty, as PostgreSQL takes the one in the startup message. PostgreSQL also maps a zero-width
	// space to a space, where the library drops it, and uses a password as it is if SASLprep rejects it.
	client, err := scram.SHA256.NewClient("", strings.ReplaceAll(password, "\u200b", " "), "")
	if err != nil {
		client, _ = scram.SHA256.NewClientUnprepped("", password, "") // never fails
	}
	client.WithMinIterations(1) // as PostgreSQL's scram_iterations allows
	s := &scramExchange{mechanism: scramName}
	switch {
	case conn == nil:
		s.conversation = client.NewConversation()
	case !slices.Contains(offered, scramPlusName):
		// Telling the server that binding was possible lets it notice if its offer was removed on the way.
		s.conversation = client.NewConversationAdvertisingChannelBinding()
	default:
		state := conn.ConnectionState()
		binding, err := scram.NewTLSServerEndpointBinding(&state)
		if err != nil {
			return nil, nil, fmt.Errorf("the login cannot be bound to the server's certificate: %w", err)
		}
		s.conversation = client.NewConversationWithChannelBinding(binding)
		s.mechanism = scramPlusName
	}
	first, err := s.conversation.Step("")
	return s, []byte(first), err
}

// isBound reports whether the login is bound to the server's certificate.
func (s *scramExchange) isBound() bool { return s.mechanism == scramPlusName }

// isProven reports whether the server has shown that it knows the password.
func (s *scramExchange) isProven() bool { return s.conversation.Valid() }

// prove answers the server's challenge, which has the form r=NONCE,s=SALT,i=ROUNDS.
func (s *scramExchange) prove(challenge string) ([]byte, error) {
	fields := strings.Split(challenge, ",")
	if s.hasProved || len(fields) < 3 {
		return nil, errSCRAMChallenge
	}
	rounds, err := strconv.Atoi(strings.TrimPrefix(fields[2], "i="))
	if err != nil || rounds > maxSCRAMRounds {
		return nil, errSCRAMChallenge
	}
	proof, err := s.conversation.Step(challenge)
	if err != nil {
		return nil, errSCRAMChallenge
	}
	s.hasProved = true
	return []byte(proof), nil
}

// checkServer verifies the server's last message.
func (s *scramExchange) checkServer(final string) bool {
	if !s.hasProved {
		return false
	}
	_, err := s.conversation.Step(final)
	return err == nil && s.isProven()
}
