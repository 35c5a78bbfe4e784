package gateway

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

const scramName = "SCRAM-SHA-256"

// scram is the client's side of RFC 5802. The libraries for it build tables
// at start, which would add a quarter of a millisecond to both processes of every run.
type scram struct {
	password, nonce string
	// header says whether the login is bound to the server's certificate, whose hash is then in binding.
	header  string
	binding []byte
	// signature is what a server that knows the password will send.
	signature string
	isProven  bool
}

// newSCRAM takes a nil conn where there is no TLS.
func newSCRAM(password string, conn *tls.Conn, serverBinds bool) *scram {
	s := &scram{password: norm.NFKC.String(strings.Map(prepare, password)), nonce: rand.Text(), header: "n,,"}
	if conn == nil {
		return s
	} else if s.header = "y,,"; !serverBinds {
		return s
	}
	certificate, hash := conn.ConnectionState().PeerCertificates[0], sha256.New()
	if algorithm := certificate.SignatureAlgorithm.String(); strings.Contains(algorithm, "SHA384") {
		hash = sha512.New384()
	} else if strings.Contains(algorithm, "SHA512") {
		hash = sha512.New()
	}
	hash.Write(certificate.Raw)
	s.header, s.binding = "p=tls-server-end-point,,", hash.Sum(nil)
	return s
}

// prepare maps characters as SASLprep does (RFC 4013).
func prepare(r rune) rune {
	if strings.ContainsRune("\u00ad\u034f\u1806\u180b\u180c\u180d\u200c\u200d\u2060\ufeff", r) || (r >= 0xfe00 && r <= 0xfe0f) {
		return -1
	} else if r == '\u200b' || unicode.Is(unicode.Zs, r) {
		return ' '
	}
	return r
}

func (s *scram) mechanism() string {
	if s.binding != nil {
		return scramName + "-PLUS"
	}
	return scramName
}

// first names no user, as PostgreSQL has that already.
func (s *scram) first() []byte { return []byte(s.header + "n=,r=" + s.nonce) }

func sign(key []byte, text string) []byte {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

func (s *scram) prove(challenge string) ([]byte, error) {
	const mostRounds = 10_000_000
	fields := map[string]string{}
	for field := range strings.SplitSeq(challenge, ",") {
		name, value, _ := strings.Cut(field, "=")
		fields[name] = value
	}
	salt, err := base64.StdEncoding.DecodeString(fields["s"])
	rounds, _ := strconv.Atoi(fields["i"])
	if err != nil || rounds < 1 || rounds > mostRounds || !strings.HasPrefix(fields["r"], s.nonce) {
		return nil, errors.New("the server's SCRAM challenge is malformed")
	}
	salted, err := pbkdf2.Key(sha256.New, s.password, salt, rounds, sha256.Size)
	if err != nil {
		return nil, err
	}
	encode := base64.StdEncoding.EncodeToString
	reply := "c=" + encode(append([]byte(s.header), s.binding...)) + ",r=" + fields["r"]
	whole := string(s.first()[len(s.header):]) + "," + challenge + "," + reply
	proof := sign(salted, "Client Key")
	stored := sha256.Sum256(proof)
	subtle.XORBytes(proof, proof, sign(stored[:], whole))
	s.signature = "v=" + encode(sign(sign(salted, "Server Key"), whole))
	return []byte(reply + ",p=" + encode(proof)), nil
}

func (s *scram) check(final string) bool {
	s.isProven = s.signature != "" && hmac.Equal([]byte(final), []byte(s.signature))
	return s.isProven
}
