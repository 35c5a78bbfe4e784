package intercept

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/jackc/pgx/v5/pgproto3"
	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/host/gateway/wire"
	"github.com/cordon/cordon/internal/test/testenv"
)

func TestDatabaseURLs(t *testing.T) {
	for value, want := range map[string]string{
		"postgres://app:hunter%402@DB.test/shop?sslmode=require&channel_binding=require&options=-c%20a%3Db": "" +
			"db.test:5432 hunter@2 require postgres://app:P@127.0.0.1:1/shop?options=-c%20a%3Db&sslmode=disable",
		"postgresql+asyncpg://db.test:6/shop?user=app&password=hunter2&ssl=require": "" +
			"db.test:6 hunter2 require postgresql+asyncpg://app:P@127.0.0.1:1/shop",
		"rediss://:hunter2@[::1]/3":          "[::1]:6379 hunter2 verify-full redis://default:P@127.0.0.1:1/3",
		"redis://hunter2@db.test":            "db.test:6379 hunter2 disable redis://default:P@127.0.0.1:1",
		"postgres://app:1/hunter2@db.test/":  "%-encoded",
		"postgres://app:1?hunter2@db.test/":  "%-encoded",
		"postgres://app:hunter#2@db.test/":   "%-encoded",
		"postgres://app:hunter2@a.test,b/":   "one host",
		"postgres://app@a.test/?sslmode=yes": "sslmode is not",
	} {
		d, password, err := ParseDatabase(value)
		if err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter")) {
			t.Errorf("%s: %v", value, err)
		} else if err == nil && strings.Join([]string{d.Target.String(), password, string(d.sslMode),
			d.LocalURL(1, "P")}, " ") != want {
			t.Errorf("%s: got %+v, %q, %s", value, d, password, d.LocalURL(1, "P"))
		}
	}
}

func TestAServerMustProveItself(t *testing.T) {
	d, password, _ := ParseDatabase("postgres://app:hunter2@a.test/")
	for name, last := range map[string]pgproto3.Message{
		"no proof":      &pgproto3.AuthenticationOk{},
		"a wrong proof": &pgproto3.AuthenticationSASLFinal{Data: []byte("v=AAAA")},
		"a step down":   &pgproto3.AuthenticationCleartextPassword{},
	} {
		near, far := net.Pipe()
		go func() {
			defer far.Close()
			_ = sendMessage(far, &pgproto3.AuthenticationSASL{AuthMechanisms: []string{scramName}})
			_, first, _ := readMessage(far)
			_, nonce, _ := strings.Cut(string(first), "r=")
			_ = sendMessage(far, &pgproto3.AuthenticationSASLContinue{Data: []byte("r=" + nonce + "x,s=AAAA,i=1")})
			_, _, _ = readMessage(far)
			_ = sendMessage(far, last)
		}()
		if err := logInToPostgres(near, &Credential{Database: d, Real: password}, io.Discard); err == nil ||
			!strings.Contains(err.Error(), "its own proof") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestRedisCommands(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		words := rapid.SliceOfN(rapid.StringMatching(`[a*$\r\n1]{0,5}`), 1, 5).Draw(t, "words")
		data := redisCommand(words...)
		if got, err := readCommand(bufio.NewReader(bytes.NewReader(data))); err != nil || !slices.Equal(got, words) {
			t.Fatalf("got %q, %v", got, err)
		}
		if _, err := readCommand(bufio.NewReader(bytes.NewReader(data[:rapid.IntRange(0, len(data)-1).Draw(t,
			"cut")]))); err == nil {
			t.Fatal("a cut command passed")
		}
	})
}

func TestOnlyAStringThatIsThePasswordIsMasked(t *testing.T) {
	const sent, want = "$5\r\nredis\r\n$13\r\nredis_version\r\n$5\r\nredid\r\n", "$5\r\n*****\r\n$13\r\n" +
		"redis_version\r\n$5\r\nredid\r\n"
	for _, from := range []io.Reader{strings.NewReader(sent), iotest.OneByteReader(strings.NewReader(sent))} {
		if got, _ := io.ReadAll(newMaskedConn(replayed{Reader: from}, "redis")); string(got) != want {
			t.Errorf("got %q", got)
		}
	}
}

func FuzzDatabaseHandshakes(f *testing.F) {
	f.Add(redisCommand("HELLO", "3", "AUTH", "a", "b"))
	f.Add(append(withLength([]byte{4, 210, 22, 47}), withLength([]byte("\x00\x03\x00\x00user\x00a\x00\x00"))...))
	f.Add([]byte("postgres://a:b@c/d?password=e"))
	f.Fuzz(func(t *testing.T, data []byte) {
		words, _ := readCommand(bufio.NewReader(bytes.NewReader(data)))
		if _, password, _, found := cutLogin(words); found && !bytes.Contains(data, []byte(password)) {
			t.Errorf("%q was not sent", password)
		}
		if body, err := readStartup(bytes.NewReader(data), io.Discard); err == nil && (len(body) > wire.MaxHandshake ||
			!bytes.Contains(data, body)) {
			t.Errorf("%q was not sent", body)
		}
		if d, _, err := ParseDatabase(string(data)); d != nil && err == nil {
			if _, password, err := ParseDatabase(d.LocalURL(1, "P")); err != nil || password != "P" {
				t.Errorf("the local URL has the password %q: %v", password, err)
			}
		}
	})
}

// replayed is a connection that has all its input already.
type replayed struct {
	net.Conn
	io.Reader
}

func (r replayed) Read(data []byte) (int, error) { return r.Reader.Read(data) }
