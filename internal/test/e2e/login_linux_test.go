package e2e

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cordon/cordon/internal/feature/httppipe"
	"github.com/cordon/cordon/internal/test/testenv"
)

// account is a provider's side of one login. Each refresh voids both tokens, and a second use of one ends the login.
type account struct {
	mu sync.Mutex
	// generation counts the refreshes.
	generation         int
	isRejected, isOver bool
	// strays are the requests that should never have come.
	strays []string
}

// realMark is in each real token.
const realMark = "RealToken"

func madeUpJWT(signature string, expires int64) string {
	claims := fmt.Sprintf(`{"exp":%d,"https://api.openai.com/auth":{"chatgpt_account_id":"a"}}`, expires)
	return "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + "." + signature
}

func accessToken(generation int) string {
	return madeUpJWT(fmt.Sprint("access", realMark, generation), min(int64(generation), 1)*9999999999)
}

func refreshToken(generation int) string { return fmt.Sprint("refresh", realMark, generation) }

// reject voids the access token before its time.
func (a *account) reject() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.isRejected = true
}

// admits answers all but a request with the current token.
func (a *account) admits(w http.ResponseWriter, r *http.Request) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	token := cmp.Or(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), r.Header.Get("X-Api-Key"))
	switch name := path.Base(r.URL.Path); {
	case name == "token":
		body, _ := io.ReadAll(r.Body)
		form, _ := url.ParseQuery(string(body))
		sent := object{"refresh_token": form.Get("refresh_token"), "client_id": form.Get("client_id")}
		_ = json.Unmarshal(body, &sent)
		a.isOver = a.isOver || sent["refresh_token"] != refreshToken(a.generation) || sent["client_id"] == ""
		if a.isOver {
			http.Error(w, `{"error":"invalid_grant"}`, http.StatusBadRequest)
			return false
		}
		a.generation, a.isRejected = a.generation+1, false
		const answer = `{"id_token":%[1]q,"access_token":%[1]q,"refresh_token":%q,"expires_in":9999,` +
			`"scope":"user:inference"}`
		fmt.Fprintf(w, answer, accessToken(a.generation), refreshToken(a.generation))
	case slices.Contains([]string{"revoke", "logout", "create_api_key", "mint"}, name), token == "their-token":
		a.strays = append(a.strays, r.URL.Path)
	case r.Header.Get("Upgrade") != "":
		w.WriteHeader(http.StatusUpgradeRequired)
	case token != accessToken(a.generation) || a.isRejected || a.isOver:
		http.Error(w, `{"error":{"type":"authentication_error"}}`, http.StatusUnauthorized)
	case name == "echo":
		fmt.Fprintf(w, "echoed %s %s", token, refreshToken(a.generation))
	case name == "check":
		fmt.Fprint(w, `{"accounts":[{"id":"a","workspace_backend_origin":"https://chatgpt.com",`+
			`"account_routing_override":"NO_CONSTRAINT"}]}`)
	default:
		return true
	}
	return false
}

// serveBehind returns the address of a server for any name, with the account in front of a model.
func (b *bench) serveBehind(a *account, m *model) string {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if a.admits(w, r) {
			m.ServeHTTP(w, r)
		}
	}))
	server.TLS, server.Config.ErrorLog = b.secure.TLS.Clone(), httppipe.NoLog()
	server.StartTLS()
	b.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// proxyTo returns the URL of a proxy that leads every CONNECT to one address.
func (b *bench) proxyTo(address string) string {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		server, err := net.Dial("tcp", address)
		if err != nil {
			return
		}
		defer server.Close()
		client, buffered, _ := http.NewResponseController(w).Hijack()
		defer client.Close()
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(server, buffered)
			_ = server.Close()
		}()
		_, _ = io.Copy(client, server)
	}))
	b.Cleanup(proxy.Close)
	return proxy.URL
}

// subscription is an agent's login as it stands on the host, expired, with the two tokens left open.
type subscription struct {
	content, host, tokenField string
	model                     []string
}

var subscriptions = map[string]subscription{
	"claude": {
		`{"other":"kept","claudeAiOauth":{"accessToken":%q,"refreshToken":%q,"expiresAt":1,` +
			`"scopes":["user:inference"]}}`,
		"api.anthropic.com", "accessToken", nil,
	},
	"codex": {
		`{"auth_mode":"chatgpt","last_refresh":"2020-01-01T00:00:00Z",` +
			`"tokens":{"id_token":%[1]q,"access_token":%[1]q,"refresh_token":%q,"account_id":"a"}}`,
		"chatgpt.com", "access_token",
		[]string{"-m", "mock", "-c", "features.enable_request_compression=false"}, // the mock cannot read zstd
	},
	"opencode": {
		`{"openai":{"type":"oauth","access":%q,"refresh":%q,"expires":1,"accountId":"a"},` +
			`"groq":{"type":"api","key":"another` + realMark + `"}}`,
		"chatgpt.com", "access", []string{"-m", "openai/gpt-5.4"},
	},
}

// The login has expired at the start. In mid-session, the user's own agent refreshes it too.
func TestTheHostsLoginStaysOutside(t *testing.T) {
	testenv.Slow(t)
	notTwice(t)
	eachAgent(t, func(b *bench) {
		a, own := &account{}, subscriptions[b.name]
		b.env, b.realAgent.model = b.env[:len(b.env)-1], own.model
		b.write("home/"+b.login, fmt.Sprintf(own.content, accessToken(0), refreshToken(0)))
		address := b.serveBehind(a, b.model)
		config := fmt.Sprintf("[network]\nca_files = [%q]\n[network.resolve]\n", b.root+"/server.pem")
		for _, host := range []string{own.host, "platform.claude.com", "auth.openai.com"} {
			config += fmt.Sprintf("%q = %q\n", host, address)
		}
		b.write("home/.config/cordon/config.toml", config)

		proxy := b.proxyTo(b.serveBehind(a, &model{keys: map[string]bool{}, results: map[int]string{}}))
		runOwnAgent := func() {
			// Let the token expire again.
			b.must("sed", "-i", "-E", `s/("expires(At)?": ?)[0-9]+/\11/; s/`+accessToken(1)+"/"+accessToken(0)+"/g",
				b.root+"/home/"+b.login)
			cmd := b.command(b.program(), slices.Concat(b.oneShot, own.model)...)
			cmd.Env = append(cmd.Env, "HTTPS_PROXY="+proxy, "NODE_EXTRA_CA_CERTS="+b.root+"/server.pem",
				"SSL_CERT_FILE="+b.root+"/server.pem", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
				"OPENCODE_DISABLE_MODELS_FETCH=1", "npm_config_offline=true")
			output, _ := cmd.CombinedOutput()
			b.holds("the user's own agent", string(output), modelIsDone)
		}
		curl := fmt.Sprintf(`t=$(grep -oP '"%s": *"\K[^"]+' ~/%s); `, own.tokenField, b.login) +
			`c() { curl -sS -H "Authorization: Bearer $t" "$@"; }; h=https://` + own.host + "; "
		beside, afterRejection := shell("echo beside"), shell("echo again")
		beside.before, afterRejection.before = runOwnAgent, a.reject
		b.plan(
			shell("env; cat ~/"+b.login+"; grep -rs "+realMark[:4]+"'[T]oken' ~ /run/cordon; "+curl+"c $h/echo"),
			shell(curl+"c -d a $h/oauth/revoke; c $h/logout; c -d a $h/api/oauth/claude_cli/create_api_key; "+
				"c -d a $h/mint; t=their-token; c $h/page; curl -sS https://"+
				map[bool]string{true: "platform.claude.com", false: "auth.openai.com"}[b.name == "claude"]),
			beside, afterRejection,
		)
		output := b.launch("--permit", "@direct-api")
		b.told(0, "echoed e30|echoed ey", "!"+realMark)
		b.told(1, `(?s)(may not end your login.*){3}may only read.*somebody else's key`)
		b.holds("the output", output, modelIsDone, "no login is made or ended in a session.*--login",
			"!cordon: warning", "!"+realMark, `\A(?s:.*)(cordon: blocked.*\n){6}`)
		if a.generation != 3 || a.isOver || a.strays != nil {
			b.Errorf("%d refreshes, and the stray requests %q; ended: %v", a.generation, a.strays, a.isOver)
		}
		b.holds("the host's login", b.read("home/"+b.login), accessToken(3), refreshToken(3))
		const search = "grep -rs " + realMark + " ~/.local/state/cordon; true"
		b.holds("Cordon's state", b.must("sh", "-c", search), "!.")
	}, "claude", "codex", "opencode")
}

const mcpURL = "https://mcp.test/mcp"

// mcpLogin returns the files in which an agent has a remote MCP server, and an expired login to it.
func mcpLogin(name string) map[string]string {
	key := fmt.Sprintf("docs|%.8x", sha256.Sum256([]byte(`{"type":"http","url":"`+mcpURL+`","headers":{}}`)))
	const list = `[{"serverName":"docs","mcpServerUrl":"URL","clientId":"c","tokenUrl":"https://mcp.test/token",` +
		`"token":{"accessToken":"ACCESS","refreshToken":"REFRESH","tokenType":"Bearer","expiresAt":1}}]`
	files := map[string]map[string]string{
		"claude": {
			".claude.json": `{"primaryApiKey":"TOKEN","mcpServers":{"docs":{"type":"http","url":"URL"}}}`,
			".claude/.credentials.json": `{"mcpOAuth":{"NAME":{"serverName":"docs","serverUrl":"URL","clientId":"c",` +
				`"accessToken":"ACCESS","refreshToken":"REFRESH","expiresAt":1}}}`,
		},
		"codex": {
			".codex/config.toml": "mcp_servers.docs = {url = 'URL', required = true}",
			".codex/.credentials.json": `{"NAME":{"server_name":"docs","server_url":"URL","client_id":"c",` +
				`"access_token":"ACCESS","refresh_token":"REFRESH","expires_at":1,"scopes":[]}}`,
		},
		"opencode": {
			".config/opencode/opencode.json": `{"mcp":{"docs":{"type":"remote","url":"URL"}}}`,
			".local/share/opencode/mcp-auth.json": `{"docs":{"serverUrl":"URL","clientInfo":{"clientId":"c"},` +
				`"tokens":{"accessToken":"ACCESS","refreshToken":"REFRESH","expiresAt":1000000000.5}}}`,
		},
		"pi": {
			".pi/agent/mcp.json": `{"mcpServers":{"docs":{"url":"URL"}}}`,
			".pi/agent/mcp-auth.json": `{"URL":{"serverUrl":"URL","clientInformation":{"client_id":"c"},` +
				`"tokens":{"access_token":"ACCESS","refresh_token":"REFRESH","token_type":"Bearer"},` +
				`"tokensExpireAt":1}}`,
		},
		"gemini": {".gemini/mcp-oauth-tokens.json": list},
	}[name]
	values := strings.NewReplacer("URL", mcpURL, "NAME", key, "ACCESS", accessToken(0), "REFRESH", refreshToken(0),
		"TOKEN", "the-hosts")
	for name, text := range files {
		files[name] = values.Replace(text)
	}
	return files
}

// serveMCP serves a server with no tools behind an account, and counts the clients that it lets in.
func (b *bench) serveMCP(a *account) *atomic.Int32 {
	clients := new(atomic.Int32)
	b.others.HandleFunc("mcp.test/", func(w http.ResponseWriter, r *http.Request) {
		var call struct {
			ID     any
			Method string
		}
		switch {
		case r.URL.Path == "/.well-known/oauth-authorization-server":
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"issuer":"https://mcp.test","token_endpoint":"https://mcp.test/token",`+
				`"authorization_endpoint":"https://mcp.test/authorize","response_types_supported":["code"]}`)
		case strings.Contains(r.URL.Path, "/.well-known/"):
			http.NotFound(w, r)
		case !a.admits(w, r):
		case json.NewDecoder(r.Body).Decode(&call) != nil:
			w.WriteHeader(http.StatusMethodNotAllowed)
		case call.ID == nil:
			w.WriteHeader(http.StatusAccepted)
		case call.Method != "initialize":
			fmt.Fprint(w, asJSON(object{"jsonrpc": "2.0", "id": call.ID, "result": object{"tools": []any{}}}))
		default:
			clients.Add(1)
			fmt.Fprint(w, asJSON(object{"jsonrpc": "2.0", "id": call.ID, "result": object{
				"protocolVersion": "2025-06-18", "capabilities": object{"tools": object{}},
				"serverInfo": object{"name": "docs", "version": "1"},
			}}))
		}
	})
	return clients
}

// The API key that `--login` stored outranks the host's. The host's login to an MCP server is used beside it.
func TestKeysAndServersHaveLoginsToo(t *testing.T) {
	testenv.Slow(t)
	notTwice(t)
	eachAgent(t, func(b *bench) {
		const token = "sk-ant-api03-" + realMark
		name, content := b.login, strings.ReplaceAll(b.sample, "TOKEN", token)
		if b.name == "claude" {
			name, content = ".claude.json", `{"primaryApiKey":"`+token+`"}`
		}
		b.env = b.env[:len(b.env)-1]
		b.write("home/"+name, strings.NewReplacer(token, "the-hosts", "wellknown", "api").Replace(content))
		b.write("home/.local/state/cordon/logins/v1/"+b.name+".json", fmt.Sprintf("{%q:%s}", name, content))
		for name, text := range mcpLogin(b.name) {
			b.write("home/"+name, text)
		}
		b.configure("", "mcp.test", "chatgpt.com")
		a := &account{}
		clients := b.serveMCP(a)
		b.plan(shell("cat ~/" + name + "; grep -rs " + realMark[:4] + "'[T]oken' ~"))
		b.holds("the output", b.launch(), modelIsDone, "!blocked: (network|secret)")
		b.told(0, "sk-ant-api03-cordon-", "!"+realMark, "!planted")
		if len(b.keys) != 1 || !b.keys[token] || clients.Load() == 0 || a.generation != 1 || a.isOver {
			b.Errorf("the keys %v; %d clients and %d refreshes at the server", b.keys, clients.Load(), a.generation)
		}
	}, "claude", "codex", "opencode")
}
