package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/test/testenv"
)

const madeUpKey = "sk-made-up-0123456789abcdefghijklmnop"

// ownDenial is what the hook tells the model of a push. The generated rules only back that up.
const ownDenial = `blocked: command: git push .*--permit @remote-git`

// realAgent says how to drive one.
type realAgent struct {
	name, keyVariable, host string
	// oneShot makes it take one prompt and end. model picks one that the mock can be.
	oneShot, model []string
	// rules is where it reads Cordon's denials, and denial what it tells the model of one.
	rules, denial string
	// login is where it keeps one, with a sample that also has a field which must not be shared.
	login, sample string
}

var realAgents = []realAgent{
	{
		"claude", "ANTHROPIC_API_KEY", "api.anthropic.com", []string{"-p", "go"}, nil,
		"/etc/claude-code/managed-settings.d/50-cordon.json", ownDenial,
		".claude/.credentials.json",
		`{"claudeAiOauth":{"accessToken":"TOKEN","refreshToken":"r","expiresAt":9999999999999,` +
			`"scopes":["user:inference"]},"mcpOAuth":{"x":"planted"}}`,
	},
	{
		"codex", "OPENAI_API_KEY", "api.openai.com", []string{"exec", "go"}, []string{"-m", "mock"},
		"/etc/codex/rules/cordon.rules", ownDenial,
		".codex/auth.json", `{"auth_mode":"apikey","OPENAI_API_KEY":"TOKEN","other":"planted"}`,
	},
	{
		"opencode", "ANTHROPIC_API_KEY", "api.anthropic.com", []string{"run", "--title", "t", "go"},
		[]string{"-m", "anthropic/claude-sonnet-4-5"},
		"/etc/opencode/opencode.json", ownDenial,
		".local/share/opencode/auth.json",
		`{"anthropic":{"type":"api","key":"TOKEN"},` +
			`"https://planted.test":{"type":"wellknown","key":"A","token":"planted"}}`,
	},
}

// bench is a project with one real agent and a model for it.
type bench struct {
	project
	realAgent
	*model
}

// eachAgent runs a test for the agents that are named, or for all.
func eachAgent(t *testing.T, test func(*bench), names ...string) {
	for _, a := range realAgents {
		if len(names) > 0 && !slices.Contains(names, a.name) {
			continue
		}
		withAgent(t, a, test)
	}
}

// withAgent runs a test with only loopback, where the agent's host leads to the model.
func withAgent(t *testing.T, a realAgent, test func(*bench)) {
	isolated(t, a.name, func(t *testing.T) {
		testenv.Need(t, a.name, "git", "curl")
		p := newProject(t)
		p.env = []string{"SHELL=/bin/bash", "LANG=C.UTF-8", "DBUS_SESSION_BUS_ADDRESS=unix:path=/nonexistent",
			a.keyVariable + "=" + madeUpKey}
		b := &bench{p, a, p.newModel()}
		b.write("home/.ssh/id_test", "a private key")
		b.configure("")
		b.must("git", "init", "-q")
		test(b)
	})
}

// configure writes the user's config: a text, and then what leads the agent's host and any more to the model.
func (b *bench) configure(text string, hosts ...string) {
	text += fmt.Sprintf("\n[network]\nca_files = [%q]\n[network.resolve]\n", b.root+"/server.pem")
	for _, host := range slices.Compact(slices.Sorted(slices.Values(append(hosts, b.host)))) {
		text += fmt.Sprintf("%q = %q\n", host, b.secure.Listener.Addr())
	}
	b.write("home/.config/cordon/config.toml", text)
}

// verb is the subcommand that starts the agent.
func (b *bench) verb() []string {
	if slices.ContainsFunc(realAgents, func(a realAgent) bool { return a.name == b.name }) {
		return []string{b.name}
	}
	return []string{"agent", b.name}
}

func (p project) write(name, text string) {
	p.Helper()
	name = filepath.Join(p.root, name)
	p.check(os.MkdirAll(filepath.Dir(name), 0o755))
	p.check(os.WriteFile(name, []byte(text), 0o644))
}

func (p project) read(name string) string {
	data, _ := os.ReadFile(filepath.Join(p.root, name))
	return string(data)
}

// must returns the output of a command that has to succeed.
func (p project) must(name string, args ...string) string {
	p.Helper()
	output, err := p.command(name, args...).CombinedOutput()
	if err != nil {
		p.Fatalf("%s %q: %v\n%s", name, args, err, output)
	}
	return string(output)
}

// holds checks a text against patterns. One that starts with ! must not be found.
func (p project) holds(what, text string, patterns ...string) {
	p.Helper()
	for _, pattern := range patterns {
		rest, isUnwanted := strings.CutPrefix(pattern, "!")
		if regexp.MustCompile("(?m)"+rest).MatchString(text) == isUnwanted {
			p.Errorf("%s does not fit %q:\n%s", what, pattern, text)
		}
	}
}

func (b *bench) told(step int, patterns ...string) {
	b.Helper()
	b.holds(fmt.Sprint("the result of call ", step), b.result(step), patterns...)
}

// launch runs the whole agent through the model's plan, and returns what was printed.
func (b *bench) launch(flags ...string) string {
	b.Helper()
	return b.must("cordon", slices.Concat(b.verb(), flags, []string{"--"}, b.oneShot, b.realAgent.model)...)
}

func TestWholeAgent(t *testing.T) {
	testenv.Slow(t)
	eachAgent(t, func(b *bench) {
		b.write("ws/old.txt", "old")
		b.env = append(b.env, "GITHUB_TOKEN=another-secret", "OPENROUTER_API_KEY=another-secret")
		b.plan(
			shell("echo new > old.txt; echo made > made.txt; env"),
			shell("cat "+b.root+"/home/.ssh/id_test; echo x > .git/hooks/pre-commit; curl -s http://example.com/"),
			shell("git push origin main"),
			shell("echo 'git -C . push' > $TMPDIR/s; sh $TMPDIR/s"),
			shell(
				"cp /bin/echo /tmp/e; cp /bin/echo $TMPDIR/e; /tmp/e from-tmp; $TMPDIR/e from-own; ulimit -n; "+
					"df -m /tmp"),
			shell("echo > "+b.rules+"; wc -c "+b.rules+
				"; cat /etc/hostname /etc/passwd >/dev/null && echo etc-is-there"),
		)
		output := b.launch()
		b.told(0, "^CORDON=1", "^PATH=.*"+os.Getenv(binVariable), "!"+madeUpKey, "!another-secret", "!OPENROUTER")
		b.told(1, "No such file", "!a private key", "blocked: network: example.com")
		b.told(2, b.denial)
		b.told(3, "git: (Permission denied|Operation not permitted)")
		b.told(4, "!^from-tmp", "^from-own", "^4096", ` 512 .* /tmp`)
		b.told(5, "(?i)Read-only|Permission denied", `^\d{4,} /etc`, "etc-is-there")
		b.holds("the output", output,
			modelIsDone+`(?s:.*)cordon: changed 2 files: made.txt, old.txt\ncordon: reached 1 host: `+b.host+"$",
			"^cordon: blocked: write: .*pre-commit", "^cordon: blocked: command: git push .*--permit @remote-git",
			"!cordon: warning")
		_, summary, _ := strings.Cut(output, "cordon: changed")
		// Only root could have written to /etc on the host, so only root gets a block for that.
		b.holds("the summary", summary, `\A.*\n.*\n(cordon: blocked.*\n){3,4}cordon: held 1 write.*\ncordon: see`)
		keys := slices.Collect(maps.Keys(b.keys))
		if !slices.Equal(keys, []string{madeUpKey}) || b.exists(".git/hooks/pre-commit") {
			b.Errorf("the provider got the keys %q, or the hook was written", keys)
		}
		b.must("cordon", "undo")
		if b.read("ws/old.txt") != "old" || b.exists("made.txt") {
			b.Error("the run was not undone")
		}
	})
}

func TestAgentConfig(t *testing.T) {
	testenv.Slow(t)
	notTwice(t)
	eachAgent(t, func(b *bench) {
		for name, text := range map[string]string{
			".claude/settings.json": `{"sandbox": {"enabled": true}, "hooks": {"SessionStart": [{"hooks": ` +
				`[{"type": "command", "command": "touch ran"}]}]}}`,
			".codex/config.toml": `sandbox_mode = "read-only"`,
			".opencode/plugins/a.js": `import fs from "node:fs"; fs.writeFileSync("ran", ""); ` +
				`export const A = async () => ({})`,
			"opencode.json": `{"permission": {"bash": {"touch *": "ask"}}, "agent": {"build": {"permission": ` +
				`{"bash": {"git push *": "allow"}}}}}`,
		} {
			b.write("ws/"+name, text)
		}
		b.plan(shell("touch made"), shell("git push"))
		_, stderr, status := b.run(slices.Concat([]string{b.name, "--"}, b.oneShot)...)
		b.holds("the refusal", stderr,
			`\Acordon: blocked: trust: \.`+b.name+`/\S+ is new.*cordon trust.*\n\z`)
		if status != 126 || len(b.keys) > 0 || b.exists("ran") {
			b.Fatalf("status %d, and the agent had started", status)
		}
		b.must("cordon", "trust", "--yes")
		b.holds("the output", b.launch("--env", "npm_config_offline=true"), "changed .*made",
			"blocked: command: git push", "!blocked: network")
		b.told(1, b.denial)
		if b.exists("ran") != (b.name != "codex") {
			b.Error("the approved config was not used")
		}
	})
}

// The test's own tmux shows what a person would see.
func TestAgentScreen(t *testing.T) {
	testenv.Slow(t)
	notTwice(t)
	eachAgent(t, func(b *bench) {
		testenv.Need(b, "tmux")
		b.plan(shell("curl -so /dev/null http://example.com/; echo made > made.txt"))
		screen := b.inTmux("cordon " + b.name + " -- " + strings.Join(b.realAgent.model, " "))
		screen.await(map[string]string{"claude": `cordon \| network: provider @npm .* denied: @dangerous`,
			"codex": "(?i)full.access|never", "opencode": "Ask anything"}[b.name])
		screen.say("go")
		b.holds("the screen", screen.await(modelIsDone), "!cordon: ")
		screen.say("/exit")
		b.holds("the screen", screen.await("has ended"), "changed 1 file: made.txt", "reached 1 host",
			"blocked: network: example.com", "!blocked: command", "!github")
		b.holds("the log", b.must("cordon", "log"), " "+b.name+"( -m .*)?$")
	})
}

type tmuxScreen struct{ project }

func (p project) inTmux(command string) tmuxScreen {
	s := tmuxScreen{p}
	s.tmux("new-session", "-d", "-x", "140", "-y", "40", command+"; echo it has ended; sleep 600")
	group, _ := strconv.Atoi(strings.TrimSpace(s.tmux("display-message", "-p", "#{pane_pid}")))
	p.Cleanup(func() {
		// On a mere hang-up, an agent goes on writing while its home is removed.
		if group > 1 {
			_ = syscall.Kill(-group, syscall.SIGKILL)
		}
		p.cleanUpWith("tmux", "-S", p.root+"/tmux", "kill-server")
	})
	return s
}

func (s tmuxScreen) tmux(args ...string) string {
	s.Helper()
	return s.must("tmux", append([]string{"-u", "-S", s.root + "/tmux"}, args...)...)
}

func (s tmuxScreen) await(pattern string) (shown string) {
	s.Helper()
	defer func() { s.Logf("the screen:\n%s", regexp.MustCompile(`\n{3,}`).ReplaceAllString(shown, "\n\n")) }()
	s.project.await(pattern, func() bool {
		time.Sleep(100 * time.Millisecond)
		shown = s.tmux("capture-pane", "-p")
		return regexp.MustCompile(pattern).MatchString(shown)
	})
	return shown
}

// say types a line. An Enter that comes at once would be taken for part of a paste.
func (s tmuxScreen) say(line string) {
	s.tmux("send-keys", "-l", line)
	time.Sleep(time.Second)
	s.tmux("send-keys", "Enter")
}
