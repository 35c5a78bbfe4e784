package intercept

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/feature/login"
	"github.com/cordon/cordon/internal/test/testenv"
)

// newLoginSite has a login for example.com. Only the token from a refresh opens it, and answers repeat all they can.
func newLoginSite(t *testing.T, refreshToken string) (s *site, placeholder string) {
	home := testenv.Tree(t, map[string]string{"auth.json": `{"access": "Real-old", "refresh": "` + refreshToken + `"}`})
	kind := &login.Kind{
		Provider: "p", File: "~/auth.json", Token: "access", RefreshToken: "refresh",
		Refresh: login.Refresh{URL: "https://example.com/token", Fields: map[string]string{"client_id": "c"}},
	}
	finder := login.Finder{
		Kinds: []*login.Kind{kind}, Store: login.Store{Dir: home},
		OnHost: func(string) string { return home + "/auth.json" }, IsHostile: func(string) bool { return false },
	}
	found, err := finder.ForProvider("p")
	check(t, err)
	s = &site{}
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			return
		}
		token := r.Header.Get("Authorization")
		s.note(&s.seen, fmt.Sprint(r.Method, " ", r.RequestURI, " ", token, " ", len(body)))
		switch {
		case r.URL.Path == "/token" && strings.Contains(string(body), "Real-refresh"):
			fmt.Fprint(w, `{"access_token": "Real-new", "refresh_token": "Real-next"}`)
		case r.URL.Path == "/token" && strings.Contains(string(body), "Real-busy"):
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.URL.Path == "/token":
			http.Error(w, `{"error": "invalid_grant"}`, http.StatusBadRequest)
		case token != "Bearer Real-new":
			http.Error(w, token, http.StatusUnauthorized)
		default:
			w.Header().Set("Echo", token)
			text, _ := os.ReadFile(home + "/auth.json")
			fmt.Fprintf(w, "welcome Real-old %s", text)
		}
	}))
	t.Cleanup(server.Close)
	authority, err := NewAuthority()
	check(t, err)
	route := config.Route{
		Credential: policy.Credential{Name: "the login", Hosts: []string{"example.com"}}, Tokens: found[0],
		Posts: []string{"/v1/messages"}, RefreshURL: kind.Refresh.URL, Advice: "log in again",
	}
	address := server.Listener.Addr().String()
	s.rig = newRig(t, Options{Authority: authority, Login: &Login{Routes: []config.Route{route}}}, "allow=*",
		"resolve=example.com="+address, "resolve=free.example.com="+address)
	s.Roots.AddCert(server.Certificate())
	roots := x509.NewCertPool()
	roots.AddCert(authority.root)
	roots.AddCert(server.Certificate())
	s.client = &http.Client{Transport: &http.Transport{
		Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: s.address}), TLSClientConfig: &tls.Config{RootCAs: roots},
	}}
	t.Cleanup(s.client.CloseIdleConnections)
	return s, found[0].Placeholder()
}

// send returns the whole response.
func (s *site) send(method, address, token, body string) string {
	request, err := http.NewRequestWithContext(s.t.Context(), method, address, strings.NewReader(body))
	check(s.t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := s.client.Transport.RoundTrip(request)
	check(s.t, err)
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return fmt.Sprint(response.StatusCode, " ", response.Header, string(text))
}

func TestARejectedRequestIsSentAgain(t *testing.T) {
	s, token := newLoginSite(t, "Real-refresh")
	got := s.send("POST", "https://example.com/v1/messages", token, strings.Repeat(" ", 3*maxBuffered))
	seen := s.take(&s.seen)
	if !strings.Contains(got, "welcome") || strings.Contains(got, "Real-") ||
		!strings.HasSuffix(seen, fmt.Sprint("Bearer Real-new ", 3*maxBuffered)) {
		t.Errorf("the client got %s, and the server %s", got, seen)
	}

	got = s.send("POST", "https://example.com/token", "", "client_secret=its-own&refresh_token="+token)
	if !strings.Contains(got, `"access_token": "`+token) || strings.Contains(got, "Real-") || s.take(&s.seen) != "" {
		t.Errorf("the agent's own refresh got %s", got)
	}
	s.send("GET", "https://free.example.com/", token, "")
	if seen := s.take(&s.seen); !strings.Contains(seen, token) {
		t.Errorf("another host got %s", seen)
	}
}

func TestALoginServesNoAccountsEndpoint(t *testing.T) {
	s, token := newLoginSite(t, "Real-refresh")
	for _, line := range []string{
		"POST /v1/oauth/revoke", "GET /Log_Out", "GET /v2/token", "GET /a/%6bey%73", "GET /api_keys.json",
		"POST /mint", "DELETE /v1/messages2", "POST /v1/messages/../mint", "POST /v1/messages/%2e%2e/mint",
		"POST /v1/messages/..;/mint",
	} {
		method, name, _ := strings.Cut(line, " ")
		got := s.send(method, "https://example.com"+name, token, "")
		if !strings.HasPrefix(got, "403") || s.take(&s.seen) != "" || s.take(&s.blocks) == "" {
			t.Errorf("%s: %s", line, got)
		}
	}
	for _, got := range []string{
		s.send("GET", "http://example.com/", token, ""),
		s.send("GET", "https://example.com/", theirs+token, ""),
		s.send("POST", "https://example.com/token", "", "refresh_token="+theirs),
		s.send("POST", "https://example.com/v1/messages", token, strings.Repeat("a=b&", maxBuffered)+"api_key="+theirs),
	} {
		if !strings.HasPrefix(got, "403") || s.take(&s.seen) != "" {
			t.Errorf("got %s", got)
		}
	}
	for _, line := range []string{"POST /v1/messages/count_tokens", "GET /api/oauth/profile"} {
		method, name, _ := strings.Cut(line, " ")
		if got := s.send(method, "https://example.com"+name, token, ""); !strings.HasPrefix(got, "200") {
			t.Errorf("%s: %s", line, got)
		}
	}
}

func TestAFailedRefreshSaysWhetherToTryAgain(t *testing.T) {
	for refreshToken, want := range map[string][2]string{
		"Real-spent": {"403", "log in again"}, "Real-busy": {"502", "answered 503"},
	} {
		s, token := newLoginSite(t, refreshToken)
		got := s.send("GET", "https://example.com/", token, "")
		if !strings.HasPrefix(got, want[0]) || !strings.Contains(got, want[1]) ||
			!strings.Contains(s.take(&s.blocks), want[1]) {
			t.Errorf("%s: %s", refreshToken, got)
		}
	}
}
