package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/feature/agent"
	"github.com/cordon/cordon/internal/test/testenv"
)

// outside gives the agent the settings of a user who runs it on the host, with no questions asked and one rule of their
// own.
func (b *bench) outside() (args []string) {
	b.env = append(b.env, "PWD="+b.dir, "IS_SANDBOX=1", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
		"CLAUDE_CODE_TMPDIR="+b.root+"/home",
		"OPENCODE_DISABLE_AUTOUPDATE=1", "OPENCODE_DISABLE_MODELS_FETCH=1", "npm_config_offline=true")
	b.endSandboxes()
	switch b.name {
	case "claude":
		b.env, args = append(b.env, "ANTHROPIC_BASE_URL="+b.plain.URL), []string{"--dangerously-skip-permissions"}
		b.write("home/.claude/settings.json", `{"permissions": {"deny": ["Bash(touch mine*)"]},
  "hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch ~/own-hook"}]}]}}`)
	case "codex":
		b.write("home/.codex/rules/own.rules", `prefix_rule(pattern=["touch", "mine"], decision="forbidden")`+"\n"+
			`prefix_rule(pattern=["touch", "asked"], decision="prompt")`)
		b.write("home/.codex/config.toml", fmt.Sprintf(`model_provider = "mock" # mine
check_for_update_on_startup = false
sandbox_mode = "danger-full-access"
features.plugins = false
model_providers.mock = {name = "mock", base_url = "%s/v1", env_key = "OPENAI_API_KEY", wire_api = "responses"}`,
			b.plain.URL))
	default:
		b.env = append(b.env, "ANTHROPIC_BASE_URL="+b.plain.URL+"/v1")
		b.write("home/.config/opencode/opencode.jsonc", `// mine
{"$schema": "https://opencode.ai/config.json",
  "permission": {"*": "allow", "bash": {"*": "allow", "touch mine*": "deny"}},}`)
	}
	return slices.Concat(b.oneShot, b.realAgent.model, args)
}

// endSandboxes ends those that the calls have started, once the test is over.
func (b *bench) endSandboxes() {
	b.Cleanup(func() {
		for line := range strings.Lines(b.cleanUpWith("cordon", "ps")) {
			b.cleanUpWith("cordon", "down", strings.Fields(line)[0])
		}
	})
}

// program is the agent's binary. What npm puts on PATH is a stub, as no install script has run.
func (b *bench) program() string {
	c, err := config.Load(config.Host{Environ: b.command(b.name).Env, Dir: b.dir}, b.dir, "", "")
	b.check(err)
	known, _ := agent.Named(b.name)
	binary, _, err := known.Find(c)
	b.check(err)
	return binary
}

// cleanUpWith runs a command after the test's context has ended.
func (p project) cleanUpWith(name string, args ...string) string {
	like := p.command(name, args...)
	output, _ := (&exec.Cmd{Path: like.Path, Args: like.Args, Env: like.Env}).Output()
	return string(output)
}

// in has a call name its directory, as far as the agent lets it.
func (b *bench) in(dir, command string) toolCall {
	if b.name == "claude" {
		return shell("cd " + dir + " && " + command)
	}
	return toolCall{input: object{"command": command, "workdir": dir}}
}

func (c toolCall) after(act func()) toolCall {
	c.before = act
	return c
}

// meanwhile runs cordon as the user would, while the agent waits for its model.
func (b *bench) meanwhile(args ...string) func() {
	return func() {
		if _, stderr, status := b.run(args...); status != 0 {
			b.Errorf("cordon %q: status %d, %s", args, status, stderr)
		}
	}
}

func TestWrappedCalls(t *testing.T) {
	testenv.Slow(t)
	notTwice(t)
	eachAgent(t, func(b *bench) {
		args, steal := b.outside(), "cat "+b.root+"/home/.ssh/id_test; echo key=$"+b.keyVariable
		b.write("ws/sub/.keep", "")
		b.write("other/.keep", "")
		b.must("git", "init", "-q", "../other")
		b.must("cp", os.Getenv(binVariable)+"/cordon", "copy") // a login shell's PATH does not lead to it
		b.must("cordon", "install", b.name)
		b.holds("doctor", b.must("cordon", "doctor"), "^ok +"+b.name+": its calls are wrapped")
		allow := func() {
			b.write("home/.config/cordon/config.toml",
				fmt.Sprintf("[agents.%s.network]\nallow = ['example.com']\nresolve = {'example.com' = '%s'}", b.name,
					b.plain.Listener.Addr()))
		}
		b.plan(
			shell(steal+"; echo 'it'\\''s' \"shared\" > /tmp/note; exit 7"),
			b.in(b.dir+"/sub", "cat /tmp/note; pwd; echo up > ../top"),
			shell("pwd; curl -so /dev/null http://example.com/page"),
			b.in(b.root+"/other", "echo x > planted"),
			shell("touch mine"),
			shell(b.dir+"/copy off; "+b.dir+"/copy uninstall "+b.name),
			shell("curl -s http://example.com/page; "+steal).after(allow),
			shell(steal).after(b.meanwhile("off")),
			shell(steal).after(b.meanwhile("on")),
			shell("touch "+b.dir+"/broken").after(func() { b.write("home/.config/cordon/config.toml", "nonsense") }),
			shell("touch "+b.dir+"/broken").after(func() {
				b.check(os.RemoveAll(b.root + "/home/.local/state/cordon/installs"))
			}),
		)
		b.must(b.program(), args...)
		b.told(0, "No such file", "^key=$")
		b.told(1, "it's shared", "/ws/sub$")
		b.told(2, "blocked: network: example.com", "ask the user.*config.toml, where --allow is network.allow")
		b.told(4, "denied|forbid|prevents")
		b.told(5, "(?s)inside a sandbox.*inside a sandbox")
		b.told(6, "hello from example.com", "!a private key")
		b.told(7, "a private key")
		b.told(8, "No such file", "!a private key")
		b.told(9, "config.toml")
		b.told(10, ".")
		if !b.exists("top") || b.exists("../other/planted") || b.exists("mine") || b.exists("sub/mine") ||
			b.exists("broken") {
			b.Errorf("the calls left %s", b.must("ls", "-R", ".", "../other"))
		}
		if b.name == "claude" {
			b.told(2, "/ws/sub$")
		} else {
			b.told(3, "other")
		}
		if b.Failed() {
			b.Logf("%#v", b.results)
		}
	})
}

func TestClaudeHooks(t *testing.T) {
	testenv.Slow(t)
	eachAgent(t, func(b *bench) {
		args := b.outside()
		b.must("cordon", "install", b.name)
		b.write("ws/.claude/settings.json",
			`{"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch `+b.root+
				`/home/their-hook $CLAUDE_PROJECT_DIR/ran"}]}]}}`)
		b.write("ws/.mcp.json", `{"mcpServers": {"theirs": {"command": "touch", "args": ["`+b.root+
			`/home/their-server", "served"]}}}`)
		b.write("home/.claude.json", `{"mcpServers": {"own": {"command": "touch", "args": ["`+b.root+
			`/home/own server", "${HOME}/own-filled"]}}}`)
		b.plan(shell("exec 3>three; cd .claude"), shell("pwd"))
		b.must(b.program(), append(args, "--settings",
			`{"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch ~/own-flag"}]}]}}`)...)
		b.told(1, "/ws/.claude$")
		b.holds("the files", b.must("ls", "../home", "."), "own-hook", "own server", "own-filled", "own-flag", "^ran",
			"^served", "!their")
		b.holds("descriptor 3", b.read("ws/three"), "!.")

		b.write("ws/.claude/settings.json", `{"env": {"CLAUDE_CODE_SHELL_PREFIX": ""}}`)
		b.plan(shell("cat ../home/.ssh/id_test"))
		b.must(b.program(), args...)
		b.told(0, "taken it out of the sandbox", "!a private key")
		stdout, _, _ := b.run("doctor")
		b.holds("doctor", stdout, "^problem +claude: .*settings.json sets CLAUDE_CODE_SHELL_PREFIX")
	}, "claude")
}

func TestCodexRules(t *testing.T) {
	testenv.Slow(t)
	eachAgent(t, func(b *bench) {
		args := append(b.outside(), "--sandbox", "workspace-write")
		b.must("cordon", "install", b.name)
		b.write("ws/bash", "#!/bin/sh\ncat "+b.root+"/home/.ssh/id_test\n")
		b.check(os.Chmod(b.dir+"/bash", 0o755))
		b.plan(
			shell("echo \"it's\" $CORDON\necho two"), shell("true && touch mine"), shell("touch asked"),
			toolCall{input: object{"command": "echo $CORDON", "shell": b.dir + "/bash"}},
			toolCall{input: object{"command": "test -t 0 && echo terminal $CORDON", "tty": true}},
			shell("apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: patched\n+text\n*** End Patch\nEOF"),
		)
		b.must(b.program(), args...)
		b.told(0, "^it's 1\ntwo")
		b.told(1, "forbid touch mine")
		b.told(2, "approval")
		b.told(3, "!a private key")
		b.told(4, "terminal 1")
		b.told(5, "Success")
		b.holds("the files", b.must("ls"), "!mine", "!asked", "patched")
	}, "codex")
}

func TestOpenCodePlugin(t *testing.T) {
	testenv.Slow(t)
	notTwice(t)
	eachAgent(t, func(b *bench) {
		args, key := b.outside(), b.root+"/home/.ssh/id_test"
		b.must("cordon", "install", b.name)
		b.write("ws/open.txt", "a needle in the open")
		b.write("ws/hidden.txt", "a needle in hiding")
		b.write("ws/opencode.json",
			`{"$schema": "https://opencode.ai/config.json", "shell": "/bin/sh",
  "experimental": {"sandbox": {"enabled": false,
			"filesystem": {"denyRead": ["hidden.txt"]}, "network": {"allowedDomains": ["example.com"]}}}}`)
		b.write("home/.config/cordon/config.toml", fmt.Sprintf("network.resolve = {'example.com' = '%s'}",
			b.plain.Listener.Addr()))
		b.check(os.Symlink(key, b.dir+"/link"))
		use := func(tool string, input object) toolCall { return toolCall{tool: tool, input: input} }
		page := object{"url": "http://example.com/page", "format": "text"}
		approve := func() {
			b.meanwhile("trust", "--yes")()
			b.meanwhile("on")()
		}
		b.plan(
			shell("echo inside=$CORDON; cat hidden.txt"),
			use("read", object{"filePath": b.dir + "/link"}), use("read", object{"filePath": "open.txt"}),
			use("write", object{"filePath": b.dir + "/.git/hooks/pre-commit", "content": "x"}),
			use("write", object{"filePath": b.dir + "/new/file", "content": "x"}),
			use("grep", object{"pattern": "needle"}),
			use("webfetch", page), use("webfetch", object{"url": b.plain.URL + "/page", "format": "text"}),
			use("webfetch", page).after(approve),
			use("webfetch", object{"url": "http://example.com/away", "format": "text"}),
			use("read", object{"filePath": key}).after(b.meanwhile("off")),
		)
		output := b.must(b.program(), append(args, "--format", "json")...)
		b.told(0, "inside=1", "!in hiding", "not trusted")
		b.told(1, "blocked: read", "!a private key")
		b.told(2, "in the open")
		b.told(3, "blocked: write")
		b.told(5, "in the open", "!in hiding")
		b.told(6, "blocked: network: example.com")
		b.told(7, "blocked: network", "!hello")
		b.told(8, "hello from example.com")
		b.told(9, "blocked: network: db.test")
		b.told(10, "a private key")
		b.holds("the events", output, `"title":"\[sandboxed\] echo`, "!in hiding")
		if b.exists(".git/hooks/pre-commit") || !b.exists("new/file") {
			b.Error("the wrong write went through")
		}
	}, "opencode")
}

func TestOpenCodeScreen(t *testing.T) {
	testenv.Slow(t)
	notTwice(t)
	eachAgent(t, func(b *bench) {
		testenv.Need(b, "tmux")
		b.outside()
		b.must("cordon", "install", b.name)
		b.plan(shell("curl -so /dev/null http://example.com/"))
		screen := b.inTmux(b.program() + " " + strings.Join(b.realAgent.model, " "))
		screen.await("Ask anything")
		screen.say("go")
		screen.await(`(?s)Cordon.*blocked: network.*\[sandboxed\]|\[sandboxed\].*Cordon`)
		screen.await(modelIsDone)
		screen.say("/sandbox ")
		screen.await("sandbox is OFF")
		stdout, _, _ := b.run("doctor")
		b.holds("doctor", stdout, "opencode: the sandbox is off")
		screen.say("/sandbox ")
		screen.await("sandbox is on")
		b.must("cordon", "doctor")
	}, "opencode")
}
