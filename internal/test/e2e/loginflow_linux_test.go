package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/test/testenv"
)

// The agent's own login command stores a login that has expired. A session renews it by way of a company's proxy.
func TestLoggingInToChatGPT(t *testing.T) {
	testenv.Slow(t)
	notTwice(t)
	eachAgent(t, func(b *bench) {
		b.env, b.realAgent.model = b.env[:len(b.env)-1], subscriptions[b.name].model
		for name, answer := range map[string]object{
			"/api/accounts/deviceauth/usercode": {"device_auth_id": "d", "user_code": "AB-CD", "interval": "1"},
			"/api/accounts/deviceauth/token": {
				"authorization_code": "a", "code_challenge": "c", "code_verifier": "v",
			},
			"/oauth/token": {
				"id_token": accessToken(0), "access_token": accessToken(0), "refresh_token": refreshToken(0),
				"expires_in": 1,
			},
		} {
			b.others.HandleFunc("POST auth.openai.com"+name, func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("Content-Type", "application/json")
				fmt.Fprint(w, asJSON(answer))
			})
		}
		b.configure("", "auth.openai.com", "chatgpt.com", "models.opencode.ai")
		args := []string{b.name, "--login"}
		if b.name == "opencode" {
			args = append(args, "--", "--provider", "openai", "--method", "ChatGPT Pro/Plus (headless)")
		}
		b.holds("the login", b.must("cordon", args...), "AB-CD", "(?i)success", "!blocked|warning", "!"+realMark)
		const store = "home/.local/state/cordon/logins/v1/"
		b.holds("the store", b.read(store+b.name+".json"), refreshToken(0))
		if b.name == "opencode" {
			return // it is slow to start, and the rest is the same
		}

		a := &account{}
		b.write("home/.config/cordon/config.toml", fmt.Sprintf("network.ca_files = [%q]", b.root+"/server.pem"))
		b.env = append(b.env, "HTTPS_PROXY="+b.proxyTo(b.serveBehind(a, b.model)))
		b.plan(shell("cat ~/" + b.login))
		b.holds("the output", b.launch(), modelIsDone, "!"+realMark)
		b.told(0, "cordon-", "!"+realMark)
		b.holds("the store", b.read(store+b.name+".json"), refreshToken(1))
		b.holds("the files with a token", b.must("grep", "-rl", realMark, b.root+"/home"), `\A.*`+store+`.*\n\z`)
	}, "codex", "opencode")
}

func TestMoreAgentsHaveLoginsToServers(t *testing.T) {
	testenv.Slow(t)
	notTwice(t)
	test := func(b *bench, settings object) {
		var login string
		for name, text := range mcpLogin(b.name) {
			if strings.Contains(text, realMark) {
				login = name
			}
			b.write("home/"+name, text)
		}
		if settings != nil {
			settings["mcpServers"] = object{"docs": object{"httpUrl": mcpURL}}
			b.write("home/."+b.name+"/settings.json", asJSON(settings))
		}
		b.configure("", "mcp.test")
		a := &account{}
		clients := b.serveMCP(a)
		b.others.HandleFunc("mcp.test/clients", func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, clients.Load())
		})
		// An agent need not wait for its servers.
		b.plan(shell("for i in {1..300}; do curl -s https://mcp.test/clients | grep -qv 0 && break; sleep 0.2; done; " +
			"cat ~/" + login))
		b.holds("the output", b.launch(), modelIsDone, "!blocked: (network|secret)", "!warning.*login")
		b.told(0, "cordon-", "!"+realMark)
		b.holds("the host's login", b.read("home/"+login), refreshToken(1))
		if clients.Load() == 0 || a.isOver {
			b.Errorf("%d clients at the server; the login has ended: %v", clients.Load(), a.isOver)
		}
	}
	withGeminiOrQwen(t, gemini, test) // Qwen Code has the same format
	withPi(t, func(b *bench) { test(b, nil) })
}
