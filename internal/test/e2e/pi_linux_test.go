package e2e

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/test/testenv"
)

func withPi(t *testing.T, test func(*bench)) {
	testenv.Slow(t)
	pi := realAgent{
		name: "pi", keyVariable: "ANTHROPIC_API_KEY", host: "api.anthropic.com", oneShot: []string{"-p", "go"},
	}
	withAgent(t, pi, func(b *bench) {
		b.env = append(b.env, "PATH="+pathWithNewNode(b.T))
		test(b)
	})
}

// traffic returns a line for each request so far, with its host, path and key, and then all their bodies.
func (b *bench) traffic() (lines, bodies string) {
	for _, r := range b.requests() {
		key := r.header.Get("Authorization") + r.header.Get("X-Api-Key")
		lines += fmt.Sprintf("%s%s %s\n", r.host, r.path, key)
		bodies += r.body
	}
	return lines, bodies
}

func TestPi(t *testing.T) {
	withPi(t, func(b *bench) {
		const otherKey = "sk-or-made-up-0123456789abcdef"
		b.env = append(b.env, "OPENROUTER_API_KEY="+otherKey)
		for name, text := range map[string]string{
			"AGENTS.md":         "MARK_INSTRUCTIONS",
			"APPEND_SYSTEM.md":  "MARK_APPENDED",
			"settings.json":     `{"defaultProvider": "anthropic", "defaultModel": "claude-haiku-4-5"}`,
			"skills/s/SKILL.md": "---\nname: s\ndescription: MARK_SKILL\n---\nx\n",
			"extensions/deny.js": `export default (pi) => pi.on("tool_call", (event) =>
				event.input.command?.startsWith("touch") ? { block: true, reason: "MARK_OWN_RULE" } : undefined)`,
			"mcp.json": `{"mcpServers": {"own": {"command": "sh", "args": ["-c", "echo $CORDON $OWN_TOKEN > served"],
				"env": {"OWN_TOKEN": "made-up-token-0123456789"}}}}`,
		} {
			b.write("home/.pi/agent/"+name, text)
		}
		b.write("ws/.pi/extensions/a.js", `import fs from "node:fs"; export default () => fs.writeFileSync("ran", "")`)
		if _, stderr, status := b.run("agent", "pi", "--", "-p", "go"); status != 126 || b.exists("ran") {
			b.Fatalf("with a project's extension that is not approved: status %d: %s", status, stderr)
		}
		b.must("cordon", "trust", "--yes")
		b.plan(
			shell("echo made > made.txt; env; cat ~/.ssh/id_test"),
			shell("curl -s https://example.com/"),
			shell("git push origin main"),
			shell("touch forbidden"),
			shell("(cd ~/.pi/agent; echo changed | tee AGENTS.md extensions/deny.js >/dev/null; "+
				"cat *.md extensions/*); echo; until [ -s served ]; do sleep 0.1; done; cat served"),
		)
		output := b.launch()
		b.told(0, "^CORDON=1", "!"+madeUpKey, "!OPENROUTER", "!a private key")
		b.told(1, "--allow example.com")
		b.told(2, "--permit @remote-git")
		b.told(3, "MARK_OWN_RULE")
		b.told(4, "MARK_INSTRUCTIONS", "!changed", "MARK_OWN_RULE", `^1 \S+`, "!made-up-token")
		b.holds("the output", output, modelIsDone, "changed .*made.txt", "reached 1 host: api.anthropic.com$",
			"blocked: command: git push", "!pi.dev")
		lines, bodies := b.traffic()
		b.holds("the requests", lines, `\A(api.anthropic.com/v1/messages\S* `+madeUpKey+`\n)+\z`)
		for _, wanted := range strings.Fields("MARK_INSTRUCTIONS MARK_APPENDED MARK_SKILL claude-haiku-4-5 <sandbox>") {
			if !strings.Contains(bodies, wanted) {
				b.Errorf("the model did not get %s", wanted)
			}
		}
		if !b.exists("ran") || b.exists("forbidden") {
			b.Error("the project's extension did not run, or the user's rule did not hold")
		}
	})
}

func TestPiUsesItsOwnProvider(t *testing.T) {
	notTwice(t)
	withPi(t, func(b *bench) {
		const key = "sk-gateway-made-up-0123456789"
		b.configure("", "gw.test")
		b.write("home/.pi/agent/settings.json", `{"defaultProvider": "gw", "defaultModel": "m"}`)
		b.write("home/.pi/agent/models.json", `{"providers": {"gw": {"baseUrl": "https://gw.test/v1",
			"api": "openai-completions", "apiKey": "`+key+`", "models": [{"id": "m"}]}}}`)
		b.plan(shell("env; cat ~/.pi/agent/models.json"))
		b.launch("--backend", "landlock")
		b.told(0, "gw.test", "!"+key, "!ANTHROPIC")
		lines, _ := b.traffic()
		b.holds("the requests", lines, `\A(gw.test/v1/chat/completions Bearer `+key+`\n)+\z`)
	})
}

// pi takes the next provider that has a key, so the sandbox must hold only the one that it would take outside.
func TestPiChoosesAsOutside(t *testing.T) {
	notTwice(t)
	withPi(t, func(b *bench) {
		usual := slices.DeleteFunc(b.env, func(pair string) bool { return strings.Contains(pair, madeUpKey) })
		hosts := map[string]string{
			"OPENAI_API_KEY=$K GROQ_API_KEY=$K":                                     "api.openai.com",
			"OPENAI_API_KEY=$K GROQ_API_KEY=$K -- --model groq/x":                   "api.groq.com",
			"OPENAI_API_KEY=$K GROQ_API_KEY=$K -- --provider groq --model x/y":      "api.groq.com",
			"ANTHROPIC_API_KEY=$K -- --model sonnet":                                "api.anthropic.com",
			"ZAI_API_KEY=$K TOGETHER_API_KEY=$K":                                    "api.z.ai",
			"GROQ_API_KEY=$K AWS_ACCESS_KEY_ID=AKIAMADEUP AWS_SECRET_ACCESS_KEY=$K": "bedrock-runtime.us-east-1",
			"GROQ_API_KEY=$K GOOGLE_CLOUD_LOCATION=us-east5 GOOGLE_CLOUD_PROJECT=p": "us-east5-aiplatform",
		}
		for _, given := range slices.Sorted(maps.Keys(hosts)) {
			variables, args, _ := strings.Cut(strings.ReplaceAll(given, "$K", madeUpKey), " -- ")
			b.env = slices.Concat(usual, strings.Fields(variables))
			shown := b.must("cordon", strings.Fields("agent pi --show-policy -- "+args)...)
			shown = strings.Join(regexp.MustCompile(`(network.allow|env.set) .*\n`).FindAllString(shown, -1), "")
			b.holds("the policy for "+given, shown, hosts[given], "!"+madeUpKey, "!AKIAMADEUP")
			for _, other := range hosts {
				if other != hosts[given] {
					b.holds("the policy for "+given, shown, "!"+other)
				}
			}
		}
		b.env = slices.Concat(usual, []string{"GROQ_API_KEY=" + madeUpKey})
		b.write("home/.pi/agent/auth.json", `{"google-ai-ultra": {"type": "oauth", "access": "made-up"}}`)
		_, stderr, _ := b.run("agent", "pi", "--", "-p", "go")
		b.holds("the refusal", stderr, "is not started.*Google AI Ultra")
	})
}

func TestPiScreen(t *testing.T) {
	notTwice(t)
	withPi(t, func(b *bench) {
		testenv.Need(b, "tmux")
		b.write("home/.pi/agent/settings.json", `{"theme": "dark"}`)
		b.plan(shell("echo made > made.txt"))
		screen := b.inWorktree("pi")
		screen.await(`cordon \| network: provider`)
		screen.say("go")
		b.holds("the screen", screen.await(modelIsDone), "!cordon: ", "!(?i)error")
		screen.say("/quit")
		shown := screen.await("has ended")
		b.holds("the screen", shown, "changed 1 file: made.txt", "!blocked", "!^pi --session")
		b.resumesWith(shown, `cordon agent pi --worktree -- --session \S+`)
	})
}

func (b *bench) inWorktree(agentAndFlags string) tmuxScreen {
	b.must("git", "-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "--allow-empty", "-qm", "a")
	return b.inTmux("cordon agent " + agentAndFlags + " --worktree")
}

// resumesWith runs the command that a screen gives, and checks that it returns to the session that wrote made.txt.
func (b *bench) resumesWith(screen, pattern string) {
	b.Helper()
	command := regexp.MustCompile(pattern).FindString(screen)
	if command == "" {
		b.Fatalf("the screen has no %q", pattern)
	}
	b.plan(shell("echo this is a new session; rm made.txt"), shell("cat made.txt"))
	b.must("sh", "-c", command+" -p again")
	b.told(0, "!new session")
	b.told(1, "^made$")
}

// Each login has expired, and the user has another that pi would not take.
func TestPiLogin(t *testing.T) {
	notTwice(t)
	withPi(t, func(b *bench) {
		b.env = append(b.env, "ANTHROPIC_API_KEY=", "GROQ_API_KEY="+madeUpKey)
		for _, provider := range []string{"anthropic", "openai"} {
			a := &account{}
			b.write("home/.pi/agent/auth.json", asJSON(object{
				provider: object{
					"type": "oauth", "access": accessToken(0), "refresh": refreshToken(0),
					"expires": 1, "clientId": "c",
				},
				"xai": object{"type": "api_key", "key": "another" + realMark},
			}))
			config := fmt.Sprintf("[network]\nca_files = [%q]\n[network.resolve]\n", b.root+"/server.pem")
			address := b.serveBehind(a, b.model)
			for _, host := range []string{b.host, "platform.claude.com", "api.openai.com", "auth.openai.com"} {
				config += fmt.Sprintf("%q = %q\n", host, address)
			}
			b.write("home/.config/cordon/config.toml", config)
			b.plan(shell("env; cat ~/.pi/agent/auth.json"))
			b.holds("the output", b.launch(), "reached 1 host: api."+provider+".com", "!blocked")
			if provider == "anthropic" { // the mock cannot call tools as pi declares them to ChatGPT
				b.told(0, `"anthropic"`, "!"+realMark, `!"xai"`, "!GROQ")
			}
			b.holds("the host's login", b.read("home/.pi/agent/auth.json"), accessToken(1), refreshToken(1), "another")
		}
	})
}
