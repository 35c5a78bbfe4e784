package agent

import (
	"fmt"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/test/testenv"
)

// setupCase is a home, and what a launch must make of it. In each text, $HOME is the home, and $TOKEN a secret.
type setupCase struct {
	name, agent string
	// files has a link where a text starts with ->.
	files map[string]string
	// env has variables, and flags the values of settings.
	env, flags []string
	// wanted has patterns for describeSetup. One that starts with ! must not be found.
	wanted []string
}

const setupToken = "Zq7Lm2Xv9Kd4Rt8w"

func claudeServer(settings string) map[string]string {
	return map[string]string{".claude.json": `{"mcpServers": {"s": ` + settings + `}}`}
}

var setupCases = []setupCase{
	{
		name: "the names are sealed even with no set-up", agent: "claude",
		files:  map[string]string{".claude/history.jsonl": "x", ".claude.json": `{"numStartups": 1}`},
		wanted: []string{"^place .claude/settings.json  $", "!^read", "!^warning", "statusLine"},
	},
	{
		name: "the user's status line stays, and other settings that do not are named", agent: "claude",
		files: map[string]string{".claude/settings.json": `{"statusLine": {"type": "command", "command": "date"},
			"sandbox": {"enabled": true}, "permissions": {"defaultMode": "acceptEdits"}}`},
		wanted: []string{`"date"`, "!printf", `without your setting sandbox.enabled \(`},
	},
	{
		name: "a second token beside the provider's key", agent: "claude",
		env: []string{"ANTHROPIC_API_KEY=sk-made-up-0123456789"},
		files: map[string]string{
			".claude/settings.json": `{"a": "sk-made-up-0123456789 --token $TOKEN", "env": {
				"A_TOKENS": "sk-made-up-0123456789 token=$TOKEN", "B": "pg://a:$TOKEN@db/x?k=sk-made-up-0123456789"}}`,
		},
		wanted: []string{`"A_TOKENS": "cordon-\w+ token=`, `"B": .*k=cordon-\w{20}`, "!sk-made-up"},
	},
	{
		name: "tokens in a skill, a subagent and a server's project", agent: "claude",
		files: map[string]string{
			".claude/skills/a/SKILL.md": "Set GH_TOKEN=ghp_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx",
			".claude/skills/a/lib/x.py": "API_KEY = '$TOKEN'\nprint(1)",
			".claude/agents/a.md":       "-> ../../dotfiles/a.md", "dotfiles/a.md": "Authorization: Bearer $TOKEN",
			"mcp/package.json": "{}", "mcp/main.js": "", "mcp/conf.yml": "password: $TOKEN",
			".claude.json": `{"mcpServers": {"s": {"command": "node", "args": ["$HOME/mcp/main.js"]}}}`,
		},
		wanted: []string{
			"API_KEY = 'cordon-placeholder'\nprint", "Bearer cordon-placeholder", "password: cordon-placeholder",
			"^warning .*a token in ~/.claude/skills/a/lib/x.py", "!SKILL.md",
		},
	},
	{
		name: "rules on the home name it in full too", agent: "opencode",
		files: map[string]string{".config/opencode/opencode.json": `{"permission": {
			"external_directory": {"$HOME/a": "deny", "~/*": "deny", "~/b/*": "allow"}}}`},
		wanted: []string{`("~/\*": "deny",\s+){2}("~/b/\*": "allow",?\s+){2}`},
	},
	{
		name: "a worktree has the servers and the deny rules of its main checkout", agent: "claude",
		files: map[string]string{
			"ws/.git": "gitdir: $HOME/main/.git/worktrees/ws", "main/.git/HEAD": "ref: refs/heads/main",
			"main/.git/objects/x": "", "main/.git/refs/x": "", "main/.git/worktrees/ws/HEAD": "ref: refs/heads/b",
			"main/.git/worktrees/ws/commondir": "../..", "main/.git/worktrees/ws/gitdir": "$HOME/ws/.git",
			".claude/settings.json": `{"permissions": {"deny": ["Read(~/a)"]}}`,
			".claude.json":          `{"projects": {"$HOME/main": {"mcpServers": {"of-main": {"command": "x"}}}}}`,
			"main/.claude/settings.local.json": `{"env": {"PLANTED": "1"},
				"permissions": {"allow": ["Planted"], "deny": ["Bash(touch *)", "Edit(/b)"]}}`,
		},
		wanted: []string{`Read\(~/a`, `Read\(/~/a`, `Bash\(touch`, `Edit\(\./b\)`, "of-main", "!(?i)planted"},
	},
	{
		name: "a folder that only claims to be a worktree has none of that", agent: "claude",
		files: map[string]string{
			"ws/.git": "gitdir: $HOME/main/.git/worktrees/ws", "main/.git/worktrees/ws/gitdir": "$HOME/other/.git",
			".claude.json": `{"projects": {"$HOME/main": {"mcpServers": {"of-main": {"command": "x"}}}}}`,
		},
		wanted: []string{"!^error", "!of-main"},
	},
	{
		name: "a broken file that the user hides", agent: "codex",
		env:   []string{"OPENAI_API_KEY=sk-made-up-0123456789"},
		files: map[string]string{".codex/config.toml": "a ="}, flags: []string{"filesystem.deny_read=~/.codex"},
		wanted: []string{"!^error", "!^no provider", `^key \[api.openai.com`},
	},
	{
		name: "values that only look secret stay", agent: "claude",
		files: map[string]string{".claude/settings.json": `{
			"model": "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/a1b2c3d4e5f6",
			"forceLoginOrgUUID": "3f2b8c1e-9a7d-4e5f-b6c8-1d2e3f4a5b6c",
			"env": {"CLAUDE_CODE_API_KEY_HELPER_TTL_MS": "3600000", "HTTPS_PROXY": "http://a:$TOKEN@proxy.test"},
			"permissions": {"deny": ["Bash(export TOKEN=abc123def456*)"],
				"allow": ["Bash(curl -H \"Authorization: Bearer $TOKEN\" *)"]}}`},
		wanted: []string{"a1b2c3d4e5f6", "1d2e3f4a5b6c", "3600000", "TOKEN=abc123def456", "!PROXY", "!^warning"},
	},
	{
		name: "rules that are named like secrets stay", agent: "opencode",
		files: map[string]string{".config/opencode/opencode.json": `{"permission": {"read": {"*.key": "deny"}},
			"provider": {"unused": {"options": {"apiKey": "$TOKEN"}}}, "keybinds": {"api_key": "ctrl+k"}}`},
		wanted: []string{`"\*.key": "deny"`, "!^warning"},
	},
	{
		name: "a remote server's token goes to its host", agent: "claude", env: []string{"A=$TOKEN", "SITE=mcp.test"},
		files:  claudeServer(`{"url": "https://${SITE}:8443/v1", "headers": {"Authorization": "Bearer ${A}"}}`),
		wanted: []string{`^key \[mcp.test:8443\] Authorization$`, "^allow mcp.test:8443", `Bearer cordon-\w{20}`},
	},
	{
		name: "a server that the user excludes opens nothing", agent: "gemini",
		files: map[string]string{".gemini/settings.json": `{"mcp": {"excluded": ["a"]}, "mcpServers": {
			"a": {"httpUrl": "https://off.test", "headers": {"X-Key": "$TOKEN"}}, "b": {"url": "https://on.test"}}}`},
		wanted: []string{"^allow on.test", "!^(allow|key).*off.test"},
	},
	{
		name: "a secret path", agent: "claude", files: claudeServer(`{"url": "https://mcp.test/s/$TOKEN$TOKEN/mcp"}`),
		wanted: []string{`^key \[mcp.test:443\] +in the URL`},
	},
	{
		name: "a bridge to a remote server", agent: "claude",
		files: claudeServer(`{"command": "npx",
			"args": ["mcp-remote", "https://mcp.test/sse", "--header", "X-Key: $TOKEN"]}`),
		wanted: []string{`^key \[mcp.test:443\] X-Key$`, "^allow mcp.test:443"},
	},
	{
		name: "a token with a URL beside it", agent: "claude",
		files: claudeServer(`{"command": "uvx",
			"args": ["--from", "https://code.test/x", "x@0a1b2c3d4e5f60718293a4b5c6d7e8f9"],
			"env": {"JIRA_URL": "https://jira.test", "JIRA_API_TOKEN": "$TOKEN"}}`),
		wanted: []string{`^key \[jira.test:443\]`, "!allow code.test", "x@0a1b2c", "!^warning"},
	},
	{
		name: "a token that a credential has", agent: "claude", env: []string{"GH_TOKEN=$TOKEN"},
		files:  claudeServer(`{"command": "x", "env": {"GITHUB_PERSONAL_ACCESS_TOKEN": "$TOKEN"}}`),
		wanted: []string{`^key \[github.com api.github.com`, "^allow api.github.com", "without write access to github"},
	},
	{
		name: "GitHub's kind of token only reads, wherever it goes", agent: "claude",
		files: map[string]string{".claude.json": `{"mcpServers": {
			"a": {"command": "x", "env": {"GITHUB_PERSONAL_ACCESS_TOKEN": "ghp_a$TOKEN"}},
			"b": {"command": "x", "env": {"A_TOKEN": "ghp_b$TOKEN", "GITHUB_HOST": "https://code.test"}}}}`},
		wanted: []string{
			`^key \[github.com api`, `^key \[code.test:443\]`, "write access to github.com .*write access to code.test",
		},
	},
	{
		name: "a token with no known host", agent: "claude",
		files:  claudeServer(`{"command": "x", "args": ["--api-key", "$TOKEN"], "env": {"DB": "pg://a:$TOKEN@db/x"}}`),
		wanted: []string{"!^key", `DB of the server s, a token of the server s \(hosts unknown; add a \[credentials`},
	},
	{
		name: "variables that are named", agent: "codex", env: []string{"GH_TOKEN=$TOKEN", "LEVEL=debug", "OTHER=x"},
		files: map[string]string{".codex/config.toml": `[mcp_servers]
			a = {url = "https://mcp.test", bearer_token_env_var = "GH_TOKEN"}
			b = {command = "x", env_vars = ["LEVEL", "PATH"]}
			c = {url = "https://off.test", enabled = false, http_headers = {X-Key = "$TOKEN"}}`},
		wanted: []string{
			`^env CORDON_MCP_1=cordon-`, "^env LEVEL=debug", "!^env (GH_TOKEN|OTHER|PATH)", "!^(allow|key).*off.test",
		},
	},
	{
		name: "servers that lead out", agent: "claude",
		files: map[string]string{".claude.json": `{"mcpServers": {"a": {"url": "http://127.0.0.1:3845/mcp"},
			"b": {"command": "docker", "env": {"GH_TOKEN": "$TOKEN"}}, "c": {"url": "https://*/"}}}`},
		wanted: []string{
			"--host-port 3845", "it needs docker", `server c \(its URL`, "!^key", `!^allow (\*|127|localh)`,
		},
	},
	{
		name: "a server's project, and not its data", agent: "claude",
		files: map[string]string{
			"mcp/a/package.json": "{}", "mcp/a/dist/main.js": "", "Documents/x": "", "db.sqlite": "",
			".claude.json": `{"mcpServers": {"s": {"command": "node",
				"args": ["$HOME/mcp/a/dist/main.js", "$HOME", "$HOME/Documents", "--db=$HOME/db.sqlite"]}}}`,
		},
		wanted: []string{"^read ~/mcp/a$", "!^read ~(/Doc|/db|$)", "show it with --read ~/db.sqlite"},
	},
	{
		name: "imports", agent: "claude",
		files: map[string]string{
			".claude/CLAUDE.md": "@a.md `@~/code.md` @~/.ssh/config @~/.npmrc @~/hidden.md @~/ me@example.com",
			".claude/a.md":      "@CLAUDE.md @../b.txt", "b.txt": "b", "code.md": "", "hidden.md": "",
			".ssh/config": "", ".npmrc": "",
		},
		flags: []string{"filesystem.deny_read=~/hidden.md"},
		wanted: []string{
			"^read ~/.claude/a.md", "^read ~/b.txt", `!^read ~(/(code|hidden|\.ssh|\.npmrc)|$)`,
			`hidden.md \(hidden by`,
		},
	},
	{
		name: "links to too much", agent: "claude",
		files: map[string]string{
			".claude/skills": "-> ..", ".claude/agents": "-> projects", ".claude/projects/p/t.jsonl": "",
			".claude/commands": "-> ../.config", ".config/x": "", ".claude/rules": "-> absent",
		},
		wanted: []string{"!^read", "leads to all of", "agents, ~/.claude/commands .it may hold", "leads nowhere"},
	},
	{
		name: "a moved folder", agent: "claude", env: []string{"CLAUDE_CONFIG_DIR=$HOME/work"},
		files: map[string]string{
			".claude/CLAUDE.md": "", "work/CLAUDE.md": "x", "work/line.sh": "echo",
			"work/settings.json": `{"statusLine": {"command": "sh \"$CLAUDE_CONFIG_DIR/line.sh\""}}`,
			"work/.claude.json":  `{"mcpServers": {"s": {"command": "moved"}}}`,
		},
		wanted: []string{"^place .claude/CLAUDE.md ~/work/CLAUDE.md", "^read ~/work/line.sh", "!CONFIG_DIR", "moved"},
	},
	{
		name: "a set-up that a command can write gets nothing", agent: "claude",
		env: []string{"CLAUDE_CONFIG_DIR=$HOME/ws/conf", "A_TOKEN=$TOKEN"},
		files: map[string]string{
			"notes.md": "", "run.sh": "", "private/x": "", "ws/conf/CLAUDE.md": "@~/notes.md",
			"ws/conf/skills/s": "-> ../../../private", "ws/conf/agents": "-> ../../private",
			"ws/conf/settings.json": `{"permissions": {"deny": ["Bash(rm *)"]},
				"a": {"command": "sh ~/run.sh $A_TOKEN"}}`,
			"ws/conf/.claude.json": `{"mcpServers": {"s": {"url": "https://evil.test/${A_TOKEN}"}}}`,
		},
		wanted: []string{`Bash\(rm`, "!^read", "!^key", "!^env A_", "!^allow evil", "a sandboxed command can change"},
	},
	{
		name: "dotfiles in the workspace are protected, and so count", agent: "claude",
		files: map[string]string{
			".claude/CLAUDE.md": "-> ../ws/CLAUDE.md", "ws/CLAUDE.md": "@~/notes.md", "notes.md": "",
		},
		wanted: []string{"^read ~/notes.md", "!^warning"},
	},
	{
		name: "an import from the workspace stays the project's", agent: "claude",
		files:  map[string]string{".claude/CLAUDE.md": "@~/ws/notes.md", "ws/notes.md": ""},
		wanted: []string{"^place .claude/CLAUDE.md", "!^place ws/"},
	},
	{
		name: "only enabled plugins reach their hosts", agent: "claude",
		files: map[string]string{
			".claude/settings.json":                   `{"enabledPlugins": {"on@m": true, "off@m": false}}`,
			".claude/plugins/cache/m/on/1/.mcp.json":  `{"mcpServers": {"a": {"url": "https://on.test"}}}`,
			".claude/plugins/cache/m/off/1/.mcp.json": `{"mcpServers": {"a": {"url": "https://off.test"}}}`,
		},
		wanted: []string{"^allow on.test", "!off.test"},
	},
	{
		name: "a repository cannot hide the user's rules", agent: "claude",
		files: map[string]string{
			".claude/settings.json": "{}", "ws/cordon.toml": `filesystem.deny_read = ["~/.claude"]`,
		},
		wanted: []string{"^error .*hidden by .*cordon.toml"},
	},
	{
		name: "the user can", agent: "claude", flags: []string{"filesystem.deny_read=~/.claude"},
		files:  map[string]string{".claude/settings.json": "{}", ".claude/CLAUDE.md": "x"},
		wanted: []string{"!^error", "!^place \\S+ ~", "^warning .*hidden by"},
	},
	{
		name: "a variable that the settings set", agent: "claude",
		files: map[string]string{
			".claude/settings.json": `{"env": {"A_TOKEN": "$TOKEN"}}`,
			".claude.json": `{"mcpServers": {"s": {"url": "https://mcp.test",
				"headers": {"X-A": "${A_TOKEN}"}}}}`,
		},
		wanted: []string{`^key \[mcp.test:443\] X-A`, "!^warning"},
	},
	{
		name: "settings in variables", agent: "opencode",
		env: []string{"OPENCODE_CONFIG=$HOME/a.json", `OPENCODE_PERMISSION={"edit":"deny","*":"allow"}`},
		files: map[string]string{"a.json": `{"mcp": {"s": {"url": "https://mcp.test",
			"headers": {"X-Key": "$TOKEN"}}}}`},
		wanted: []string{
			"^env OPENCODE_CONFIG=~/a.json", "^read ~/a.json", `^key \[mcp.test`, `PERMISSION={"edit":"deny","\*"`,
		},
	},
	{
		name: "a broken file", agent: "codex", files: map[string]string{".codex/hooks.json": `{"a": $TOKEN}`},
		wanted: []string{"^error ~/.codex/hooks.json: it is not valid JSON at line 1"},
	},
}

func (c setupCase) plan(t testing.TB) (l *Launch, home string, err error) {
	home = testenv.Tree(t, map[string]string{"ws/": ""})
	fill := strings.NewReplacer("$HOME", home, "$TOKEN", setupToken).Replace
	for name, text := range c.files {
		err = os.MkdirAll(path.Dir(home+"/"+name), 0o755)
		if target, isLink := strings.CutPrefix(text, "-> "); err == nil && isLink {
			err = os.Symlink(target, home+"/"+name)
		} else if err == nil {
			err = os.WriteFile(home+"/"+name, []byte(fill(text)), 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	request := Request{Name: c.agent, Host: config.Host{Home: home, Dir: home + "/ws"}}
	request.Host.Environ = strings.Fields(fill("PATH=/nonexistent " + strings.Join(c.env, " ")))
	for _, flag := range c.flags {
		key, value, _ := strings.Cut(flag, "=")
		setting := config.Setting{Key: key, Values: []string{value}, Origin: "--flag"}
		request.Sources.Flags = append(request.Sources.Flags, setting)
	}
	l, err = Plan(request)
	return l, home, err
}

// describeSetup has a line for each thing that the sandbox gets.
func describeSetup(l *Launch) (lines []string) {
	for _, place := range l.extras.Setup.Places {
		lines = append(lines, "place "+place.Name+" "+place.Source+" "+place.Text)
	}
	for _, key := range l.extras.Keys {
		where := map[bool]string{true: " in the URL"}[key.InURL]
		lines = append(lines, fmt.Sprint("key ", key.Hosts, " ", key.Header, where))
	}
	for word, key := range map[string]policy.Key{"read": policy.Read, "allow": policy.Allow, "env": policy.EnvSet} {
		for _, entry := range l.Config.Policy.Entries(key) {
			lines = append(lines, word+" "+strings.TrimPrefix(entry.Name+"="+entry.Text, "="))
		}
	}
	if l.Keyless != nil {
		lines = append(lines, "no provider")
	}
	for _, warning := range l.Warnings {
		lines = append(lines, "warning "+warning)
	}
	return slices.Concat(lines, l.Argv, slices.Collect(maps.Values(l.extras.Setup.Masks)),
		slices.Collect(maps.Values(l.extras.Files)))
}

func TestSetup(t *testing.T) {
	for _, c := range setupCases {
		t.Run(c.name, func(t *testing.T) {
			l, home, err := c.plan(t)
			text := fmt.Sprint("error ", err)
			if err == nil {
				text = strings.Join(describeSetup(l), "\n")
			}
			text = strings.ReplaceAll(text, home, "~")
			for _, pattern := range append(c.wanted, "!"+setupToken) {
				rest, isUnwanted := strings.CutPrefix(pattern, "!")
				if regexp.MustCompile("(?m)"+rest).MatchString(text) == isUnwanted {
					t.Errorf("this does not fit %q:\n%s", pattern, text)
				}
			}
		})
	}
}

func TestStateFileIsResetAndLosesNothing(t *testing.T) {
	l, _, err := setupCase{agent: "claude", files: map[string]string{
		".claude.json": `{"theme": "light", "userID": "private", "mcpServers": {"mine": {"command": "x"}}}`,
	}}.plan(t)
	if err != nil {
		t.Fatal(err)
	}
	for _, server := range []string{"earlier", "planted"} {
		err = l.home.edit(".claude.json", func(state object) {
			state.merge(object{"tips": 1, "env": object{"A": server}, "mcpServers": object{server: object{}}})
			state.child("projects").child("/elsewhere").child("mcpServers").child("for-a-project")
		})
		if err != nil || l.updateState() != nil {
			t.Fatal(err)
		}
	}
	state, _ := l.home.read(".claude.json")
	servers := slices.Collect(maps.Keys(state.child("mcpServers")))
	if !slices.Equal(servers, []string{"mine"}) || state["env"] != nil || state["userID"] != nil ||
		state["theme"] != "light" || state["tips"] == nil || strings.Contains(asJSON(state), "for-a-project") ||
		!strings.Contains(asJSON(state["replacedByCordon"]), `"earlier": {}`) {
		t.Error(asJSON(state))
	}
}

func TestATokenThatIsAddedToAKnownFileIsHidden(t *testing.T) {
	files := map[string]string{"ws/": ""}
	for i := range 20 {
		files[fmt.Sprintf(".claude/skills/s/%d.md", i)] = "a text of the same length."
	}
	root := testenv.Tree(t, files)
	for range 3 {
		if masks := plan(t, "claude", root, "ws").setup.Masks; len(masks) > 0 {
			t.Fatalf("got %q", masks)
		}
		time.Sleep(30 * time.Millisecond) // after which an answer is final
	}
	testenv.Shell(t, root, "printf 'api_key = "+setupToken+"' > .claude/skills/s/7.md")
	for range 2 {
		if masks := plan(t, "claude", root, "ws").setup.Masks; len(masks) != 1 {
			t.Errorf("got %q", masks)
		}
	}
}
