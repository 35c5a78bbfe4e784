package gateway

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/policy"
	"github.com/cordon/cordon/internal/testenv"
)

func TestPublicAddresses(t *testing.T) {
	for want, addresses := range map[bool]string{
		true: "1.1.1.1 172.32.0.1 100.128.0.1 2606:4700::1 ::ffff:1.1.1.1 64:ff9b::101:101 2002:101:101::",
		false: "0.0.0.0 127.9.9.9 10.0.0.1 172.31.0.1 192.168.0.1 169.254.169.254 100.100.100.200 168.63.129.16 224.0.0.1 255.255.255.255 " +
			":: ::1 ::7f00:1 fe80::1 fd00:ec2::254 ff02::1 ::ffff:127.0.0.1 64:ff9b::a9fe:a9fe 64:ff9b:1::1 2002:7f00:1:: 2001::1",
	} {
		for address := range strings.FieldsSeq(addresses) {
			if isPublic(netip.MustParseAddr(address)) != want {
				t.Errorf("%s: public should be %v", address, want)
			}
		}
	}
}

// newGateway returns a gateway whose every look-up gives answer. settings alternate keys and values.
func newGateway(t *testing.T, answer string, settings ...string) (g *Gateway, lookups *[]string) {
	t.Helper()
	var layer policy.Layer
	for ; len(settings) > 0; settings = settings[2:] {
		if err := layer.Set(policy.Base{}, "network."+settings[0], settings[1], "test"); err != nil {
			t.Fatal(err)
		}
	}
	g, lookups = New(policy.Defaults().Trusted(&layer), func(_, _ string) {}), new([]string)
	g.lookup = func(_ context.Context, _, name string) (found []netip.Addr, _ error) {
		*lookups = append(*lookups, name)
		for address := range strings.FieldsSeq(answer) {
			found = append(found, netip.MustParseAddr(address))
		}
		return found, nil
	}
	return g, lookups
}

// Nothing is dialled here.
func TestOnlyCheckedAddressesAreChosen(t *testing.T) {
	for _, c := range []struct {
		answer   string
		settings []string
		want     string
	}{
		{"169.254.169.254 1.1.1.1 ::1", nil, "1.1.1.1:443"},
		{"10.0.0.1", nil, ""},
		{"::ffff:10.0.0.1 10.1.0.1", []string{"private", "10.0.0.0/16"}, "10.0.0.1:443"},
		{"64:ff9b::101:101", []string{"deny", "1.1.1.0/24"}, ""},
		{"1.1.1.1", []string{"resolve", "A.test=127.0.0.2"}, "127.0.0.2:443"},
	} {
		g, _ := newGateway(t, c.answer, c.settings...)
		got, err := g.addresses(t.Context(), policy.Target{Name: "a.test", Port: 443})
		if (c.want == "" && !isRefusal(err)) || (c.want != "" && (err != nil || len(got) != 1 || got[0].String() != c.want)) {
			t.Errorf("%+v: got %v, %v", c, got, err)
		}
	}
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func socksRequest(host string, port uint16) []byte {
	return append(append([]byte{5, 1, 0, 5, 1, 0, addressName, byte(len(host))}, host...), byte(port>>8), byte(port))
}

func TestTunnels(t *testing.T) {
	// The server answers only once the client has finished sending.
	server := listen(t)
	go func() {
		for conn, err := server.Accept(); err == nil; conn, err = server.Accept() {
			data, _ := io.ReadAll(conn)
			_, _ = conn.Write(bytes.ToUpper(data))
			_ = conn.Close()
		}
	}()
	port := netip.MustParseAddrPort(server.Addr().String()).Port()
	connect := func(host string) []byte {
		return []byte("CONNECT " + host + ":" + strconv.Itoa(int(port)) + " HTTP/1.1\r\nHost: a.test\r\n\r\n")
	}
	// The first address is on loopback too, and nothing listens there.
	g, lookups := newGateway(t, "127.0.0.2 127.0.0.1", "allow", "a.test:*", "private", "127.0.0.0/8")
	proxy := listen(t)
	go g.Serve(t.Context(), proxy)
	payload := strings.Repeat("sent early ", 1000)
	for _, c := range []struct {
		request []byte
		allowed bool
	}{{connect("A.test."), true}, {socksRequest("a.test", port), true}, {connect("b.test"), false}, {socksRequest("b.test", port), false}} {
		conn, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(netip.MustParseAddrPort(proxy.Addr().String())))
		if err != nil {
			t.Fatal(err)
		}
		_, _ = conn.Write(append(c.request, payload...))
		_ = conn.CloseWrite()
		reply, _ := io.ReadAll(conn)
		if _ = conn.Close(); strings.HasSuffix(string(reply), strings.ToUpper(payload)) != c.allowed {
			t.Errorf("%q: got %.80q", c.request, reply)
		}
	}
	if got := strings.Join(*lookups, " "); got != "a.test a.test" {
		t.Errorf("looked up %q, want the allowed name once for each connection", got)
	}
}

func parseSOCKS(data []byte) (host, port string, err error) {
	return readSOCKS(struct {
		io.Reader
		io.Writer
	}{bytes.NewReader(data), io.Discard})
}

func TestSOCKSRequests(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		host, port := string(rapid.SliceOfN(rapid.Byte(), 0, 255).Draw(t, "host")), rapid.Uint16().Draw(t, "port")
		request := socksRequest(host, port)
		if gotHost, gotPort, err := parseSOCKS(request); err != nil || gotHost != host || gotPort != strconv.Itoa(int(port)) {
			t.Fatalf("got %q, %q, %v", gotHost, gotPort, err)
		}
		if _, _, err := parseSOCKS(request[:rapid.IntRange(0, len(request)-1).Draw(t, "cut")]); !errors.Is(err, errSOCKS) {
			t.Fatalf("a cut request gave %v", err)
		}
	})
}

func FuzzSOCKS(f *testing.F) {
	f.Add(socksRequest("a.test", 80))
	f.Fuzz(func(t *testing.T, data []byte) {
		if host, _, err := parseSOCKS(data); err == nil && !bytes.Contains(data, []byte(host)) && net.ParseIP(host) == nil {
			t.Errorf("%q is not in the request", host)
		}
	})
}
