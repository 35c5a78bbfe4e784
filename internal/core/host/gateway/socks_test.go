package gateway

import (
	"io"
	"net"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

func TestSOCKSRequests(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		host, port := string(rapid.SliceOfN(rapid.Byte(), 0, 255).Draw(t, "host")), rapid.Uint16().Draw(t, "port")
		request := socksRequest(host, port)
		if gotHost, gotPort, err := readSOCKS(strings.NewReader(request), io.Discard); err != nil || gotHost != host ||
			gotPort != port {
			t.Fatalf("got %q, %d, %v", gotHost, gotPort, err)
		}
		if _, _, err := readSOCKS(strings.NewReader(request[:rapid.IntRange(0, len(request)-1).Draw(t, "cut")]),
			io.Discard); err == nil {
			t.Fatal("a cut request passed")
		}
	})
}

func FuzzSOCKS(f *testing.F) {
	f.Add(socksRequest("a.test", 80))
	f.Fuzz(func(t *testing.T, data string) {
		if host, _, err := readSOCKS(strings.NewReader(data), io.Discard); err == nil &&
			!strings.Contains(data, host) && net.ParseIP(host) == nil {
			t.Errorf("%q is not in the request", host)
		}
	})
}
