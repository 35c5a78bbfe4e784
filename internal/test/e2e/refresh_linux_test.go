package e2e

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/feature/httppipe"
	"github.com/cordon/cordon/internal/test/testenv"
)

// madeUpJWT has a name in place of its signature.
func madeUpJWT(name string, expires int64) string {
	claims := fmt.Sprintf(`{"exp":%d,"https://api.openai.com/auth":{"chatgpt_account_id":"a"}}`, expires)
	return "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + "." + name
}

// Each agent starts with a login that has expired.
func TestALoginIsRefreshedAndNoOtherPasses(t *testing.T) {
	testenv.Slow(t)
	notTwice(t)
	old, fresh := madeUpJWT("oldtoken", 1), madeUpJWT("newtoken", 9999999999)
	logins := map[string]string{
		"claude": `{".claude/.credentials.json":{"claudeAiOauth":{"accessToken":%[1]q,"refreshToken":"old-refresh",` +
			`"expiresAt":1,"scopes":["user:inference"]}}}`,
		"codex": `{".codex/auth.json":{"auth_mode":"chatgpt","last_refresh":"2020-01-01T00:00:00Z",` +
			`"tokens":{"id_token":%[1]q,"access_token":%[1]q,"refresh_token":"old-refresh","account_id":"a"}}}`,
	}
	eachAgent(t, func(b *bench) {
		var sent sync.Map
		hosts := []string{
			"api.anthropic.com", "platform.claude.com", "console.anthropic.com", "api.openai.com", "auth.openai.com",
			"chatgpt.com",
		}
		address := b.serveHosts(hosts, func(w http.ResponseWriter, r *http.Request) {
			sent.Store(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), true)
			if strings.HasSuffix(r.URL.Path, "/oauth/token") {
				w.Header().Set("Content-Type", "application/json")
				const answer = `{"id_token":%[1]q,"access_token":%[1]q,"refresh_token":"new-refresh",` +
					`"expires_in":9999,"scope":"user:inference"}`
				fmt.Fprintf(w, answer, fresh)
				return
			}
			if strings.HasSuffix(r.URL.Path, "/accounts/check") {
				fmt.Fprint(w, `{"accounts":[{"id":"a","workspace_backend_origin":"https://chatgpt.com",`+
					`"account_routing_override":"NO_CONSTRAINT"}]}`)
				return
			}
			r.URL.Path = strings.Replace(r.URL.Path, "/backend-api/codex", "/v1", 1)
			b.ServeHTTP(w, r)
		})
		config := fmt.Sprintf("[network]\nca_files = [%q]\n[network.resolve]\n", b.root+"/server.pem")
		for _, host := range hosts {
			config += fmt.Sprintf("%q = %q\n", host, address)
		}
		b.write("home/.config/cordon/config.toml", config)
		b.write("home/.local/state/cordon/logins/v1/"+b.name+".json", fmt.Sprintf(logins[b.name], old))
		b.env = b.env[:len(b.env)-1]
		if b.name == "codex" { // the mock cannot read zstd
			b.realAgent.model = []string{"-m", "mock", "-c", "features.enable_request_compression=false"}
		}

		b.plan(shell("echo first"))
		b.holds("the output", b.launch(), modelIsDone, "!blocked: secret")
		if _, isUsed := sent.Load(fresh); !isUsed {
			b.Error("the provider did not get the new token")
		}

		// A later run knows the new token, and sends no other.
		b.plan(shell("curl -s -H 'Authorization: Bearer their-token' https://" + b.host + "/page"))
		b.holds("the output", b.launch("--permit", "@direct-api"), modelIsDone, "somebody else's key .*--login")
		if _, isUsed := sent.Load("their-token"); isUsed {
			b.Error("the provider got somebody else's token")
		}
	}, "claude", "codex")
}

// serveHosts returns the address of a server whose certificate has the root server.pem.
func (b *bench) serveHosts(hosts []string, handler http.HandlerFunc) string {
	block, _ := pem.Decode([]byte(b.read("server.pem")))
	issuer, err := x509.ParseCertificate(block.Bytes)
	b.check(err)
	key := b.secure.TLS.Certificates[0].PrivateKey
	leaf, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: issuer.NotAfter, DNSNames: hosts,
	}, issuer, issuer.PublicKey, key)
	b.check(err)
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{leaf}, PrivateKey: key}}}
	server.Config.ErrorLog = httppipe.NoLog()
	server.StartTLS()
	b.Cleanup(server.Close)
	return server.Listener.Addr().String()
}
