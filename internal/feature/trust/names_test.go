package trust

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/host/approvals"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/test/testenv"
)

func TestEveryEntryIsListed(t *testing.T) {
	tree, reasons := map[string]string{}, map[string]string{}
	for i, protection := range paths.Protections {
		name := fmt.Sprint(i, "/", protection.Sample())
		tree[name], reasons[name] = "x", protection.Reason
	}
	files, _ := review(t, newStore(t, tree))
	for _, file := range files {
		if file.Reason != reasons[file.Path] {
			t.Errorf("%s is listed because %q", file.Path, file.Reason)
		}
		delete(reasons, file.Path)
	}
	if len(reasons) > 0 {
		t.Errorf("not listed: %v", reasons)
	}
}

func TestWhatOtherToolsName(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"": {".github/workflows/a.yml": "", ".hg/store/a": "", ".jj/repo/store/a": "", ".kiro/specs/a.md": "",
			"node_modules/.bin/tsc": "", "node_modules/.envrc": "", "node_modules/mise/config.toml": ""},
		".cargo/config w.sh": {
			".cargo": "->rust", "rust/config": "build.rustc-wrapper = 'w.sh'", "w.sh": "", "rust/a": "",
		},
		".jj/repo/config.toml": {".jj/repo": "->../store", "store/config.toml": "", "store/op": ""},
		"a.sh lefthook.yml": {
			"lefthook.yml": "a:\n  glob: '*.go'\n  exclude:\n    - b.js\n  run: a.sh",
			"a.sh":         "", "b.js": "", "m.go": "",
		},
		"e.sh mise.toml": {
			"mise.toml": "env._.source = 'e.sh'\ntasks.dev.run = 'node app.js'", "e.sh": "", "app.js": "",
		},
		"mise.toml up.js": {"mise.toml": "hooks.enter = {task = 'up'}\ntasks.up.run = 'node up.js'", "up.js": ""},
		".devcontainer/Dockerfile .devcontainer/devcontainer.json host.sh": {
			".devcontainer/devcontainer.json": `{"initializeCommand": "host.sh", "postStartCommand": "node app.js"}`,
			".devcontainer/Dockerfile":        "CMD node app.js", "host.sh": "", "app.js": "",
		},
		".hg/hgrc h.py":             {".hg/hgrc": "[hooks]\ncommit = python:h.py:f", "h.py": ""},
		".yarnrc.yml y.cjs":         {".yarnrc.yml": "yarnPath: y.cjs", "y.cjs": ""},
		".github/hooks/a.json g.sh": {".github/hooks/a.json": `{"hooks": {"a": [{"bash": "./g.sh"}]}}`, "g.sh": ""},
		".nvim.lua v.lua":           {".nvim.lua": `dofile("v.lua")`, "v.lua": ""},
		".git/info/lefthook-remotes/a/lefthook.yml": {
			".git/HEAD": "", ".git/info/lefthook-remotes/a/lefthook.yml": "",
		},
	} {
		if _, got := review(t, newStore(t, files)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAnUpgradeKeepsTheConfigInForce(t *testing.T) {
	s := newStore(t, map[string]string{
		"cordon.toml": "x", ".claude/a": "x", "mise.toml": "env._.source = 'e.sh'", "e.sh": "", ".pi/a": "",
	})
	var earlier []approvals.Approval
	for _, name := range []string{"cordon.toml", ".claude/a"} {
		version := approvals.Version{Path: name, SHA256: approvals.Digest([]byte("x"))}
		earlier = append(earlier, approvals.Approval{Version: version})
	}
	if err := s.approvals.Approve(earlier); err != nil {
		t.Fatal(err)
	}
	expect := func(script, wantDoubt string) {
		t.Helper()
		testenv.Shell(t, s.workspace, script)
		trusted, doubt := s.Vouch("cordon.toml", []byte("x"))
		if trusted != (wantDoubt == "") || !strings.Contains(fmt.Sprint(doubt), wantDoubt) {
			t.Errorf("%s: vouched %v, %v", script, trusted, doubt)
		}
	}
	expect(":", "")
	if _, pending := review(t, s); pending != ".pi/a e.sh mise.toml" {
		t.Errorf("pending %q", pending)
	}
	expect("touch .envrc", ".envrc is new")
	approve(t, s)
	expect(":", "")
	expect("echo >> e.sh", "e.sh is changed")
	expect("rm e.sh; mkdir .cargo; touch .cargo/config", ".cargo/config is new")
}

func TestWouldRun(t *testing.T) {
	for _, c := range []struct {
		name, content string
		want          []string
	}{
		{".mcp.json", `{"a": {"command": "sh", "args": ["x y"], "b": "c"}}`, []string{"a.command runs: sh 'x y'"}},
		{".vscode/settings.json", `{"editor.tabSize": 2}`, nil},
		{"opencode.json", `{"permission": {"bash": "allow"}}`, nil},
		{".mcp.json", "{ damaged", []string{"{ damaged"}},
		{"a.code-workspace", `{"tasks": {"tasks": [{"command": "a"}]}}`, []string{"tasks.tasks.command runs: a"}},
		{".devcontainer.json", `{"initializeCommand": {"a": "b"}}`, []string{"initializeCommand.a runs: b"}},
		{".zed/settings.json", `{"lsp": {"a": {"binary": {"path": "b"}}}}`, []string{"lsp.a.binary.path runs: b"}},
		{".github/hooks/a.json", `{"hooks": {"a": [{"bash": "b"}]}}`, []string{"hooks.a.bash runs: b"}},
		{".cargo/config", "build.rustc-wrapper = 'a'\nbuild.jobs = 2", []string{"build.rustc-wrapper runs: a"}},
		{".jj/repo/config.toml", "ui.pager = 'a'", []string{"ui.pager runs: a"}},
		{"mise.toml", "hooks.cd = 'a'\nenv.A = '{{exec(command=\"b\")}}'\nenv.B = 'c'",
			[]string{"hooks.cd runs: a", `env.A runs: {{exec(command="b")}}`}},
		{".git/config", "[core]\nbare = false\npager = a", []string{"core.pager = a"}},
		{".husky/pre-commit", "a\n\n\n\tb\r\n", []string{"a", "    b"}},
		{".claude/commands/a.md", "Read !`a` now", []string{"runs: a"}},
		{".env", "A=hunter2\nLD_PRELOAD=a.so\n", []string{"LD_PRELOAD=a.so"}},
		{".envrc", strings.Repeat("a", maxContent+1), []string{"(1048577 bytes: too many to show)"}},
	} {
		if got := WouldRun(c.name, []byte(c.content)); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
