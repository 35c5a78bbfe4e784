package harmless

import (
	"errors"
	"strings"
	"testing"
	"time"
)

const (
	vscode  = "app/.vscode/settings.json"
	claude  = ".claude/settings.json"
	denying = `{"permissions":{"deny":["Read(./.env)"]}}`
	hooks   = "repos:\n- repo: local\n  hooks:\n  - {id: a, entry: 'make lint'}\n"

	laravelEnv = `APP_NAME=Laravel
APP_ENV=local
APP_KEY=
APP_DEBUG=true
APP_URL=http://localhost
BCRYPT_ROUNDS=12
LOG_CHANNEL=stack
# DB_HOST=127.0.0.1
SESSION_PATH=/
QUEUE_CONNECTION=database
CACHE_STORE=database
MEMCACHED_HOST=127.0.0.1
MAIL_FROM_ADDRESS="hello@example.com"
MAIL_FROM_NAME="${APP_NAME}"
AWS_ACCESS_KEY_ID=
AWS_DEFAULT_REGION=us-east-1
VITE_APP_NAME="${APP_NAME}"
`
	nodeEnv = `# Copy this file to ".env"; don't commit it.
export PORT=3000 # the server's
NODE_ENV=development
DATABASE_URL="postgresql://me:pw@db:5432/app?schema=public&sslmode=disable"
OPENAI_API_KEY=<your-key>
GITHUB_CLIENT_SECRET=''
NEXT_PUBLIC_API_URL=https://api.shop.test
API_URL=http://localhost:3000/v1
`
)

// change is a write to a file that is absent if old is empty. want is part of the error, or empty if the write lands.
type change struct{ rel, old, text, want string }

func changes() []change {
	return []change{
		{vscode, "", "", ""},
		{vscode, "", "{}", ""},
		{".VSCode/Settings.JSON", `{"editor.tabSize":2}`, `{"editor.tabSize":8,"files.exclude":{"**/a":true}}`, ""},
		{vscode, `{"a.path":"x"}`, "\ufeff// why\r\n{\r\n\"a.path\": \"\\u0078\",\r\n} // end", ""},
		{vscode, "", `{"[go][c]":{"editor.formatOnSave":true,"editor.rulers":[80]}}`, ""},
		{vscode, "", `{"terminal.integrated.env.linux":{"A":"b"}}`, `it sets "terminal.integrated.env.linux"`},
		{vscode, "", `{"[go]":{"go.alternateTools":{}}}`, `it sets "[go].go.alternateTools"`},
		{vscode, "", `{"editor":{}}`, `it sets "editor"`},
		{vscode, "", `{"editor.guides.__proto__.shell":"sh"}`, "it sets"},
		{vscode, `{"a":1}`, "", `it removes "a"`},
		{vscode, `{"a":1}`, `{"a":"1"}`, `it changes "a"`},
		{vscode, `{"a":9007199254740993}`, `{"a":9007199254740992}`, `it changes "a"`},
		{vscode, `{"a":1,"a.b":2}`, `{"a.b":2,"a":1}`, "order"},
		{vscode, `{"a":1}`, `{"a":2,"\u0061":1}`, `it repeats "a"`},
		{vscode, `{"a":"\ud800"}`, `{"a":"\ud801"}`, "Unicode"},
		{vscode, "", "{//\r\"a\":1\n}", "line end"},
		{vscode, "", "{//\u2028\"a\":1\n}", "line end"},
		{vscode, "", "{/*\xff*/}", "UTF-8"},
		{vscode, "{", "{}", "present content"},
		{vscode, "", `{"\u001b[2J":1}`, `it sets "\x1b[2J"`},
		{".vscode/extensions.json", "", `{"recommendations":["Vue.volar"]}`, ""},
		{".vscode/a.code-snippets", "", `{"Log":{"prefix":"l","body":["log($1)"]}}`, ""},
		{".vscode/tasks.json", "", `{"tasks":[]}`, `it sets "tasks"`},
		{"a.code-workspace", "", `{"folders":[{"path":"."}],"settings":{"editor.tabSize":2}}`, ""},
		{"a.code-workspace", "", `{"folders":[{"path":"other"}]}`, "folders"},
		{".zed/settings.json", "", `{"languages":{"Go":{"tab_size":4,"format_on_save":"on"}}}`, ""},
		{".zed/settings.json", "", `{"format_on_save":{"external":{"command":"sh"}}}`, "format_on_save"},
		{".devcontainer/devcontainer.json", `{"image":"a"}`, `{"name":"App","image":"a"}`, ""},
		{".devcontainer/devcontainer.json", "", `{"initializeCommand":"sh"}`, "initializeCommand"},

		{".idea/.name", "", "app", ""},
		{".idea/codeStyles/Project.xml", "", `<component name="ProjectCodeStyleConfiguration"><a/></component>`, ""},
		{".idea/codeStyles/Project.xml", "", `<component><option name="SHFMT_PATH"/></component>`, "SHFMT_PATH"},
		{".idea/vcs.xml", "", `<project><component name="RunManager"/></project>`, "RunManager"},
		{".idea/vcs.xml", "", `<!DOCTYPE a><project/>`, "XML"},
		{".idea/workspace.xml", "", `<project/>`, ErrUnknown.Error()},

		{claude, "", denying, ""},
		{claude, denying, `{"model":"opus","permissions":{"deny":["Bash(rm:*)","Read(./.env)","WebFetch"]}}`, ""},
		{claude, denying, `{"permissions":{"deny":[]}}`, `it removes "permissions.deny"`},
		{claude, denying, `{"permissions":{"deny":["Read(./.env)","Read(!.env)"]}}`, "permissions.deny"},
		{claude, denying, `{"permissions":{"deny":["Read(./.env)","bash("]}}`, "permissions.deny"},
		{claude, denying, `{"permissions":{"deny":["Read(./.env)",1]}}`, "permissions.deny"},
		{claude, denying, `{"model":5,"permissions":{"deny":["Read(./.env)"]}}`, "model"},
		{claude, denying, denying + "// why", "strict JSON"},
		{claude, denying, "\ufeff" + denying, "strict JSON"},
		{claude, denying, `{"permissions":{"deny":["Read(./.env)",]}}`, "strict JSON"},
		{claude, `{"hooks":{},}`, `{"hooks":{}}`, "strict JSON"},
		{claude, "", `{"permissions":{"allow":["Bash"]}}`, "permissions.allow"},
		{".cursor/hooks.json", `{"hooks":{"a":[1]}}`, "{\r\n\"hooks\": {\"a\": [1]}}\r\n", ""},
		{"opencode.json", `{"permission":{"*":"ask","a":"deny"}}`, `{"permission":{"a":"deny","*":"ask"}}`, "changes"},
		{"opencode.json", "", `{/* {file:a} */}`, "put into it"},
		{".aider.conf.yml", "", "dark-mode: true\n", ""},
		{".aider.conf.yml", "", "lint-cmd: sh\n", "lint-cmd"},

		{".cursor/rules/a/b.mdc", "", "---\nglobs: *.ts\nalwaysApply: false\n---\nUse tabs.\n", ""},
		{".windsurf/rules/a.md", "", "--- \ntrigger: manual \n--- \nUse tabs. \n", ""},
		{".windsurf/rules/a.md", "", "---\ntrigger: !!js/function a\n---\n", "front matter"},
		{"app/.claude/CLAUDE.md", "", "Use tabs.\n", ""},
		{".claude/rules/a.md", "", "---\nhooks:\n  a: b\n---\n", `it sets "hooks"`},
		{".claude/rules/a.md", "", "---\n  hooks: b\n---\n", "front matter"},
		{".kiro/steering/a.md", "", "---js\n---\n", "front matter"},
		{".claude/commands/a.md", "", "Hello", ErrUnknown.Error()},
		{".claude/commands/.cursor/rules/a.md", "", "Hello", ErrUnknown.Error()},
		{".cursor/rules/.claude/commands/a.md", "", "Hello", ErrUnknown.Error()},
		{".husky/_/.gitignore", "", "*", ""},
		{".husky/.gitkeep", "", "#!/bin/sh\n", "script"},
		{".idea/.DS_Store", "", "\x00\x00\x00\x01Bud1\xff", ""},

		{".pre-commit-config.yaml", hooks, "# why\nfail_fast: true\n" + strings.ReplaceAll(hooks, "'", `"`), ""},
		{".pre-commit-config.yaml", hooks, strings.Replace(hooks, "id: a", "id: a, name: Lint", 1), ""},
		{".pre-commit-config.yaml", hooks, strings.Replace(hooks, "lint", "x", 1), `"repos[0].hooks[0].entry"`},
		{".pre-commit-config.yaml", hooks, hooks + "  - {name: b}\n", "hooks"},
		{"lefthook.yml", "a: 'no'\n", "a: no\n", `it changes "a"`},
		{"lefthook.yml", "a: 'true'\n", "a: ! 'true'\n", "tags"},
		{"lefthook.yml", "a: b\n", "a: !!binary b\n", "tags"},
		{"lefthook.yml", "a: b\n", "output: [&x b]\na: *x\n", "anchors"},
		{"lefthook.yml", "", "<<: {colors: true}\n", "merge"},
		{"lefthook.yml", "", "colors: true\n---\na: b\n", "more than one"},
		{".yarnrc.yml", "", "nodeLinker: node-modules\n", ""},
		{".yarnrc.yml", "", "yarnPath: a.js\n", "yarnPath"},
		{".yarnrc.yml", "", "# yarn lockfile v1\n", "lock file"},
		{".yarnrc", "yarn-path \"a.js\"\n", "yarn-path \"a.js\"\nsave-prefix \"\"\n", ""},
		{".yarnrc", "", "yarn-path \"a.js\"\n", "yarn-path"},
		{".cargo/config.toml", "[alias]\nb = 'build'\n", "alias = {b = \"build\"}\n[build]\njobs = 2\n", ""},
		{".cargo/config.toml", "", "[build]\nrustc-wrapper = 'a'\n", `it sets "build.rustc-wrapper"`},
		{".cargo/config.toml", "", "[profile.dev]\nrustflags = []\n", "rustflags"},
		{".cargo/config.toml", "", "[build]\njobs = 1\njobs = 2\n", "TOML"},
		{".codex/config.toml", "[[a]]\nb = 1\n[[a]]\n", "[[a]]\n[[a]]\nb = 1\n", `it changes "a"`},
		{"mise.toml", "", "[tools]\nnode = '22'\npython = ['3.12', 'latest']\n", ""},
		{"mise.toml", "", "[tools]\nnode = 'path:a'\n", "tools.node"},
		{"mise.toml", "", "[tools]\nnode = '{{exec(command=\"a\")}}'\n", "tools.node"},
		{"mise.toml", "", "[tools]\n'npm:a' = '1'\n", "tools.npm:a"},
		{".gitconfig", "", "[user]\nname = A\n", ""},
		{".gitconfig", "", "[core]\npager = a\n", "core.pager"},
		{".gitconfig", "", "[remote \"origin\"]\nurl = https://a.test\n", "remote.*.url"},

		{"tmp/.env", "", "A=1\n", ""},
		{".env", "", laravelEnv, ""},
		{".env.local", "", strings.ReplaceAll(nodeEnv, "\n", "\r\n"), ""},
		{".env", "NODE_OPTIONS=--a\n", "NODE_OPTIONS=--a\nPORT=1\n", ""},
		{".env", "NODE_OPTIONS=--a\n", "", `it removes "NODE_OPTIONS"`},
		{".env", "APP_A=a\nNODE_OPTIONS=$APP_A\n", "APP_A=b\nNODE_OPTIONS=$APP_A\n", `it changes "APP_A"`},
		{".env", "", "A_TOKEN=\nAPP_URL=https://a.test/${A_TOKEN}\n", `it sets "APP_URL"`},
		{".env", "", "APP_A=\"a\nPATH=b\"\n", "line 1"},
		{".env", "", "\ufeffAPP_A=/b\n", "line 1"},
		{".env.local.php", "", "A=1\n", ErrUnknown.Error()},
	}
}

func orAbsent(text string) []byte {
	if text == "" {
		return nil
	}
	return []byte(text)
}

func TestChanges(t *testing.T) {
	for _, c := range changes() {
		err := Check(c.rel, orAbsent(c.old), []byte(c.text))
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s from %q to %q: got %v, want %q", c.rel, c.old, c.text, err, c.want)
		}
	}
}

func TestVariablesThatSteerTools(t *testing.T) {
	lines := `NODE_OPTIONS=1|LD_PRELOAD=1|PATH=|path=1|HOME=1|IFS=1|CC=1|ENV=a|BASH_ENV=1|HTTPS_PROXY=1
		|GIT_DIR=1|EDITOR=1
		|BROWSER=a|npm_config_yes=true|PYTHONPATH=1|PYTHONINSPECT=1|GOFLAGS=|HUSKY=0|CI=true|SOME_DIR=1|APP_MODULE=a
		|ANTHROPIC_BASE_URL=http://localhost|NODE_TLS_REJECT_UNAUTHORIZED=0|GEMINI_SANDBOX=false|SOME_SSL_VERIFY=0
		|SOME_URL=https://a.test|SOME_URL=http://localhost:1@a.test|SOME_URL=http://a.test#@localhost|APP_ENV=example
		|APP_A=$(a)|APP_A="$(a)"|APP_A='$(shell a)'|APP_A=a b|APP_A= b|APP_A =b|APP_A=a;b|APP_A=a&b
		|APP_A=a>b|APP_A=<a b>
		|APP_A="a"b|APP_A="a"#;b|APP_A="a PATH=b"|APP_A=${HOME}|APP_A=${A:=b}|APP_A=a\|APP_A: b|APP_A=` + "`a`"
	for line := range strings.SplitSeq(lines, "|") {
		if Check(".env", nil, []byte(strings.TrimSpace(line)+"\n")) == nil {
			t.Errorf("%s lands", line)
		}
	}
}

func TestScriptsAndScrapsNeverLand(t *testing.T) {
	scripts := `.envrc .bashrc .husky/pre-commit .nvim.lua .exrc .dir-locals.el .pi/extensions/a.ts
		.cargo/config .env.sh`
	for rel := range strings.FieldsSeq(scripts) {
		for _, text := range []string{"", "\n", "x\n", "# a\n", "{}"} {
			if err := Check(rel, nil, []byte(text)); !errors.Is(err, ErrUnknown) {
				t.Errorf("%s with %q: %v", rel, text, err)
			}
		}
	}
	for _, rel := range []string{vscode, claude, ".mcp.json", "mise.toml", ".jj/repo/config.toml", ".aider.conf.yml"} {
		for _, text := range []string{"\n", "x", "x\n"} {
			if Check(rel, nil, []byte(text)) == nil {
				t.Errorf("%s lands with %q", rel, text)
			}
		}
		if err := Check(rel, nil, nil); err != nil {
			t.Errorf("empty %s: %v", rel, err)
		}
	}
}

func TestLimits(t *testing.T) {
	many := strings.Repeat
	for _, c := range []change{
		{rel: vscode, text: many(" ", MaxSize) + "{}", want: "1 MiB"},
		{rel: vscode, text: many("[", MaxSize), want: "10,000"},
		{rel: vscode, text: many("[", 5000) + many("]", 5000), want: "nested"},
		{rel: "mise.toml", text: many("a.", 400000) + "a = 1", want: "nested"},
		{rel: "mise.toml", text: "a = [" + many("1,", 400000) + "]", want: "10,000"},
		{rel: "lefthook.yml", text: many("- ", 400000), want: "YAML"},
		{rel: "lefthook.yml", text: many("- a\n", 20000), want: "10,000"},
		{rel: ".env", text: many("A=1\n", 200000), want: "10,000"},
		{rel: ".idea/vcs.xml", text: many("<project>", 100000), want: "nested"},
	} {
		start := time.Now()
		err := Check(c.rel, nil, []byte(c.text))
		if err == nil || !strings.Contains(err.Error(), c.want) || time.Since(start) > 10*time.Second {
			t.Errorf("%s with %.20q: %v after %v", c.rel, c.text, err, time.Since(start))
		}
	}
}

func TestToolchainVersions(t *testing.T) {
	for _, c := range []struct {
		name, text string
		lands      bool
	}{
		{".tool-versions", "# ours\r\nnodejs 22.1.0\npython 3.12 3.11\n", true},
		{".tool-versions", "nodejs path:./tools\n", false},
		{".tool-versions", "nodejs ..\n", false},
		{".tool-versions", "# {{ exec(command='id') }}\n", false},
		{".tool-versions", "some-plugin 1.0\n", false},
		{"rust-toolchain", "nightly-2026-01-01\n", true},
		{"rust-toolchain", "/work/tools\n", false},
		{"rust-toolchain.toml", "[toolchain]\nchannel = '1.90'\ncomponents = ['clippy']\n", true},
		{"rust-toolchain.toml", "[toolchain]\npath = '/work/tools'\n", false},
		{"rust-toolchain.toml", "[toolchain]\nchannel = '../tools'\n", false},
	} {
		if err := Check(c.name, nil, []byte(c.text)); (err == nil) != c.lands {
			t.Errorf("%s with %q: %v", c.name, c.text, err)
		}
	}
}
