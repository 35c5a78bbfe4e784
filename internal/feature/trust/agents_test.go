package trust

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/test/testenv"
)

const (
	gitStart = "git init -q -b main; git config user.name t; git config user.email t@example.test; " +
		"git add -A; git commit -q --allow-empty -m first; "
	localRules = ".claude/settings.local.json"
)

// allowing is a script that writes Claude Code's local settings.
func allowing(rule, rest string) string {
	const format = `mkdir -p .claude; echo '{%s"permissions": {"allow": [%q], "deny": []}}' > %s; `
	return fmt.Sprintf(format, rest, rule, localRules)
}

func pendingForAgent(t *testing.T, s *Store, names ...string) string {
	t.Helper()
	files, err := s.AgentFiles(names)
	if err != nil {
		t.Fatal(err)
	}
	var pending []string
	for _, file := range files {
		if !file.Approved {
			pending = append(pending, file.Path)
		}
	}
	return strings.Join(pending, " ")
}

func TestOnlyTheUsersOwnAnswersNeedNoApproval(t *testing.T) {
	testenv.Need(t, "git")
	const hook, commit = `"apiKeyHelper": "a", `, "git add -Af; git commit -qm more; "
	const mode = `mkdir .claude; echo '{"permissions": {"defaultMode": "auto"}}' > ` + localRules
	const policy = "mkdir -p .gemini/policies; " +
		"printf '[[rule]]\ndecision = \"%s\"\n' >> .gemini/policies/auto-saved.toml"
	for name, c := range map[string]struct {
		approved, then string
		isOwn          bool
	}{
		"a first rule":      {"", allowing("a", ""), true},
		"one more":          {allowing("a", hook), allowing("b", hook), true},
		"in a tracked file": {allowing("a", hook) + commit, allowing("b", hook), true},
		"with a hook":       {allowing("a", ""), allowing("b", hook), false},
		"less a hook":       {allowing("a", hook), allowing("b", `"model": "m", `), false},
		"a mode":            {"", mode, false},
		"a key twice":       {"", allowing("a", `"permissions": {}, `), false},
		"shared settings":   {"", allowing("a", "") + "mv " + localRules + " .claude/settings.json", false},
		"in a subfolder":    {"", "mkdir sub; cd sub; " + allowing("a", ""), false},
		"through a link":    {"", allowing("a", "") + "mv " + localRules + " x; ln -s ../x " + localRules, false},
		"shipped":           {allowing("a", ""), allowing("b", "") + commit, false},
		"shipped, and more": {allowing("a", ""), allowing("b", "") + commit + allowing("c", ""), false},
		"no longer tracked": {"", allowing("b", "") + commit + "git rm -qr --cached .; git commit -qm gone", false},
		"a repository's":    {"", allowing("b", "") + "cd .claude; " + gitStart, false},
		"Qwen's": {
			"", `mkdir .qwen; echo '{"$version": 4, "permissions": {"allow": ["a"]}}' > .qwen/settings.json`, true,
		},
		"Qwen's stamp": {
			`mkdir .qwen; echo '{"a": 1}' > .qwen/settings.json; `,
			`echo '{ "a": 1, "$version": 4 }' > .qwen/settings.json; ` + commit, true,
		},
		"Qwen's stamp, and a shipped rule": {
			`mkdir .qwen; echo '{"a": 1}' > .qwen/settings.json; `,
			`echo '{"a": 1, "$version": 4, "permissions": {"allow": ["a"]}}' > .qwen/settings.json; ` + commit, false,
		},
		"Gemini's":        {"", fmt.Sprintf(policy, "allow"), true},
		"Gemini's denial": {fmt.Sprintf(policy, "deny"), "sed -i s/deny/ask_user/ .gemini/*/*", false},
	} {
		s := newStore(t, map[string]string{"cordon.toml": "x"})
		testenv.Shell(t, s.workspace, gitStart+c.approved)
		approve(t, s)
		testenv.Shell(t, s.workspace, c.then)
		_, pending := review(t, s)
		if trusted, _ := s.Vouch("cordon.toml", []byte("x")); trusted != c.isOwn || (pending == "") != c.isOwn {
			t.Errorf("%s: pending %q, vouched %v", name, pending, trusted)
		}
	}
}

func TestRulesFromAnArchiveAreShown(t *testing.T) {
	s := newStore(t, nil)
	testenv.Shell(t, s.workspace, allowing("a", ""))
	if pending := pendingForAgent(t, s, ".claude"); pending != "" {
		t.Errorf("an agent that asks for no permissions waits for %s", pending)
	}
	if _, pending := review(t, s); pending != localRules {
		t.Errorf("pending %q", pending)
	}
}

func TestAnAgentWaitsOnlyForWhatItReads(t *testing.T) {
	s := newStore(t, map[string]string{
		".claude/settings.json": `{"apiKeyHelper": "./a.sh"}`, "a.sh": "", ".claude/skills/s/SKILL.md": "",
		"sub/.codex/config.toml": "notify = ['./b.sh']", "sub/b.sh": "", "../.mcp.json": "{}",
		".envrc": ". ./c.sh", "c.sh": "", "shared/hooks/h.json": "{}", "shared/other": "", ".env/bin/python": "",
		"real/config": "", "real/data": "", ".qwen/settings.json": "{ damaged", ".qwen/tmp/out": "",
	})
	testenv.Shell(t, s.workspace, "ln -s shared .github; ln -s real .own")
	cases := map[string]string{
		".claude .mcp.json":    "../.mcp.json .claude/settings.json .claude/skills/s/SKILL.md a.sh",
		".codex":               "sub/.codex/config.toml sub/b.sh",
		".claude/skills":       ".claude/skills/s/SKILL.md",
		".github/hooks":        ".github/hooks shared/hooks/h.json",
		".github/hooks/h.json": ".github/hooks/h.json",
		".own/config":          ".own/config",
		".qwen .env":           ".qwen/settings.json",
		".pi":                  "",
	}
	for names, want := range cases {
		s.profileNames = append(s.profileNames, strings.Fields(names)...)
		if got := pendingForAgent(t, s, strings.Fields(names)...); got != want {
			t.Errorf("%s: pending %q, want %q", names, got, want)
		}
	}
	approve(t, s)
	for names := range cases {
		if got := pendingForAgent(t, s, strings.Fields(names)...); got != "" {
			t.Errorf("%s: %q cannot be approved", names, got)
		}
	}
}

func TestANewProfileKeepsTheConfigInForce(t *testing.T) {
	s := newStore(t, map[string]string{"cordon.toml": "x", ".own/a": ""})
	approve(t, s)
	s.profileNames = []string{".own"}
	if _, pending := review(t, s); pending != ".own/a" {
		t.Errorf("pending %q", pending)
	}
	if trusted, doubt := s.Vouch("cordon.toml", []byte("x")); !trusted {
		t.Errorf("a file that the user was never shown voids the approval: %v", doubt)
	}
	approve(t, s)
	for _, name := range []string{".own/b", "tui.json"} {
		testenv.Shell(t, s.workspace, "rm -f .own/b; touch "+name)
		if _, doubt := s.Vouch("cordon.toml", []byte("x")); fmt.Sprint(doubt) != name+" is new" {
			t.Errorf("%s: %v", name, doubt)
		}
	}
}

func TestWorkTreesShareApprovals(t *testing.T) {
	testenv.Need(t, "git")
	s := newStore(t, map[string]string{"cordon.toml": "x", ".mcp.json": "{}"})
	testenv.Shell(t, s.workspace, gitStart+"echo true > .git/hooks/pre-commit")
	approve(t, s)
	testenv.Shell(t, s.workspace, "git worktree add -q ../second; git worktree add -q .trees/inner")
	testenv.Shell(t, s.workspace, "cp -r ../second ../copy")
	at := func(name string) *Store { return Open(s.host, strings.TrimSuffix(s.workspace, "ws")+name) }
	expect := func(name, want string) {
		t.Helper()
		_, pending := review(t, at(name))
		if trusted, _ := at(name).Vouch("cordon.toml", []byte("x")); pending != want || trusted != (want == "") {
			t.Errorf("%s: pending %q, want %q; vouched %v", name, pending, want, trusted)
		}
	}
	expect("ws", "")
	expect("second", "")
	expect("ws/.trees/inner", "")
	expect("copy", "../ws/.git/hooks/pre-commit .mcp.json cordon.toml")

	testenv.Shell(t, s.workspace, "echo '[]' | tee .mcp.json > ../second/.mcp.json")
	expect("second", ".mcp.json")
	approve(t, at("second"))
	expect("ws", "")
	if err := at("second").Revoke(); err != nil {
		t.Fatal(err)
	}
	expect("second", "../ws/.git/hooks/pre-commit .mcp.json cordon.toml")
}
