package cordon_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/test/testenv"
)

func TestTransport(t *testing.T) {
	var secrets atomic.Int32
	var server *httptest.Server
	server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/secret":
			secrets.Add(1)
		case "/away":
			http.Redirect(w, r, server.URL+"/secret", http.StatusFound)
		case "/switch":
			w.Header().Set("Connection", "Upgrade")
			w.Header().Set("Upgrade", "other")
			w.WriteHeader(http.StatusSwitchingProtocols)
		case "/slow": // no single step reaches the timeout
			time.Sleep(100 * time.Millisecond)
			http.Redirect(w, r, "/slow", http.StatusFound)
		default:
			_ = http.NewResponseController(w).Flush()
			_, _ = io.WriteString(w, r.URL.Path[1:])
		}
	}))
	defer server.Close()
	policy, err := cordon.Load(cordon.Options{Dir: testenv.Tree(t, nil)})
	if err == nil {
		policy, err = policy.With(cordon.Set("network.allow", "*:*"), cordon.Set("network.resolve",
			"a.test="+server.Listener.Addr().String()))
	}
	if err != nil {
		t.Fatal(err)
	}
	client := &http.Client{Transport: &cordon.Transport{Policy: policy, MaxBytes: 5}}
	defer client.CloseIdleConnections()
	get := func(client *http.Client, host, address string) (string, error) {
		request, _ := http.NewRequest(http.MethodGet, address, nil)
		request.Host = host
		response, err := client.Do(request)
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		return string(body), err
	}
	for _, c := range []struct {
		host, path, body string
		err              error
	}{
		{"", "/12345", "12345", nil},
		{"", "/123456", "12345", cordon.ErrTooLarge},
		{"", "/away", "", cordon.ErrRefused},
		{"b.test", "/secret", "", cordon.ErrRefused},
	} {
		body, err := get(client, c.host, "http://a.test"+c.path)
		blocked, isBlock := errors.AsType[*cordon.BlockedError](err)
		if body != c.body || !errors.Is(err, c.err) || isBlock != errors.Is(c.err, cordon.ErrRefused) || (isBlock &&
			!strings.HasPrefix(blocked.Error(), "cordon: blocked: network: ")) {
			t.Errorf("%+v: got %q, %v", c, body, err)
		}
	}
	hurried := &http.Client{Transport: &cordon.Transport{Policy: policy, Timeout: 350 * time.Millisecond}}
	defer hurried.CloseIdleConnections()
	if _, err := get(hurried, "", "http://a.test/slow"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("endless slow redirects gave %v", err)
	}
	if _, err := get(client, "", "http://a.test/switch"); err == nil || !strings.Contains(err.Error(), "switched") {
		t.Errorf("a change of protocol gave %v", err)
	}
	if _, err := get(server.Client(), "", server.URL+"/away"); err != nil || secrets.Load() != 1 {
		t.Errorf("the secret was fetched %d times, and only a plain client should have: %v", secrets.Load(), err)
	}
}
