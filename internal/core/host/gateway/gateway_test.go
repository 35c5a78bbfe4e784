package gateway

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/cordon/cordon/internal/core/host/gateway/wire"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// rig is a gateway whose look-ups all give one answer, and which keeps what it is told.
type rig struct {
	*Gateway
	t       testing.TB
	address netip.AddrPort
	env     map[string]string

	mu              sync.Mutex
	lookups, blocks []string
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// policyOf takes settings such as "allow=a.test", for the network table unless they name another.
func policyOf(t testing.TB, settings ...string) *policy.Policy {
	t.Helper()
	var layer policy.Layer
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		if !strings.Contains(key, ".") && key != "use_credentials" {
			key = "network." + key
		}
		check(t, layer.Set(policy.Base{}, key, value, "test"))
	}
	return policy.Defaults().Trusted(&layer)
}

// newRig takes the settings of policyOf. An empty answer is a name that is not found.
func newRig(t testing.TB, answer string, settings ...string) *rig {
	t.Helper()
	r := &rig{t: t, env: map[string]string{}}
	var err error
	r.Gateway, err = New(Options{
		Policy:  policyOf(t, settings...),
		Getenv:  func(name string) (string, bool) { return r.env[name], true },
		Blocked: func(block *BlockedError) { r.note(&r.blocks, block.Error()) },
		Warn:    func(warning string) { r.note(&r.blocks, warning) },
	})
	check(t, err)
	r.lookup = func(_ context.Context, _, name string) (found []netip.Addr, err error) {
		r.note(&r.lookups, name)
		for address := range strings.FieldsSeq(answer) {
			found = append(found, netip.MustParseAddr(address))
		}
		if found == nil {
			err = &net.DNSError{IsNotFound: true}
		}
		return found, err
	}
	return r
}

func (r *rig) note(list *[]string, text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	*list = append(*list, text)
}

// take empties a list.
func (r *rig) take(list *[]string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer func() { *list = nil }()
	return strings.Join(*list, "\n")
}

func listen(t testing.TB) (*net.TCPListener, netip.AddrPort) {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener, netip.MustParseAddrPort(listener.Addr().String())
}

func (r *rig) connect() *net.TCPConn {
	r.t.Helper()
	if !r.address.IsValid() {
		var listener *net.TCPListener
		listener, r.address = listen(r.t)
		raw, err := listener.SyscallConn()
		check(r.t, err)
		check(r.t, raw.Control(func(fd uintptr) {
			copied, _ := syscall.Dup(int(fd))
			r.Serve(copied, link.GatewayPort)
		}))
		check(r.t, listener.Close())
		r.t.Cleanup(func() { r.Close() })
	}
	conn, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(r.address))
	check(r.t, err)
	check(r.t, conn.SetDeadline(time.Now().Add(time.Minute)))
	r.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// exchange sends its parts and ends its side, and returns all that comes back.
func (r *rig) exchange(parts ...string) string {
	conn := r.connect()
	defer conn.Close()
	go func() {
		for _, part := range parts {
			_, _ = conn.Write([]byte(part))
		}
		_ = conn.CloseWrite()
	}()
	reply, err := io.ReadAll(conn)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		r.t.Fatal("the gateway left the connection open")
	}
	return string(reply)
}

func serveEach(t testing.TB, serve func(*net.TCPConn)) netip.AddrPort {
	listener, address := listen(t)
	go func() {
		for conn, err := listener.AcceptTCP(); err == nil; conn, err = listener.AcceptTCP() {
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	}()
	return address
}

// shouter answers only once the client has finished sending.
func shouter(t testing.TB) netip.AddrPort {
	return serveEach(t, func(conn *net.TCPConn) {
		data, _ := io.ReadAll(conn)
		_, _ = conn.Write(bytes.ToUpper(data))
	})
}

func connectRequest(authority string) string { return "CONNECT " + authority + " HTTP/1.1\r\n\r\n" }

func socksRequest(host string, port uint16) string {
	return string(append(append([]byte{5, 1, 0, 5, 1, 0, addressName, byte(len(host))}, host...), byte(port>>8),
		byte(port)))
}

// routeRequest is what init sends for a client that has looked a name up.
func (r *rig) routeRequest(name string, port uint16) string {
	addr, _ := r.names.addressOf(name)
	return string(link.Route(netip.AddrPortFrom(netip.AddrFrom4(addr), port)))
}

func TestTunnels(t *testing.T) {
	port := shouter(t).Port()
	suffix := ":" + strconv.Itoa(int(port))
	// The first address is on loopback too, and nothing listens there.
	r := newRig(t, "127.0.0.2 127.0.0.1", "allow=a.test:*", "private=127.0.0.0/8")
	payload := strings.Repeat("sent early\n", 100_000)
	for request, allowed := range map[string]bool{
		connectRequest("A.test." + suffix): true, socksRequest("a.test", port): true, r.routeRequest("a.test",
			port): true,
		connectRequest("b.test" + suffix): false, socksRequest("b.test", port): false, r.routeRequest("b.test",
			port): false,
		connectRequest("127.0.0.1" + suffix):                                                 false,
		string(link.Route(netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port))): false,
	} {
		if reply := r.exchange(request, payload); strings.HasSuffix(reply, strings.ToUpper(payload)) != allowed {
			t.Errorf("%q: got %.80q", request, reply)
		}
	}
	if got := r.take(&r.lookups); got != "a.test\na.test\na.test" {
		t.Errorf("looked up %q, want the allowed name once for each connection", got)
	}
	verdicts := map[string]int{}
	for _, c := range r.Close() {
		verdicts[c.Host+" "+c.Verdict]++
		if c.Port != port || (c.Verdict == Allowed) != (c.Sent == int64(len(payload)) && c.Bytes == 2*c.Sent) {
			t.Errorf("recorded %+v", c)
		}
	}
	if verdicts["a.test allowed"] != 3 || verdicts["b.test blocked"] != 3 || verdicts["127.0.0.1 blocked"] != 2 {
		t.Errorf("recorded %v", verdicts)
	}
}

// Each way in must come to the same verdict on a spelling.
func TestOneNameCheck(t *testing.T) {
	server := shouter(t).String()
	r := newRig(t, "", "allow=*", "deny=evil.test", "resolve=xn--bcher-kva.test="+server, "resolve=evil.test="+server)
	const good = "xn--bcher-kva.test"
	for spelling, allowed := range map[string]bool{
		good: true, "XN--BCHER-KVA.Test.": true, "bücher.test": true, "BÜCHER\u3002test": true,
		"evil.test": false, "EVIL.test.": false, "\uff45vil.test": false, "ev\u00adil.test": false,
		"evil.test..":       false,
		good + "@evil.test": false, "evil.test@" + good: false, "evil.test\x00." + good: false, good + "\x00": false,
		"evil%2etest": false,
		"127.0.0.1":   false, "127.1": false, "2130706433": false, "0x7f.1": false, "0177.0.0.1": false,
		"127.0.0.1.": false, "\uff11\uff12\uff17.0.0.1": false,
		"[::1]": false, "::ffff:7f00:1": false, "[::1%25lo]": false,
	} {
		tunnel := connectRequest(good + ":80")
		for way, request := range map[string]string{
			"CONNECT": connectRequest(spelling + ":80"),
			"SOCKS5":  socksRequest(spelling, 80),
			"URL":     "GET http://" + spelling + "/ HTTP/1.1\r\n\r\n",
			"Host":    tunnel + "GET / HTTP/1.1\r\nHost: " + spelling + "\r\n\r\n",
			"SNI":     tunnel + hello(spelling),
			"h2":      tunnel + http2.ClientPreface + headersFrame(":authority", spelling),
		} {
			// The mark is a frame of HTTP/2, and the start of a request in HTTP/1.
			mark := "\x00\x00\x04\x00\x00\x00\x00\x00\x01mark"
			if way == "URL" || way == "Host" {
				mark = "GET /mark HTTP/1.1\r\n\r\n"
			}
			reply := r.exchange(request, mark)
			if blocks := r.take(&r.blocks); strings.Contains(reply, "MARK") != allowed || (blocks == "") != allowed {
				t.Errorf("%s %q: got %q, and the blocks %q", way, spelling, reply, blocks)
			}
		}
		if addr := r.lookUp(spelling); addr.IsValid() != allowed {
			t.Errorf("DNS %q: got %v", spelling, addr)
		}
		r.take(&r.blocks)
	}
	if got := r.take(&r.lookups); got != "" {
		t.Errorf("looked up %q", got)
	}
}

func TestHandshakesAreCutOff(t *testing.T) {
	r := newRig(t, "", "allow=a.test", "resolve=a.test="+shouter(t).String())
	r.handshakeTimeout = 200 * time.Millisecond
	long, tunnel := strings.Repeat("x", wire.MaxHandshake+1), connectRequest("a.test:443")
	for request, want := range map[string]string{
		"CONNECT a.te": "took over", "\x05\x01": "took over", "\xc0\x00": "took over",
		tunnel + hello("a.test")[:20]: "took over", tunnel + "GET / HTTP/1.1\r\nHost": "took over",
		tunnel + http2FirstLine: "took over",
		"CONNECT " + long:       "over 64 KiB", "GET http://a.test/ HTTP/1.1\r\nX: " + long: "over 64 KiB",
		tunnel + "GET /" + long:                                "over 64 KiB",
		tunnel + "\x16\x03\x01\x00\x04\x01\xff\xff\xff":        "over 64 KiB",
		"\x05\x01\x00\x05\x03\x00\x01\x00\x00\x00\x00\x00\x35": "other than a TCP connection",
		"nonsense\r\n": "malformed",
	} {
		conn := r.connect()
		_, _ = conn.Write([]byte(request))
		_, err := io.ReadAll(conn)
		if blocks := r.take(&r.blocks); errors.Is(err, os.ErrDeadlineExceeded) || !strings.Contains(blocks, want) {
			t.Errorf("%.60q: %v, with the blocks %q", request, err, blocks)
		}
	}
}

func TestAQuietTunnelStaysOpen(t *testing.T) {
	r := newRig(t, "", "allow=a.test", "resolve=a.test="+shouter(t).String())
	r.handshakeTimeout = 200 * time.Millisecond
	const request = "GET / HTTP/1.1\r\nHost: a.test\r\n\r\n"
	conn := r.connect()
	for _, part := range []string{connectRequest("a.test:80"), request, request} {
		_, _ = conn.Write([]byte(part))
		time.Sleep(2 * r.handshakeTimeout)
	}
	check(t, conn.CloseWrite())
	if reply, _ := io.ReadAll(conn); bytes.Count(reply, []byte("GET /")) != 2 {
		t.Errorf("got %q", reply)
	}
}

func TestAServersResetIsNotAnEnd(t *testing.T) {
	server := serveEach(t, func(conn *net.TCPConn) {
		_, _ = conn.Read(make([]byte, 1))
		reset(conn)
	})
	conn := newRig(t, "", "allow=a.test:22", "resolve=a.test="+server.String()).connect()
	_, _ = conn.Write([]byte(connectRequest("a.test:22") + "x\n"))
	if _, err := io.ReadAll(conn); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("got %v", err)
	}
}

func TestWaitsForServersShareOneSecond(t *testing.T) {
	var p waitBudget
	if p.left() != longestWait {
		t.Errorf("the first may wait %v", p.left())
	}
	p.spend(time.Hour)
	if p.left() >= longestWait || time.Until(p.fullAt) > longestWait*refillRatio {
		t.Errorf("the next may wait %v", p.left())
	}
}

func TestAFloodCannotHideAConnection(t *testing.T) {
	var l connectionLog
	for i := range 5000 {
		l.add(Connection{Host: strconv.Itoa(i), Verdict: Blocked})
	}
	l.add(Connection{Host: "a.test", Verdict: Allowed, Sent: 1})
	l.add(Connection{Host: "a.test", Verdict: Allowed, Received: 2})
	lines, total := l.list(), 0
	for _, line := range lines {
		total += line.Count
	}
	if total != 5002 || len(lines) != maxSingle+maxSummed+2 || !slices.ContainsFunc(lines, func(c Connection) bool {
		return c.Host == "a.test" && c.Bytes == 3
	}) {
		t.Errorf("%d lines count %d connections", len(lines), total)
	}
}

func TestAPolicyThatNeedsAnInterceptorDoesNotRunWithout(t *testing.T) {
	for _, setting := range []string{"rules=a.test=GET /**", "cooldown.days=3", "use_credentials=github"} {
		if _, err := New(Options{Policy: policyOf(t, "allow=a.test", setting)}); !errors.Is(err, errNoInterceptor) {
			t.Errorf("%s: got %v", setting, err)
		}
	}
}

func TestDialJudgesATargetThatWasNeverAdmitted(t *testing.T) {
	server := shouter(t).String()
	r := newRig(t, "", "allow=a.test", "deny=c.test",
		"resolve=a.test="+server, "resolve=b.test="+server, "resolve=c.test="+server)
	for _, c := range []struct {
		name    string
		basis   Basis
		allowed bool
	}{
		{"a.test", ByPolicy, true}, {"b.test", ByPolicy, false},
		{"b.test", ByCredential, true}, {"c.test", ByCredential, false},
	} {
		conn, err := r.Dial(t.Context(), policy.Target{Name: c.name, Port: 443}, c.basis)
		if err == nil {
			_ = conn.Close()
		}
		if (err == nil) != c.allowed || IsBlocked(err) == c.allowed {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
