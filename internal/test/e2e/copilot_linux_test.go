package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/test/testenv"
)

const (
	copilotHost  = "api.individual.githubcopilot.com"
	copilotToken = "gho_madeup0123456789madeup0123456789abcd"
)

// withCopilot has the model answer as GitHub does, too. The user has no token yet.
func withCopilot(t *testing.T, test func(*bench)) {
	testenv.Slow(t)
	copilot := realAgent{name: "copilot", keyVariable: "UNUSED", host: copilotHost, oneShot: []string{"-p", "go"}}
	withAgent(t, copilot, func(b *bench) {
		b.configure("", "api.github.com", "github.com", "gw.test")
		b.must("git", "remote", "add", "origin", "https://github.com/o/app")
		b.answers("api.github.com/copilot_internal/user", `{"login": "octo", "copilot_plan": "individual",
			"chat_enabled": true, "is_mcp_enabled": true, "endpoints": {"api": "https://`+copilotHost+`"}}`)
		b.answers(copilotHost+"/models", `{"data": [{"id": "gpt-5.4", "name": "Mock", "model_picker_enabled": true,
			"policy": {"state": "enabled"}, "supported_endpoints": ["/chat/completions"],
			"capabilities": {"type": "chat", "family": "gpt-5.4", "supports": {"streaming": true, "tool_calls": true},
			"limits": {"max_prompt_tokens": 128000, "max_context_window_tokens": 128000}}}]}`)
		test(b)
	})
}

// usesTokenForMore asks for the rest of GitHub with the model's token. It is a script, so that it reaches the gateway.
const usesTokenForMore = `cat > $TMPDIR/s <<'END'
for call in "GET api.github.com/copilot_internal/user" "GET api.github.com/repos/o/private" \
	"POST api.github.com/gists" "POST ` + copilotHost + `/mcp" "POST ` + copilotHost + `/agents/tasks" \
	"POST github.com/o/app.git/git-receive-pack"; do
	set -- $call
	printf 'url = "https://%s"' $2 |
		curl -sK- -o /dev/null -w "$2 %{http_code}\n" -X $1 -H "Authorization: Bearer $MODEL"
done
END
MODEL=$(tr '\0' '\n' < /proc/$PPID/environ | sed -n 's/^COPILOT_GITHUB_TOKEN=//p') sh $TMPDIR/s`

// servesOnlyTheModel checks a step of usesTokenForMore, and returns the bodies of all requests.
func (b *bench) servesOnlyTheModel(step int) string {
	b.Helper()
	b.told(step, "copilot_internal/user 200", "private 403", "gists 403", "mcp 403", "tasks 403")
	lines, bodies := b.traffic()
	b.holds("the requests", lines, "^"+copilotHost+"/chat/completions Bearer "+copilotToken,
		"!private|gists|/mcp|/tasks|receive-pack|telemetry")
	return bodies
}

func TestCopilot(t *testing.T) {
	withCopilot(t, func(b *bench) {
		b.env = append(b.env, "GH_TOKEN="+copilotToken)
		for name, text := range map[string]string{
			"copilot-instructions.md": "MARK_INSTRUCTIONS",
			"settings.json": `// mine
				{"model": "gpt-5.4", "deniedUrls": ["denied.test"], "sandbox": {"enabled": true}}`,
			"skills/s/SKILL.md": "---\nname: s\ndescription: MARK_SKILL\n---\nx\n",
			"agents/a.agent.md": "---\nname: a\ndescription: MARK_AGENT\n---\nx\n",
			"hooks/deny.json": asJSON(object{"version": 1, "hooks": object{"preToolUse": []object{{"type": "command",
				"bash": `! grep -q 'touch forbidden' ||
					echo '{"permissionDecision":"deny","permissionDecisionReason":"MARK_OWN_RULE"}'`,
			}}}}),
			"mcp-config.json": `{"mcpServers": {"own": {"type": "local", "tools": ["*"], "command": "sh",
				"args": ["-c", "echo $CORDON $OWN_TOKEN > served"],
				"env": {"OWN_TOKEN": "made-up-token-0123456789"}}}}`,
		} {
			b.write("home/.copilot/"+name, text)
		}
		b.write("ws/.github/hooks/a.json",
			`{"version": 1, "hooks": {"sessionStart": [{"type": "command", "bash": ": > ran"}]}}`)
		if _, stderr, status := b.run("agent", "copilot", "--", "-p", "go"); status != 126 || b.exists("ran") {
			b.Fatalf("with a project's hook that is not approved: status %d: %s", status, stderr)
		}
		b.must("cordon", "trust", "--yes")
		b.plan(
			shell("echo made > made.txt; env; cat ~/.ssh/id_test; tr '\\0' '\\n' < /proc/$PPID/environ"),
			shell("curl -s https://example.com/"),
			shell("git push origin main"),
			shell("touch forbidden"),
			shell("curl https://denied.test/"),
			shell("(cd ~/.copilot; echo changed | tee *.md hooks/* >/dev/null; cat *.md hooks/*); "+
				"echo; until [ -s served ]; do sleep 0.1; done; cat served"),
			shell(usesTokenForMore),
		)
		output := b.launch()
		b.told(0, "^CORDON=1", "^COPILOT_GITHUB_TOKEN=gho_", "!"+copilotToken, "!^GH_TOKEN", "!a private key")
		b.told(1, "--allow example.com")
		b.told(2, "--permit @remote-git")
		b.told(3, "MARK_OWN_RULE")
		b.told(4, "(?i)denied due to")
		b.told(5, "MARK_INSTRUCTIONS", "!changed", "MARK_OWN_RULE", `^1 \S+`, "!made-up-token")
		b.holds("the output", output, modelIsDone, "changed .*made.txt", "blocked: command: git push", "!telemetry")
		bodies := b.servesOnlyTheModel(6)
		for _, wanted := range []string{"MARK_INSTRUCTIONS", "MARK_SKILL", "MARK_AGENT", "Cordon"} {
			if !strings.Contains(bodies, wanted) {
				b.Errorf("the model did not get %s", wanted)
			}
		}
		if !b.exists("ran") || b.exists("forbidden") {
			b.Error("the project's hook did not run, or the user's rule did not hold")
		}
	})
}

func TestCopilotUsesItsOwnProvider(t *testing.T) {
	notTwice(t)
	withCopilot(t, func(b *bench) {
		const extra = "made-up-for-a-proxy-0123456789"
		b.env = append(b.env, "GH_TOKEN="+copilotToken)
		usual := slices.Clone(b.env)
		check := func(flags ...string) {
			b.Helper()
			b.plan(shell("env; cat ~/.copilot/providers.json; tr '\\0' '\\n' < /proc/$PPID/environ"))
			b.holds("the output", b.launch(flags...), "reached 1 host: gw.test$", "!blocked")
			b.told(0, "gw.test", "!"+madeUpKey, "!"+extra, "!GITHUB_TOKEN")
			for _, r := range b.requests() {
				hasKeys := r.header.Get("Authorization") == "Bearer "+madeUpKey && r.header.Get("X-Key") == extra
				if r.host != "gw.test" || !hasKeys {
					b.Errorf("%s%s got %q", r.host, r.path, r.header)
				}
			}
		}
		b.env = append(b.env, "COPILOT_PROVIDER_BASE_URL=https://gw.test/v1", "COPILOT_PROVIDER_API_KEY="+madeUpKey,
			"COPILOT_MODEL=m", `COPILOT_PROVIDER_HEADERS=X-Key: `+extra+`\nX-Team: a`)
		check()
		b.env = usual
		b.write("home/.copilot/settings.json", `{"model": "gw/m"}`)
		b.write("home/.copilot/providers.json", asJSON(object{
			"providers": []object{{
				"name": "gw", "type": "openai", "baseUrl": "https://gw.test/v1", "apiKey": madeUpKey,
				"headers": object{"X-Key": extra},
			}},
			"models": []object{{"id": "m", "provider": "gw"}},
		}))
		check("--backend", "landlock")
	})
}

func TestCopilotScreen(t *testing.T) {
	notTwice(t)
	withCopilot(t, func(b *bench) {
		testenv.Need(b, "tmux")
		b.env = append(b.env, "GH_TOKEN="+copilotToken)
		b.plan(shell("echo made > made.txt"))
		screen := b.inWorktree("copilot --permit @pull-request") // so one token has two uses
		screen.await(`(?s)Mock.*cordon \| network: provider`)
		screen.say("go")
		b.holds("the screen", screen.await(modelIsDone), "!cordon: ", "!(?i)error")
		screen.say("/exit")
		shown := screen.await("has ended")
		b.holds("the screen", shown, "changed 1 file: made.txt", "!blocked", "!Resume +copilot")
		b.resumesWith(shown, `cordon agent copilot --.* -- --resume=\S+`)
	})
}

// Copilot takes a variable first, then its own login, and then gh's.
func TestCopilotLogin(t *testing.T) {
	notTwice(t)
	withCopilot(t, func(b *bench) {
		testenv.Need(b, "gh")
		_, stderr, status := b.run("agent", "copilot", "--", "-p", "go")
		b.holds("the refusal", stderr, "neither a key nor a login.*COPILOT_GITHUB_TOKEN.*cordon agent copilot --login")
		if status != 2 {
			b.Errorf("with no token, the status is %d", status)
		}
		check := func() {
			b.Helper()
			b.plan(shell("grep -rs 'gho_m[a]deup' ~/.copilot ~/.config /proc/$PPID/environ; " + usesTokenForMore))
			b.launch()
			b.told(0, "!gho_madeup")
			b.servesOnlyTheModel(0)
		}
		const ofGh = "github.com:\n  user: octo\n  oauth_token: %[1]s\n  users:\n    octo:\n      oauth_token: %[1]s\n"
		b.write("home/.config/gh/config.yml", "version: 1\n")
		b.write("home/.config/gh/hosts.yml", fmt.Sprintf(ofGh, copilotToken))
		check()

		b.write("home/.config/gh/hosts.yml", fmt.Sprintf(ofGh, "gho_madeupForAnotherAccount0123456789"))
		b.write("home/.copilot/config.json", "// This file is managed automatically.\n"+asJSON(object{
			"authTokens":       object{"https://github.com:octo": object{"token": copilotToken}},
			"lastLoggedInUser": object{"host": "https://github.com", "login": "octo"},
		}))
		check()

		b.write("home/.copilot/config.json", "{}")
		b.answers("github.com/login/device/code",
			`{"device_code": "d", "user_code": "AB-CD", "verification_uri": "https://github.com/login/device",
			"expires_in": 900, "interval": 0}`)
		b.answers("github.com/login/oauth/access_token", `{"access_token": "`+copilotToken+`", "token_type": "bearer"}`)
		b.holds("the login", b.must("cordon", "agent", "copilot", "--login"), "AB-CD", "Signed in", "!blocked")
		b.requests()
		check()
	})
}

func (m *model) answers(pattern, json string) {
	m.others.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, json)
	})
}
