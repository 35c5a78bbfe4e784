package gateway

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/host/gateway/wire"
	"github.com/cordon/cordon/internal/test/testenv"
)

// get returns the status and the body, with the gateway as the client's proxy.
func (r *rig) get(client *http.Client, address string) string {
	_ = r.connect().Close()
	transport, _ := client.Transport.(*http.Transport)
	transport.Proxy, transport.DialContext = http.ProxyURL(&url.URL{Scheme: "http", Host: r.address.String()}), nil
	defer transport.CloseIdleConnections()
	response, err := client.Get(address)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return fmt.Sprint(response.StatusCode, " ", string(body))
}

func headersFrame(name, value string) string {
	var block bytes.Buffer
	_ = hpack.NewEncoder(&block).WriteField(hpack.HeaderField{Name: name, Value: value})
	return vector(3, block.String())[:3] + "\x01\x04\x00\x00\x00\x01" + block.String()
}

func TestEachRequestOfAConnectionIsChecked(t *testing.T) {
	r := newRig(t, "", "allow=a.test", "allow=b.test", "resolve=a.test="+shouter(t).String())
	const first, other = "GET /first HTTP/1.1\r\nHost: a.test\r\n\r\n", "GET / HTTP/1.1\r\nHost: b.test\r\n\r\n"
	const post = "POST / HTTP/1.1\r\nHost: a.test\r\n"
	for sent, passes := range map[string]bool{
		fmt.Sprintf("%sContent-Length: %d\r\n\r\n%s", post, len(other), other):                                true,
		fmt.Sprintf("%sTransfer-Encoding: chunked\r\n\r\n%x;a=b\r\n%s\r\n0\r\n\r\n", post, len(other), other): true,
		post + "Upgrade: websocket\r\n\r\n\x81\x06b.test":                                                     true,

		other: false, "\r\n" + other: false, "get  /  http/1.1\nhost:b.test\n\n": false,
		"GET http://b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n": false, connectRequest("b.test:80"): false,
		post + "Host: b.test\r\n\r\n": false, post + "Host : b.test\r\n\r\n": false,
		post + "X: y\r\n Host: b.test\r\n\r\n": false, post + "X: y\rHost: b.test\r\n\r\n": false,
		post + "Upgrade: websocket\r\n\r\n" + other:                                          false,
		post + "Upgrade: h2c\r\n\r\n" + http2.ClientPreface + headersFrame("host", "b.test"): false,
		post + "Content-Length: 99\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n" + other:   false,
		post + "Content-Length: 99\r\nContent-Length: 0\r\n\r\n" + other:                     false,
		post + "Content-Length: +99\r\n\r\n" + other:                                         false,
		post + "Transfer-Encoding: chunked\r\n\r\n0\r\nHost: b.test\r\n\r\n":                 false,
	} {
		reply := r.exchange(r.routeRequest("a.test", 80), first, sent)
		if blocks := r.take(&r.blocks); !strings.Contains(reply, "/FIRST") ||
			strings.Contains(reply, "B.TEST") != passes || (blocks == "") != passes {
			t.Errorf("%q: got %q, and the blocks %q", sent, reply, blocks)
		}
	}
}

func TestOtherProtocolsPassAsTheyAre(t *testing.T) {
	r := newRig(t, "", "allow=a.test:*", "resolve=a.test="+shouter(t).String())
	for _, sent := range []string{
		"SSH-2.0-X\r\n", "GET KEY\r\n", "\x00\x00\x00\x08\x04", "*1\r\n$4\r\nPING\r\n", "\r\n", "\x16",
		"GET /KEY\r\n\x16\x03\x00MORE", "<13>NGINX: \"GET /X HTTP/1.1\" 200\n",
		"OPTIONS RTSP://A.TEST/ RTSP/1.0\r\n\r\n", strings.Repeat("X", 1<<20),
	} {
		if reply := r.exchange(r.routeRequest("a.test", 6379), sent); reply != "\x00"+sent {
			t.Errorf("%.40q: got %.40q", sent, reply)
		}
	}
}

func TestWhatALenientServerWouldTakeIsChecked(t *testing.T) {
	r := newRig(t, "", "allow=a.test:*", "resolve=a.test="+shouter(t).String())
	for _, port := range []uint16{80, 8080} {
		for _, start := range []string{
			"PROPFIND /\r\n", "GET / HTTP/1.1 x\r\n", "DESCRIBE / RTSP/1.0\r\n\r\nGET / HTTP/1.1\r\n",
			"\tm-search\t*\n",
			"GET / HTTP/1.1\r\nUpgrade: x\r\n\r\nPURGE /\r\n",
		} {
			if reply := r.exchange(r.routeRequest("a.test", port),
				start+"Host: b.test\r\n\r\n"); strings.Contains(reply, "B.TEST\r\n") || r.take(&r.blocks) == "" {
				t.Errorf("%q on port %d: got %q", start, port, reply)
			}
		}
	}
	if !slices.ContainsFunc(r.Close(), func(c Connection) bool { return c.Host == "b.test" && c.Verdict == Blocked }) ||
		slices.ContainsFunc(r.Close(), func(c Connection) bool { return c.Sent > 0 && c.Verdict != Allowed }) {
		t.Errorf("recorded %+v", r.Close())
	}
}

func TestAProxyClientMayChangeServers(t *testing.T) {
	settings := []string{"allow=*.test"}
	for _, name := range []string{"a", "b"} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/" {
				http.Redirect(w, r, "http://b.test/end", http.StatusFound)
			} else {
				fmt.Fprint(w, name, " ", r.Host, r.RequestURI)
			}
		}))
		defer server.Close()
		settings = append(settings, "resolve="+name+".test="+server.Listener.Addr().String())
	}
	if got := newRig(t, "", settings...).get(&http.Client{Transport: &http.Transport{}},
		"http://a.test/"); got != "200 b b.test/end" {
		t.Errorf("got %q", got)
	}
}

// checkHeadAgrees checks that a real server reads what is sent on as the gateway read it.
func checkHeadAgrees(t interface{ Fatalf(string, ...any) }, data string) {
	reader := bufio.NewReader(strings.NewReader(data))
	line, _ := wire.ReadLine(reader, wire.MaxHandshake)
	h, err := readHead(line, reader)
	if err != nil {
		return
	}
	request, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(appendFields(h.requestLine(), h.fields))))
	if err != nil {
		return
	}
	_, authority, _ := h.splitTarget()
	if request.ContentLength != h.length || (authority == "" && request.Host != strings.Join(h.values("Host"), "")) {
		t.Fatalf("the gateway read %+v, and the server %+v", h, request)
	}
}

func TestHeads(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		checkHeadAgrees(t,
			rapid.StringMatching(
				`POST (/|//b|http://b/) HTTP/1\.[01]\r?\n( ?(Host|host|Content-Length|Transfer-Encoding) ?: `+
					`?(a|0|7|chunked)\r?\n){0,3}\r\n`).Draw(t, "head"))
	})
}

func FuzzHead(f *testing.F) {
	f.Add("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 3\r\n\r\n")
	f.Fuzz(func(t *testing.T, data string) { checkHeadAgrees(t, data) })
}

func decodeFrames(data string) (frames []byte, fields []string, err error) {
	decoder := hpack.NewDecoder(4096, func(f hpack.HeaderField) { fields = append(fields, f.Value) })
	frames, err = readHeaderFrames(bufio.NewReader(strings.NewReader(data)), decoder)
	return frames, fields, err
}

func TestHeaderFramesAreReadHoweverTheyAreSplit(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		value := rapid.String().Draw(t, "value")
		block := headersFrame(":authority", value)[frameHeaderSize:]
		cut, padding := rapid.IntRange(0, len(block)).Draw(t, "cut"), rapid.IntRange(0, 127).Draw(t, "padding")
		first := string(rune(padding)) + "prior" + block[:cut] + strings.Repeat("\x00", padding)
		data := vector(3, first)[:3] + "\x01\x28\x00\x00\x00\x01" + first + vector(3,
			block[cut:])[:3] + "\x09\x04\x00\x00\x00\x01" + block[cut:]
		if frames, fields, err := decodeFrames(data); err != nil || string(frames) != data || len(fields) != 1 ||
			fields[0] != value {
			t.Fatalf("got %q, %v", fields, err)
		}
	})
}

func FuzzHeaderFrames(f *testing.F) {
	f.Add(headersFrame(":authority", "a.test"))
	f.Fuzz(func(t *testing.T, data string) {
		if frames, _, err := decodeFrames(data); err == nil && (!strings.HasPrefix(data, string(frames)) ||
			len(frames) > wire.MaxHandshake) {
			t.Errorf("sent on %q", frames)
		}
	})
}
