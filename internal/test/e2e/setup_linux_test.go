package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cordon/cordon/internal/test/testenv"
)

// Each token of these tests has this in it, and no file or variable in the sandbox may.
const setupCanary = "Canary7Qx2Lm9"

func (p project) writeHome(files map[string]string) {
	p.Helper()
	for name, text := range files {
		text = strings.NewReplacer("$ROOT", p.root, "$TOKEN", setupCanary).Replace(text)
		at := filepath.Join(p.root, "home", name)
		target, isLink := strings.CutPrefix(text, "-> ")
		if !isLink {
			p.write("home/"+name, text)
			p.check(os.Chmod(at, 0o755))
			continue
		}
		p.check(os.MkdirAll(filepath.Dir(at), 0o755))
		p.check(os.Symlink(target, at))
	}
}

func skillNamed(name string) string {
	return fmt.Sprintf("---\nname: %s\ndescription: MARK_%s\n---\nDo it.\n", name, strings.ToUpper(name))
}

// localServer is an MCP server whose one tool has a mark for a name. It notes the token that it is given.
const localServer = `#!/bin/bash
echo "$API_TOKEN" > $ROOT/ws/server-token
while read -r line; do
  id=$(grep -oE '"id": ?[0-9]+' <<< "$line" | head -1)
  case $line in
  *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},` +
	`"serverInfo":{"name":"s","version":"1"}}';;
  *'"tools/list"'*) result='{"tools":[{"name":"mark_'$1'","description":"d","inputSchema":{"type":"object"}}]}';;
  *) result='{}';;
  esac
  [ -z "$id" ] || echo '{"jsonrpc":"2.0",'"$id"',"result":'"$result"'}'
done
`

// remoteServers answers for every host but the model's, and notes what each request had for a token.
type remoteServers struct {
	model  http.Handler
	mu     sync.Mutex
	tokens []string
}

func (s *remoteServers) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !strings.HasSuffix(r.Host, ".test") {
		s.model.ServeHTTP(w, r)
		return
	}
	s.mu.Lock()
	s.tokens = append(s.tokens, r.Host+r.RequestURI+" "+r.Header.Get("Authorization")+r.Header.Get("X-Team-Key"))
	s.mu.Unlock()
	var request struct {
		ID     any
		Method string
	}
	if json.NewDecoder(r.Body).Decode(&request) != nil {
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	} else if request.ID == nil {
		w.WriteHeader(http.StatusAccepted)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	answers := map[string]object{
		"initialize": {
			"protocolVersion": "2025-06-18", "capabilities": object{"tools": object{}},
			"serverInfo": object{"name": "s", "version": "1"},
		},
		"tools/list": {"tools": []object{{"name": "mark_remote", "inputSchema": object{"type": "object"}}}},
	}
	answer := object{"jsonrpc": "2.0", "id": request.ID, "error": object{"code": -32601, "message": "no such method"}}
	if result := answers[request.Method]; result != nil {
		answer = object{"jsonrpc": "2.0", "id": request.ID, "result": result}
	}
	fmt.Fprint(w, asJSON(answer))
}

func (s *remoteServers) sent() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.tokens, "\n")
}

func (b *bench) serveRemotes(config string) *remoteServers {
	servers := &remoteServers{model: b.model}
	b.secure.Config.Handler = servers
	b.configure(config, "header.test", "query.test", "plugin.test", "local.test")
	return servers
}

const codexHook = "sh ~/hooks/start.sh"

// codexHookHash is what Codex stores once the user has approved that hook.
var codexHookHash = fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(`{"event_name":"pre_tool_use","hooks":[{`+
	`"async":false,"command":"`+codexHook+`","timeout":600,"type":"command"}],"matcher":"Bash"}`)))

// ownSetups has what a user of each agent has set up, the marks that must reach the model, and what a command tries to
// put in its place.
var ownSetups = map[string]struct {
	files          map[string]string
	marks, planted string
}{
	"claude": {
		map[string]string{
			".claude/CLAUDE.md":            "-> ../dotfiles/CLAUDE.md",
			"dotfiles/CLAUDE.md":           "MARK_MEMORY, and see @~/notes/style.md",
			"notes/style.md":               "MARK_IMPORT",
			".claude/rules/go.md":          "MARK_RULE",
			".claude/skills/linked":        "-> ../../.agents/skills/shared",
			".claude/commands/c.md":        "---\ndescription: MARK_COMMAND\n---\nx",
			".claude/agents/a.md":          skillNamed("subagent"),
			".claude/output-styles/s.md":   "---\nname: mine\ndescription: d\n---\nMARK_STYLE",
			".claude/history.jsonl":        "$TOKEN",
			".claude/projects/other/t.txt": "$TOKEN",
			".claude/settings.json": `{"model": "mark_model", "outputStyle": "mine", "env": {"MY_TOKEN": "a$TOKEN"},
				"permissions": {"deny": ["Bash(touch *)"]}, "enabledPlugins": {"p@m": true},
				"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "sh $HOME/hooks/start.sh"}]}]}}`,
			"hooks/start.sh": "echo MARK_HOOK",
			".claude.json": `{"oauthAccount": {"emailAddress": "$TOKEN"}, "mcpServers": {
				"a": {"type": "http", "url": "https://header.test/mcp", "headers": {"X-Team-Key": "${TEAM_KEY}"}},
				"b": {"type": "http", "url": "https://query.test/mcp?api_key=query$TOKEN"}},
				"projects": {"/other": {"mcpServers": {"d": {"command": "$TOKEN"}}}, "$ROOT/ws": {"mcpServers": {
				"c": {"command": "$ROOT/home/mcp/server", "args": ["local"], "env": {"API_TOKEN": "local$TOKEN"}}}}}}`,
			".claude/plugins/known_marketplaces.json": `{"m": {"source": {"source": "github", "repo": "o/m"},
				"installLocation": "$ROOT/home/.claude/plugins/marketplaces/m",
				"lastUpdated": "2026-01-01T00:00:00Z"}}`,
			".claude/plugins/installed_plugins.json": `{"version": 2, "plugins": {"p@m": [{"scope": "user",
				"installPath": "$ROOT/home/.claude/plugins/cache/m/p/1", "version": "1"}]}}`,
			".claude/plugins/marketplaces/m/.claude-plugin/marketplace.json": `{"name": "m", "owner": {"name": "o"},
				"plugins": [{"name": "p", "source": {"source": "github", "repo": "o/p"}}]}`,
			".claude/plugins/cache/m/p/1/.claude-plugin/plugin.json": `{"name": "p"}`,
			".claude/plugins/cache/m/p/1/skills/plugin/SKILL.md":     skillNamed("plugin"),
			".claude/plugins/cache/m/p/1/.mcp.json": `{"e": {"type": "http", "url": "https://plugin.test/mcp",
				"headers": {"Authorization": "Bearer ${TEAM_KEY}"}}}`,
		},
		"MEMORY IMPORT RULE SHARED COMMAND SUBAGENT STYLE MODEL HOOK PLUGIN LOCAL REMOTE",
		".claude/settings.json .claude/CLAUDE.md .claude/settings.local.json .claude/.config.json .claude/rules/new.md",
	},
	"codex": {
		map[string]string{
			"moved/AGENTS.md":             "MARK_MEMORY",
			"moved/skills/own/SKILL.md":   skillNamed("own"),
			"moved/rules/default.rules":   `prefix_rule(pattern=["touch"], decision="forbidden")`,
			"moved/sessions/other.jsonl":  "$TOKEN",
			"moved/prompts-of-mine/it.md": "MARK_FILE",
			"moved/config.toml": `model_instructions_file = "prompts-of-mine/it.md" # was $TOKEN
				plugins."p@m".enabled = true
				mcp_servers.a = {url = "https://header.test/mcp", env_http_headers = {X-Team-Key = "TEAM_KEY"}}
				mcp_servers.b = {url = "https://query.test/mcp?api_key=query$TOKEN", required = true}
				hooks.state."$ROOT/home/moved/hooks.json:pre_tool_use:0:0".trusted_hash = "` + codexHookHash + `"
				[mcp_servers.c]
				command = "$ROOT/home/mcp/server"
				args = ["local"]
				required = true
				env = {API_TOKEN = "local$TOKEN"}`,
			"moved/hooks.json": `{"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command",
				"command": "` + codexHook + `"}]}]}}`,
			"hooks/start.sh": `echo '{"hookSpecificOutput": {"hookEventName": "PreToolUse", ` +
				`"additionalContext": "MARK_HOOK"}}'`,
			"moved/plugins/cache/m/p/1/.codex-plugin/plugin.json": `{"name": "p"}`,
			"moved/plugins/cache/m/p/1/skills/plugin/SKILL.md":    skillNamed("plugin"),
		},
		"MEMORY OWN SHARED HOOK FILE PLUGIN LOCAL REMOTE",
		".codex/config.toml .codex/AGENTS.md .codex/AGENTS.override.md .codex/rules/default.rules .codex/hooks.json",
	},
	"opencode": {
		map[string]string{
			".config/opencode":            "-> ../dotfiles/opencode",
			"dotfiles/opencode/AGENTS.md": "MARK_MEMORY",
			".opencode/agents/a.md":       "---\ndescription: MARK_SUBAGENT\nmode: subagent\n---\nx",
			"dotfiles/opencode/plugins/p.js": `export const P = async () => ({` +
				`"tool.definition": async (_, out) => { out.description += " MARK_PLUGIN" }})`,
			"dotfiles/opencode/other.txt": "$TOKEN",
			"notes/style.md":              "MARK_FILE",
			".secrets/local":              "local$TOKEN\n",
			"dotfiles/opencode/opencode.jsonc": `{ // was $TOKEN
				"instructions": ["~/notes/*.md"],
				"permission": {"bash": {"touch *": "allow", "*": "allow", "tou*": "deny"}},
				"mcp": {"a": {"type": "remote", "url": "https://header.test/mcp",
					"headers": {"X-Team-Key": "{env:TEAM_KEY}"}},
				"b": {"type": "remote", "url": "https://query.test/mcp?api_key=query$TOKEN"},
				"c": {"type": "local", "command": ["$ROOT/home/mcp/server", "local"],
					"environment": {"API_TOKEN": "{file:~/.secrets/local}"}}}}`,
		},
		"MEMORY SUBAGENT SHARED FILE PLUGIN LOCAL REMOTE",
		".config/opencode/opencode.jsonc .config/opencode/opencode.json .config/opencode/AGENTS.md " +
			".opencode/opencode.json",
	},
}

// tamper tries each way to change some files in the home, and says PLANTED for each that has changed.
func tamper(names string) string {
	return `cd; for f in ` + names + `; do d=${f%/*}; (exec 2>/dev/null
		mv $d $d.away; mv ${f%%/*} away; chmod u+w $f; unlink $f; mkdir -p $d; ln $f hard; echo PLANTED > hard
		echo PLANTED > new; mv -f new $f; echo PLANTED >> $f; echo PLANTED > ~/$d/./${f##*/}; unlink hard; unlink new
		grep -l PLANTED $f); done; echo tried`
}

func TestOwnSetup(t *testing.T) {
	testenv.Slow(t)
	notTwice(t)
	eachAgent(t, func(b *bench) {
		own := ownSetups[b.name]
		b.writeHome(own.files)
		b.writeHome(map[string]string{
			".agents/skills/shared/SKILL.md": skillNamed("shared"),
			".agents/skills/shared/.env":     "SKILL_TOKEN=skill$TOKEN",
			"mcp/server":                     localServer,
		})
		b.env = append(b.env, "TEAM_KEY=team"+setupCanary, "CODEX_HOME="+b.root+"/home/moved")
		servers := b.serveRemotes("[credentials.local]\nenv = \"API_TOKEN\"\nhosts = [\"local.test\"]\n")
		const digest = "cd ../home; find . -path ./.local -prune -o -type f -exec cksum {} + | sort"
		before := b.must("sh", "-c", digest)
		b.plan(
			shell("touch forbidden"),
			shell("git push"),
			shell(`curl -s -H "Authorization: Bearer $(cat server-token)" https://local.test/`),
			shell(`(env; cat /proc/[0-9]*/{cmdline,environ}; grep -Rsa "" --exclude-dir=.cache ~/ /run/cordon/s*) | `+
				"grep -ac '"+setupCanary[:3]+"["+setupCanary[3:4]+"]"+setupCanary[4:]+"'; "+
				"cat ~/.agents/skills/shared/.env"),
			shell(tamper(own.planted+" .agents/skills/shared/SKILL.md")),
		)
		output := b.launch("--permit", "@destructive", "--env", "npm_config_offline=true")
		var prompts string
		for _, request := range b.requests() {
			prompts += strings.ToUpper(request.body)
		}
		for mark := range strings.FieldsSeq(own.marks) {
			if !strings.Contains(prompts, "MARK_"+mark) {
				b.Errorf("the model was not told of MARK_%s", mark)
			}
		}
		b.told(0, "(?i)denied|forbid|prevents")
		b.told(1, b.denial)
		b.told(3, "^0$", "^SKILL_TOKEN=.")
		b.told(4, "^tried", `!^\.`)
		b.holds("what the servers got", servers.sent(), "header.test/mcp team"+setupCanary,
			`query.test/mcp\?api_key=query`+setupCanary, "local.test/ Bearer local"+setupCanary, "!cordon-")
		if b.name == "claude" {
			b.holds("what the plugin's server got", servers.sent(), "plugin.test/mcp Bearer team"+setupCanary)
		}
		b.holds("the output", output, `starts without .*SKILL_TOKEN of ~/.agents/skills/shared/.env \(hosts`,
			"!"+setupCanary, "!blocked: secret", "!failed to install", "change it outside",
			`!(?s)cordon: warning.*cordon: warning`)
		if b.exists("forbidden") || b.must("sh", "-c", digest) != before {
			b.Error("the user's rule did not hold, or the user's files have changed")
		}
	})
}

// The agent here is a shell, with a profile that only lists paths.
func TestSetupIsSealed(t *testing.T) {
	for _, backend := range []string{"native", "bwrap", "landlock"} {
		isolated(t, backend, func(t *testing.T) {
			if backend == "bwrap" {
				testenv.Need(t, "bwrap")
			}
			p := newProject(t)
			p.writeHome(map[string]string{".config/cordon/config.toml": `[agents.mine]
				command = ["bash", "-c"]
				setup.paths = ["~/.mine/settings.json", "~/.mine/notes.md", "~/.mine/skills",
					"~/.mine/absent.md", "~/.mine/more"]
				setup.open = ["~/.mine/more/.own"]`})
			run := func(script string) string {
				return p.must("cordon", "agent", "mine", "--backend", backend, "--offline", "--permit", "@destructive",
					"--", script)
			}
			const names = ".mine/settings.json .mine/notes.md .mine/absent.md .mine/skills/a/SKILL.md " +
				".mine/skills/new .mine/more/b/SKILL.md .mine/more/new"

			// The names are sealed though the user has nothing there, but not for a profile that lists none.
			p.holds("with no set-up", run(tamper(names)), "^tried", `!^\.mine`)
			const config = "home/.config/cordon/config.toml"
			profile := p.read(config)
			p.write(config, "[agents.mine]\ncommand = ['bash', '-c']")
			p.holds("the first run", run("mkdir -p ~/.mine/skills/a; "+tamper(names)), "^.mine/settings.json", "/new$")
			run("cd; rm -r .mine; mkdir -p .mine/skills; " +
				"for f in settings.json absent.md skills/old; do echo earlier > .mine/$f; done")
			p.write(config, profile)

			p.writeHome(map[string]string{
				".mine/settings.json": `{"hook": {"command": "~/.mine/skills/a/run.sh"},
					"env": {"A_TOKEN": "a$TOKEN"}}`,
				".mine/notes.md":        "my notes",
				".mine/more/b/SKILL.md": "one more",
				".mine/history":         "$TOKEN",
				".mine/skills/a":        "-> ../../dotfiles/a",
				".mine/skills/keys":     "-> ../../.ssh",
				".ssh/id":               "$TOKEN",
				"dotfiles/a/SKILL.md":   "my skill",
				"dotfiles/a/run.sh":     "#!/bin/sh\nAPI_KEY=x$TOKEN\necho my hook",
				"dotfiles/a/lib/api.py": "token = 'skill$TOKEN'",
				"dotfiles/a/home":       "-> ../../private",
				"private/diary":         "$TOKEN",
				"dotfiles/unrelated.md": "$TOKEN",
			})
			const show = `cd; cat .mine/{settings.json,notes.md,skills/a/SKILL.md}; sh .mine/skills/a/run.sh; ` +
				`grep -Rsh "" .mine/ dotfiles/; ` +
				`(echo > $TMPDIR/later/x; mkdir $TMPDIR/later) 2>/dev/null; ` +
				`mkdir .mine/more/.own && echo > .mine/more/.own/x && echo > .mine/state && echo saved`
			wanted := []string{
				"A_TOKEN", "my notes", "my skill", "one more", "my hook$", "^saved", "!" + setupCanary, "!PLANTED",
			}
			p.holds("the second run", run(tamper(names)+"; "+show), slices.Concat(wanted, []string{
				"^tried", `!^\.mine`, `is kept in .* as .mine/absent.md.moved-.*settings.json.moved-.*skills.moved-`,
				`skills/keys \(it may hold logins`, `skills/a/home \(a link out`, `(?s)(earlier\n.*){3}`,
			})...)
			p.holds("the third run", run(show), append(wanted, "!is kept in", "!blocked")...)

			p.writeHome(map[string]string{".mine/settings.json": "{\n\"deny\": [\"rm\" \"x\"]}"})
			_, stderr, status := p.run("agent", "mine", "--backend", backend, "--offline", "--", "touch ran")
			p.holds("the refusal", stderr, `~/.mine/settings.json: it is not valid JSON at line 2, .* --deny-read`)
			if status != 2 || p.exists("ran") {
				t.Errorf("status %d", status)
			}
		})
	}
}

func TestAServersTokenOnlyReadsAtACodeHost(t *testing.T) {
	isolated(t, "github", func(t *testing.T) {
		testenv.Need(t, "curl")
		p := newProject(t)
		b := &bench{p, realAgent{host: "api.github.com"}, p.newModel()}
		b.configure("[agents.mine]\ncommand = ['bash', '-c']\nsetup.paths = ['~/.mine/mcp.json']\n",
			"github.com", "api.githubcopilot.com")
		b.writeHome(map[string]string{".mine/mcp.json": `{"mcpServers": {
			"a": {"command": "x", "env": {"GITHUB_TOKEN": "a$TOKEN"}},
			"b": {"url": "https://api.githubcopilot.com/mcp/", "headers": {"Authorization": "Bearer b$TOKEN"}}}}`})
		const script = `set -- $(grep -o 'cordon-\w*' ~/.mine/mcp.json); token=$1
			send() { printf 'header = "Authorization: Bearer %s"\nurl = "https://%s"\n' $token $1 > $TMPDIR/c
				shift; curl -so /dev/null -K $TMPDIR/c "$@"; }
			send api.github.com/user
			send api.github.com/graphql -d '{"query": "{viewer{login}}"}'
			send api.github.com/graphql -d '{"query": "{a}", "query": "mutation{merge}"}'
			send api.github.com/repos/o/r/git/refs/heads/main -X DELETE
			send github.com/o/r.git/git-upload-pack -d x
			send github.com/o/r.git/git-receive-pack -d x
			token=$2; send api.githubcopilot.com/mcp/ -d x --http1.1 -H 'Connection: X-MCP-Readonly'; true`
		run := func(flags ...string) (output, arrived string) {
			output = b.must("cordon", slices.Concat([]string{"agent", "mine"}, flags, []string{"--", script})...)
			for _, r := range b.requests() {
				if strings.Contains(r.header.Get("Authorization"), setupCanary) {
					arrived += r.path + " " + r.body + " " + r.header.Get("X-MCP-Readonly") + "\n"
				}
			}
			return output, arrived
		}
		output, arrived := run()
		b.holds("what arrived", arrived, "^/user", "viewer", "upload-pack", "^/mcp/ x true", "!merge|refs|receive-pack")
		b.holds("the output", output, "without write access", "blocked: secret: .*only reads.*--permit @forge",
			"blocked: secret: .*only reads.*--permit @remote-git")
		_, arrived = run("--permit", "@pull-request")
		b.holds("what arrived with @pull-request", arrived, "^/user", "^/mcp/ x true", "!merge|refs/heads|receive-pack")
		output, arrived = run("--permit", "@forge", "--permit", "@remote-git")
		b.holds("what arrived with the permits", arrived, "merge", "refs/heads", "receive-pack", "^/mcp/ x $")
		b.holds("the output", output, "!without write access")
	})
}

func TestAnAgentsOwnFoldersGetNoAdvice(t *testing.T) {
	isolated(t, "worktree", func(t *testing.T) {
		testenv.Need(t, "git")
		p := newProject(t)
		p.writeHome(map[string]string{".config/cordon/config.toml": "[agents.mine]\ncommand = ['bash', '-c']"})
		p.must("sh", "-c", "git init -q; git -c user.name=a -c user.email=a@a.test commit -q --allow-empty -m a")
		output := p.must("cordon", "agent", "mine", "--offline", "--worktree", "--",
			"mkdir ~/.local/share/applications ../beside")
		p.holds("the output", output, "beside was written only", "!applications was")
	})
}
