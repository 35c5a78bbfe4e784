package intercept

import (
	"crypto/x509"
	"io"
	"net"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// rig is a gateway with an interceptor, on loopback. It keeps the blocks and warnings that it reports.
type rig struct {
	*gateway.Gateway
	t       *testing.T
	address string

	mu     sync.Mutex
	blocks []string
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newRig takes settings such as "allow=a.test". Each host that a test reaches needs a resolve setting.
func newRig(t *testing.T, options Options, settings ...string) *rig {
	t.Helper()
	var layer policy.Layer
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		check(t, layer.Set(policy.Base{}, "network."+key, value, "test"))
	}
	r := &rig{t: t}
	var err error
	r.Gateway, err = gateway.New(gateway.Options{
		Policy:    policy.Defaults().Trusted(&layer),
		Getenv:    func(string) (string, bool) { return "", false },
		Roots:     x509.NewCertPool(),
		Intercept: New(options),
		Blocked:   func(block *gateway.BlockedError) { r.note(&r.blocks, block.Error()) },
		Warn:      func(warning string) { r.note(&r.blocks, warning) },
	})
	check(t, err)
	t.Cleanup(func() { r.Close() })

	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(t, err)
	defer listener.Close()
	r.address = listener.Addr().String()
	raw, err := listener.SyscallConn()
	check(t, err)
	check(t, raw.Control(func(fd uintptr) {
		copied, _ := syscall.Dup(int(fd))
		r.Serve(copied, link.GatewayPort)
	}))
	return r
}

func (r *rig) note(list *[]string, text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	*list = append(*list, text)
}

// take empties a list, and returns its lines.
func (r *rig) take(list *[]string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer func() { *list = nil }()
	return strings.Join(*list, "\n")
}

func (r *rig) connect() *net.TCPConn {
	r.t.Helper()
	conn, err := net.Dial("tcp", r.address)
	check(r.t, err)
	check(r.t, conn.SetDeadline(time.Now().Add(time.Minute)))
	r.t.Cleanup(func() { _ = conn.Close() })
	return conn.(*net.TCPConn)
}

// exchange sends its parts and ends its side, and returns all that comes back.
func (r *rig) exchange(parts ...string) string {
	conn := r.connect()
	defer conn.Close()
	_, _ = io.WriteString(conn, strings.Join(parts, ""))
	_ = conn.CloseWrite()
	reply, _ := io.ReadAll(conn)
	return string(reply)
}

func connectRequest(authority string) string { return "CONNECT " + authority + " HTTP/1.1\r\n\r\n" }
