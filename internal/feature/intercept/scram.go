package intercept

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

const (
	scramName     = "SCRAM-SHA-256"
	scramPlusName = scramName + "-PLUS" // with channel binding
)

// scramExchange is the client's side of RFC 5802. github.com/xdg-go/scram would do, but it builds Unicode tables in a
// package init, which adds 0.2 ms to the start of every run.
type scramExchange struct {
	password, nonce string
	// header says whether the login is bound to the server's certificate, whose hash is then in binding.
	header  string
	binding []byte
	// signature is what a server that knows the password will send.
	signature      string
	serverIsProven bool
}

// newSCRAM takes a nil conn where there is no TLS.
func newSCRAM(password string, conn *tls.Conn, serverBinds bool) *scramExchange {
	s := &scramExchange{password: norm.NFKC.String(strings.Map(saslPrepRune, password)), nonce: rand.Text(), header: "n,,"}
	if conn == nil {
		return s
	}
	if !serverBinds {
		s.header = "y,," // tells the server that binding was possible, so it can notice a downgrade
		return s
	}
	certificate := conn.ConnectionState().PeerCertificates[0]
	hash := sha256.New()
	if algorithm := certificate.SignatureAlgorithm.String(); strings.Contains(algorithm, "SHA384") {
		hash = sha512.New384()
	} else if strings.Contains(algorithm, "SHA512") {
		hash = sha512.New()
	}
	hash.Write(certificate.Raw)
	s.header = "p=tls-server-end-point,,"
	s.binding = hash.Sum(nil)
	return s
}

// saslPrepRune maps characters as SASLprep does (RFC 4013).
func saslPrepRune(r rune) rune {
	const ignored = "\u00ad\u034f\u1806\u180b\u180c\u180d\u200c\u200d\u2060\ufeff"
	if strings.ContainsRune(ignored, r) || (r >= 0xfe00 && r <= 0xfe0f) {
		return -1
	}
	if r == '\u200b' || unicode.Is(unicode.Zs, r) {
		return ' '
	}
	return r
}

func (s *scramExchange) isBound() bool { return s.binding != nil }

func (s *scramExchange) isProven() bool { return s.serverIsProven }

func (s *scramExchange) mechanism() string {
	if s.isBound() {
		return scramPlusName
	}
	return scramName
}

// first returns the client's first message. It names no user, as PostgreSQL takes the one in the startup message.
func (s *scramExchange) first() []byte { return []byte(s.header + "n=,r=" + s.nonce) }

func hmacSHA256(key []byte, text string) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

func (s *scramExchange) prove(challenge string) ([]byte, error) {
	const maxRounds = 10_000_000
	fields := map[string]string{}
	for field := range strings.SplitSeq(challenge, ",") {
		name, value, _ := strings.Cut(field, "=")
		fields[name] = value
	}
	salt, err := base64.StdEncoding.DecodeString(fields["s"])
	rounds, _ := strconv.Atoi(fields["i"])
	if err != nil || rounds < 1 || rounds > maxRounds || !strings.HasPrefix(fields["r"], s.nonce) {
		return nil, errors.New("the server's SCRAM challenge is malformed")
	}
	salted, err := pbkdf2.Key(sha256.New, s.password, salt, rounds, sha256.Size)
	if err != nil {
		return nil, err
	}
	encode := base64.StdEncoding.EncodeToString
	reply := "c=" + encode(append([]byte(s.header), s.binding...)) + ",r=" + fields["r"]
	whole := string(s.first()[len(s.header):]) + "," + challenge + "," + reply
	proof := hmacSHA256(salted, "Client Key")
	stored := sha256.Sum256(proof)
	subtle.XORBytes(proof, proof, hmacSHA256(stored[:], whole))
	s.signature = "v=" + encode(hmacSHA256(hmacSHA256(salted, "Server Key"), whole))
	return []byte(reply + ",p=" + encode(proof)), nil
}

func (s *scramExchange) checkServer(final string) bool {
	s.serverIsProven = s.signature != "" && hmac.Equal([]byte(final), []byte(s.signature))
	return s.serverIsProven
}
