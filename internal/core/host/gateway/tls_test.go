package gateway

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

func vector(sizeOfSize int, data string) string {
	return string([]byte{byte(len(data) >> 16), byte(len(data) >> 8), byte(len(data))}[3-sizeOfSize:]) + data
}

func helloMessage(names ...string) string {
	extensions := "\x00\x17" + vector(2, "")
	for _, name := range names {
		extensions += "\x00\x00" + vector(2, vector(2, "\x00"+vector(2, name)))
	}
	return "\x01" + vector(3, "\x03\x03"+strings.Repeat("r", 32)+vector(1, "")+vector(2, "\x13\x01")+vector(1,
		"\x00")+vector(2, extensions))
}

func inRecords(message string, size int) (records string) {
	for part := range slices.Chunk([]byte(message), size) {
		records += "\x16\x03\x01" + vector(2, string(part))
	}
	return records
}

func hello(names ...string) string { return inRecords(helloMessage(names...), 1<<14) }

func TestTheNameIsFoundHoweverAHelloIsSplit(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		name := string(rapid.SliceOfN(rapid.Byte(), 1, 300).Draw(t, "name"))
		records := inRecords(helloMessage(name), rapid.IntRange(1, 400).Draw(t, "size"))
		if all, got, err := readHello(strings.NewReader(records + "more")); err != nil || got != name ||
			string(all) != records {
			t.Fatalf("got %q, %v", got, err)
		}
		if _, _, err := readHello(strings.NewReader(records[:rapid.IntRange(0, len(records)-1).Draw(t,
			"cut")])); err == nil {
			t.Fatal("a cut hello passed")
		}
	})
}

// replayed is a connection that has all its input already.
type replayed struct {
	net.Conn
	io.Reader
}

func (r replayed) Read(data []byte) (int, error) { return r.Reader.Read(data) }
func (replayed) Write(data []byte) (int, error)  { return len(data), nil }

// FuzzHello checks that a real server sees the name that the gateway does.
func FuzzHello(f *testing.F) {
	f.Add([]byte(hello("a.test")))
	f.Add([]byte(inRecords(helloMessage("a.test", "b.test"), 9)))
	f.Fuzz(func(t *testing.T, data []byte) {
		records, name, err := readHello(bytes.NewReader(data))
		if err != nil {
			return
		}
		_ = tls.Server(replayed{Reader: bytes.NewReader(records)},
			&tls.Config{GetConfigForClient: func(seen *tls.ClientHelloInfo) (*tls.Config, error) {
				if seen.ServerName != name {
					t.Errorf("the gateway saw %q, and the server %q", name, seen.ServerName)
				}
				return nil, io.EOF
			}}).Handshake()
	})
}

func TestHellosThatHideAName(t *testing.T) {
	r := newRig(t, "", "allow=a.test:*", "resolve=a.test="+shouter(t).String())
	for _, c := range []struct {
		port, sent string
		passes     bool
	}{
		{"443", hello("a.test"), true},
		{"5671", hello(), true},
		{"443", hello(), false},
		{"5671", hello("b.test"), false},
		{"443", hello("a.test", "b.test"), false},
		{"443", inRecords(helloMessage("b.test"), 1), false},
		{"443", inRecords(helloMessage("a.test")+helloMessage("b.test"), 1000), false},
		{"443", "\x15\x03\x01\x00\x02\x01\x5a" + hello("b.test"), false},
		{"443", "\x16\x03\x01\x00\x00" + hello("b.test"), false},
	} {
		if reply := r.exchange(connectRequest("a.test:"+c.port), c.sent); strings.Contains(reply, "RRRR") != c.passes ||
			strings.HasSuffix(reply, accessDenied) == c.passes {
			t.Errorf("%q on port %s: got %q", c.sent, c.port, reply)
		}
	}
}

func TestASecondHelloIsChecked(t *testing.T) {
	retry := "\x16\x03\x03" + vector(2, "\x02"+vector(3, "\x03\x03"+retryRandom))
	server := serveEach(t, func(conn *net.TCPConn) {
		_, _, _ = readHello(conn)
		_, _ = conn.Write([]byte(retry))
		_, _ = io.Copy(conn, conn)
	})
	r := newRig(t, "", "allow=a.test", "resolve=a.test="+server.String())
	for name, passes := range map[string]bool{"a.test": true, "b.test": false} {
		if reply := r.exchange(connectRequest("a.test:443"), hello("a.test"), "\x14\x03\x03\x00\x01\x01",
			hello(name)); strings.Contains(reply, name) != passes {
			t.Errorf("%s: got %q", name, reply)
		}
	}
}

func TestRealHandshakesPass(t *testing.T) {
	for name, config := range map[string]*tls.Config{
		"1.3": {}, "1.2": {MaxVersion: tls.VersionTLS12}, "retry": {CurvePreferences: []tls.CurveID{tls.CurveP384}},
	} {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.WriteString(w, r.Proto)
		}))
		server.TLS, server.EnableHTTP2 = config, true
		server.StartTLS()
		defer server.Close()
		r := newRig(t, "", "allow=example.com", "resolve=example.com="+server.Listener.Addr().String())
		if got := r.get(server.Client(), "https://example.com/"); got != "200 HTTP/2.0" {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
