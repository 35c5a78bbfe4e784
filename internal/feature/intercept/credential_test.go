package intercept

import (
	"bufio"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/websocket"
	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/host/gateway/wire"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/feature/httppipe"
	"github.com/cordon/cordon/internal/feature/secret"
	"github.com/cordon/cordon/internal/test/testenv"
)

const realValue, placeholder = "real-VALUE+of.the-key", "cordon-stands-in-for-the-real-value"

// site is a server behind a gateway that has a credential for example.com, and rules for other.example.com.
type site struct {
	*rig
	client *http.Client
	seen   []string
}

func newSite(t *testing.T, handler http.HandlerFunc) *site {
	s := &site{}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		s.note(&s.seen, fmt.Sprint(r.Method, " ", r.RequestURI, " ", r.Header, string(body)))
		handler(w, r)
	}))
	server.Config.ErrorLog = httppipe.NoLog()
	server.StartTLS()
	t.Cleanup(server.Close)
	address := server.Listener.Addr().String()
	authority, err := NewAuthority()
	check(t, err)
	credential := Credential{
		Credential: policy.Credential{
			Name: "test", Hosts: []string{"example.com", "forged.test"}, Header: "Private-Token",
		},
		Real: realValue, Placeholder: placeholder,
	}
	s.rig = newRig(t, Options{Authority: authority, Credentials: []Credential{credential}}, "allow=*",
		"resolve=example.com="+address, "resolve=other.example.com="+address, "resolve=forged.test="+address,
		"resolve=free.example.com="+address, "rules=other.example.com=GET /**")
	s.Roots.AddCert(server.Certificate())
	roots := x509.NewCertPool()
	roots.AddCert(authority.root)
	roots.AddCert(server.Certificate())
	s.client = &http.Client{Transport: &http.Transport{
		Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: s.address}), TLSClientConfig: &tls.Config{RootCAs: roots},
		ForceAttemptHTTP2: true,
	}}
	t.Cleanup(s.client.CloseIdleConnections)
	return s
}

// ask returns all that the client gets. Headers come in pairs.
func (s *site) ask(address string, headers ...string) string {
	var early string
	trace := &httptrace.ClientTrace{Got1xxResponse: func(_ int, header textproto.MIMEHeader) error {
		early += fmt.Sprint(header)
		return nil
	}}
	request, _ := http.NewRequestWithContext(httptrace.WithClientTrace(s.t.Context(), trace), http.MethodGet, address,
		strings.NewReader("body "+placeholder))
	for ; len(headers) > 0; headers = headers[2:] {
		request.Header.Set(headers[0], headers[1])
		if headers[0] == "Host" {
			request.Host = headers[1]
		}
	}
	request.GetBody = nil
	response, err := s.client.Do(request)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return fmt.Sprint(response.StatusCode, " ", string(body), early, response.Header, response.Trailer, err)
}

func basic(user, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}

func TestWhereTheRealValueGoes(t *testing.T) {
	s := newSite(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/away" {
			http.Redirect(w, r, "https://other.example.com/", http.StatusFound)
		}
	})
	const home = "https://example.com/"
	for _, c := range []struct{ address, header, value, seen, block string }{
		{home, "Authorization", "Bearer " + placeholder, "[Bearer " + realValue + "]", ""},
		{home, "Authorization", "token " + placeholder, "[token " + realValue + "]", ""},
		{home, "X-Api-Key", placeholder, "[" + realValue + "]", ""},
		{home, "Private-Token", placeholder, "[" + realValue + "]", ""},
		{home, "Authorization", basic("me", placeholder), basic("me", realValue), ""},
		{home, "Authorization", basic(placeholder, ""), basic(realValue, ""), ""},
		{home + "?key=" + placeholder, "User-Agent", placeholder, "?key=" + placeholder, ""},
		{home, "Authorization", "Bearer " + placeholder + "x", "", "somebody else's key"},
		{home, "Authorization", "Bearer " + placeholder[:20], "", "somebody else's key"},
		{"https://other.example.com/", "X-Api-Key", placeholder, "[" + placeholder + "]", "not one of its hosts"},
		{"http://example.com/", "X-Api-Key", placeholder, "", "only over TLS"},
		{"https://forged.test/", "X-Api-Key", placeholder, "", "cannot be verified"},
		{home, "Host", "other.example.com", "", "Host header"},
	} {
		got := s.ask(c.address, c.header, c.value)
		seen, block := s.take(&s.seen), s.take(&s.blocks)
		if !strings.Contains(seen, c.seen) || (seen == "") != (c.seen == "") ||
			strings.Count(seen, realValue) != strings.Count(c.seen, realValue) ||
			!strings.Contains(block, c.block) || (block == "") != (c.block == "") {
			t.Errorf("%+v: the server saw %q, the client got %q, and the blocks are %q", c, seen, got, block)
		}
	}
	s.ask(home+"away", "X-Api-Key", placeholder)
	if first, second, _ := strings.Cut(s.take(&s.seen), "\n"); !strings.Contains(first, realValue) ||
		!strings.Contains(second, "["+placeholder) {
		t.Errorf("the servers saw %q, and then %q", first, second)
	}
}

func TestAReflectedValueIsReplaced(t *testing.T) {
	packers := map[string]func(io.Writer) io.WriteCloser{
		"/gzip": func(w io.Writer) io.WriteCloser {
			return gzip.NewWriter(w)
		}, "/deflate": func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) },
		"/deflate/raw": func(w io.Writer) io.WriteCloser {
			packer, _ := flate.NewWriter(w, 1)
			return packer
		},
	}
	s := newSite(t, func(w http.ResponseWriter, r *http.Request) {
		got, control := r.Header.Get("Authorization"), http.NewResponseController(w)
		switch r.URL.Path {
		case "/gzip", "/deflate", "/deflate/raw":
			w.Header().Set("Content-Encoding", strings.Split(r.URL.Path, "/")[1])
			packer := packers[r.URL.Path](w)
			defer packer.Close()
			_, _ = io.WriteString(packer, got)
		case "/chunks":
			for i := range got {
				_, _ = io.WriteString(w, got[i:i+1])
				_ = control.Flush()
			}
		case "/header":
			w.Header().Set("Echo", got)
			w.Header().Set(realValue, "1")
		case "/early":
			w.Header().Set("Echo", got)
			w.WriteHeader(http.StatusEarlyHints)
			w.Header().Del("Echo")
		case "/trailer":
			_ = control.Flush()
			w.Header().Set(http.TrailerPrefix+"Echo", got)
		case "/range":
			http.ServeContent(w, r, "", time.Time{}, strings.NewReader(got))
		case "/br":
			w.Header().Set("Content-Encoding", "br")
			_, _ = io.WriteString(w, got)
		case "/garbage":
			conn, _, _ := control.Hijack()
			defer conn.Close()
			_, _ = io.WriteString(conn, realValue+"\r\n\r\n")
		default:
			_, _ = io.WriteString(w, got)
		}
	})
	for _, sent := range []string{"Bearer " + placeholder, basic("me", placeholder)} {
		for _, path := range []string{"/", "/gzip", "/deflate", "/deflate/raw", "/chunks", "/header", "/early",
			"/trailer", "/range", "/br", "/garbage"} {
			got := s.ask("https://example.com"+path, "Authorization", sent, "Range", "bytes=9-")
			if isUncheckable := path == "/br" || path == "/garbage"; strings.Contains(got, sent) == isUncheckable ||
				strings.Contains(strings.ToLower(got), "of.the-key") {
				t.Errorf("%s: got %q", path, got)
			}
		}
	}
}

func TestEventsAreNotHeldBack(t *testing.T) {
	heard := make(chan struct{})
	s := newSite(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		w.Header().Set("Content-Encoding", "gzip")
		packer := gzip.NewWriter(w)
		_, _ = io.WriteString(packer, "data: real\n\n")
		_ = packer.Flush()
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
		close(heard)
	})
	response, err := s.client.Get("https://example.com/")
	check(t, err)
	event := make([]byte, len("data: real\n\n"))
	if _, err := io.ReadFull(response.Body, event); err != nil || string(event) != "data: real\n\n" {
		t.Errorf("got %q, %v", event, err)
	}
	_ = response.Body.Close()
	<-heard // that the client has gone
}

func TestAWebSocket(t *testing.T) {
	s := newSite(t, websocket.Server{Handler: func(conn *websocket.Conn) {
		_ = websocket.Message.Send(conn, conn.Request().Header.Get("Authorization")+" real")
		_, _ = io.Copy(conn, conn)
	}}.ServeHTTP)
	dial := func(host string) (*websocket.Conn, error) {
		conn := s.connect()
		_, _ = io.WriteString(conn, connectRequest(host+":443"))
		_, _ = io.ReadFull(conn, make([]byte, len("HTTP/1.1 200 Connection established\r\n\r\n")))
		config, _ := websocket.NewConfig("wss://"+host+"/", "https://"+host)
		config.Header.Set("Authorization", "Bearer "+placeholder)
		return websocket.NewClient(config, tls.Client(conn, &tls.Config{ServerName: host, InsecureSkipVerify: true}))
	}
	conn, err := dial("example.com")
	check(t, err)
	var first, second string
	check(t, websocket.Message.Receive(conn, &first))
	check(t, websocket.Message.Send(conn, "ping"))
	check(t, websocket.Message.Receive(conn, &second))
	if first != "Bearer "+placeholder+" real" || second != "ping" || !strings.Contains(s.take(&s.seen), realValue) {
		t.Errorf("got %q and %q", first, second)
	}
	if _, err := dial("other.example.com"); err == nil || !strings.Contains(s.take(&s.blocks), "WEBSOCKET /") {
		t.Error("a rule for GET opened a WebSocket")
	}
}

func TestRulesHoldOnEveryPort(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, "saw ", r.RequestURI, r.Header)
	}))
	defer server.Close()
	r := newRig(t, Options{}, "allow=a.test:*", "resolve=a.test="+server.Listener.Addr().String(),
		"rules=a.test=GET /ok/**")
	for sent, want := range map[string]string{
		"GET /x/../ok/%61?x#y HTTP/1.1\r\nHost: a.test\r\nX-HTTP-Method_Override: PUT\r\n\r\n": "saw /ok/a?x%23ymap[]",
		"GET /ok/../x HTTP/1.1\r\nHost: a.test\r\n\r\n": `GET a.test:22/x ` +
			`(add "GET /x" to network.rules in test)`,
		"SSH-2.0-X\r\n": "400 Bad Request",
	} {
		if got := r.exchange(connectRequest("a.test:22"), sent); !strings.Contains(got, want) {
			t.Errorf("%q: got %q", sent, got)
		}
	}
}

type frames struct {
	io.Reader
	io.WriteCloser
}

func cleanedBy(data []byte) ([]byte, error) {
	replacer := new(secret.Replacer)
	replacer.Swap(realValue, placeholder)
	return io.ReadAll(cleanWebSocket(frames{Reader: bytes.NewReader(data)}, []*secret.Replacer{replacer}))
}

func TestAValueIsReplacedAcrossFrames(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		text := strings.Repeat(".", rapid.SampledFrom([]int{0, 120, maxFramePart - 5}).Draw(t, "before")) + realValue +
			"r"
		cut := len(text) - rapid.IntRange(0, len(realValue)).Draw(t, "cut")
		long := func(first byte, data string) string {
			return string(binary.BigEndian.AppendUint64([]byte{first, 127}, uint64(len(data)))) + data
		}
		cleaned, err := cleanedBy([]byte(long(1, text[:cut]) + "\x89\x00" + long(frameFinal, text[cut:])))
		var got, firsts []byte
		for c := (webSocketCleaner{from: bufio.NewReader(bytes.NewReader(cleaned))}); c.readHeader() == nil; {
			got, _, _ = wire.ReadMore(c.from, got, int(c.left))
			firsts = append(firsts, c.first)
		}
		if err != nil || string(got) != strings.Replace(text, realValue, placeholder, 1) ||
			strings.ReplaceAll(string(firsts), "\x00", "") != "\x01\x89\x80" {
			t.Fatalf("got the frames %x, %v", firsts, err)
		}
	})
}

func FuzzFrames(f *testing.F) {
	f.Add([]byte("\x81\x15" + realValue))
	f.Fuzz(func(t *testing.T, data []byte) {
		if cleaned, _ := cleanedBy(data); bytes.Contains(cleaned, []byte(realValue)) {
			t.Errorf("got %q", cleaned)
		}
	})
}
