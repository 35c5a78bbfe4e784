package agent

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/feature/agent/resume"
	"github.com/cordon/cordon/internal/test/testenv"
)

func plan(t *testing.T, name, root, workspace string, flags ...config.Setting) *Launch {
	t.Helper()
	host := config.Host{Home: root, Dir: root + "/" + workspace, Environ: []string{"PATH=/nonexistent"}}
	l, err := Plan(Request{Name: name, Host: host, Sources: config.Sources{Flags: flags}})
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func TestTheThreeAgree(t *testing.T) {
	root := testenv.Tree(t, map[string]string{"ws/": ""})
	own := config.Setting{Key: "commands.deny", Values: []string{"make {deploy,clean}", "git reset --hard", "x* y"}}
	var first []string
	for i, a := range []string{"claude", "codex", "opencode"} {
		l := plan(t, a, root, "ws", own)
		rules, _ := l.denials()
		if i == 0 {
			first = rules
		} else if !slices.Equal(rules, first) {
			t.Errorf("%s denies %q, and the first %q", a, rules, first)
		}
		for _, wanted := range []string{"git push", "npm publish", "sudo", "gh", "make deploy", "git reset --hard"} {
			if !slices.Contains(rules, wanted) {
				t.Errorf("%s does not deny %s", a, wanted)
			}
		}
		if err := l.CheckDenials(); err != nil {
			t.Errorf("%s: %v", a, err)
		}
		for _, wrong := range [][2]string{{"sudoedit", "ls"}, {`"deny"`, `"ask"`}} {
			l := plan(t, a, root, "ws")
			isChanged := false
			for name, text := range l.Config.Launch.Files {
				l.Config.Launch.Files[name] = strings.ReplaceAll(text, wrong[0], wrong[1])
				isChanged = isChanged || strings.Contains(text, wrong[0])
			}
			if isChanged && l.CheckDenials() == nil {
				t.Errorf("%s passes with %s in place of %s", a, wrong[1], wrong[0])
			}
		}
	}
}

func TestWhatCannotBePlanned(t *testing.T) {
	root := testenv.Tree(t, map[string]string{"ws/bin/": ""})
	testenv.Shell(t, root, "cp /bin/sh ws/bin/mine")
	for _, c := range []struct{ name, section, want string }{
		{"", "", "name an agent"},
		{"a/b", "", `"a/b" is not a name`},
		{"sandbox", "command = ['sh']", `no agent can be named "sandbox"`},
		{"mine", "command = ['sh']\nfiles.'" + root + "/ws/new' = ''", "is in the workspace"},
		{"mine", "command = ['{workspace}/bin/mine']", "/ws/bin/mine: a repository or a sandboxed command"},
		{"mine", "command = ['/nowhere/mine']", "/nowhere/mine: command not found"},
		{"mine", "command = ['mine --yes']", "make each word an item"},
	} {
		file := testenv.Tree(t, map[string]string{"c.toml": "[agents.'" + c.name + "']\n" + c.section}) + "/c.toml"
		host := config.Host{Home: root, Dir: root + "/ws", Environ: []string{"PATH=/usr/bin:/bin"}}
		l, err := Plan(Request{Name: c.name, Host: host, Sources: config.Sources{File: file}})
		if err == nil {
			err = l.Absent
		}
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q, %s: got %v, want %s", c.name, c.section, err, c.want)
		}
	}
}

func TestOpenCodesLocksAreRemovedOnlyInItsHome(t *testing.T) {
	root := testenv.Tree(t, map[string]string{"project/": "", "outside/": ""})
	l := plan(t, "opencode", root, "project")
	lock := l.openCodeLocks(l.Config)[0]
	for link := lock; link != path.Dir(string(l.home)); link = path.Dir(link) {
		testenv.Shell(t, root, fmt.Sprintf("rm -rf outside/* %q; mkdir -p %q; touch %[2]q/held", l.home, lock))
		if link != string(l.home) { // a command cannot replace the home itself
			testenv.Shell(t, root, fmt.Sprintf("mv %q outside/moved; ln -s $PWD/outside/moved %[1]q", link))
		}
		l.startOpenCodeQuickly(&supervisor.Request{Config: l.Config})
		_, err := os.Stat(root + "/outside/moved" + lock[len(link):] + "/held")
		if link != string(l.home) && err != nil {
			t.Errorf("a link at %s led out: %v", link, err)
		}
	}
	if _, err := os.Lstat(lock); err == nil {
		t.Error("the lock has stayed")
	}
}

func TestTheStatusLineNamesNoHostOfTheProvider(t *testing.T) {
	root := testenv.Tree(t, map[string]string{"ws/": ""})
	key := config.Setting{Key: "env.set", Values: []string{"COPILOT_GITHUB_TOKEN=gho_madeup0123456789"}}
	l := plan(t, "copilot", root, "ws", key, config.Setting{Key: "network.allow", Values: []string{"docs.test"}})
	const want = "cordon | network: provider @npm @go @pypi @crates @gems docs.test | "
	if got := l.status(); !strings.HasPrefix(got, want) || !strings.HasSuffix(got, "denied: @dangerous") {
		t.Errorf("got %q", got)
	}
}

func TestASeededTextIsWrittenOnce(t *testing.T) {
	root := testenv.Tree(t, map[string]string{"ws/": ""})
	l := plan(t, "gemini", root, "ws")
	for _, text := range []string{"first", "second"} {
		l.agent.Seed = map[string]any{"~/dir/file": text}
		if err := l.seed(); err != nil {
			t.Fatal(err)
		}
	}
	if got, _ := os.ReadFile(string(l.home) + "/dir/file"); string(got) != "first" {
		t.Errorf("got %q", got)
	}
}

func TestOnlyTheFirstTryBeforeAPromptIsTheAgents(t *testing.T) {
	twice, late := openSession{ownTries: map[string]string{}}, openSession{ownTries: map[string]string{}}
	late.note("a-session")
	if !twice.noteTry("*", "a") || twice.noteTry("*", "a") || late.noteTry("*", "a") {
		t.Error("a command's try passes for the agent's, or the agent's does not")
	}
}

func TestAdviceThatTheAgentHasWrappedIsErased(t *testing.T) {
	const id = "f5f06d1f-0ff4-4551-952d-c325b6071e23"
	root := testenv.Tree(t, map[string]string{"ws/": ""})
	for _, c := range [][2]string{
		{"gemini", "│  To resume this session: gemini --resume ID  │\n╰─╯\n"},
		{"gemini", "│  To resume this session: gemini --resume  │\n│  ID  │\n╰─╯\n"},
		{"gemini", "│  To resume this session: gemini  │\n│  --resume ID  │\n╰─╯\n"},
		{"copilot", "█ █   Resume     copilot --resume=ID\n▔▔▔\n"},
		{"copilot", "█ █   Resume     copilot\n▔▔▔   --resume=ID\n"},
	} {
		screen := strings.Replace(c[1], "ID", id, 1)
		got := resume.FindAdvice(screen, plan(t, c[0], root, "ws").session.exitLines, 100, 30)
		isLeft := strings.Contains(got.Eraser, "esume") || strings.Contains(got.Eraser, id)
		if got.Session != id || !strings.HasPrefix(got.Eraser, "\r\x1b[") || isLeft {
			t.Errorf("%q: got %q", screen, got)
		}
	}
}
