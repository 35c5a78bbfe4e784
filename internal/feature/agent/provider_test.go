package agent

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/feature/secret"
	"github.com/cordon/cordon/internal/feature/trust"
	"github.com/cordon/cordon/internal/test/testenv"
)

type choiceCase struct {
	agent, env, args string
	files, stored    map[string]string
	// flags are KEY=VALUE, as Cordon's own flags set them.
	flags      string
	isApproved bool
	// wanted are patterns for describe's text. One that starts with ! must not be found.
	wanted []string
}

// describe plans a launch, and says where it leads, what the gateway holds, and what the sandbox gets.
func (c choiceCase) describe(t *testing.T) string {
	files := map[string]string{"ws/": "", "home/": ""}
	for name, text := range c.files {
		files[name] = text
	}
	root := testenv.Tree(t, files)
	fill := strings.NewReplacer("ROOT", root).Replace
	for name, text := range c.files {
		if err := os.WriteFile(root+"/"+name, []byte(fill(text)), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	environ := strings.Fields(fill("PATH=ROOT/bin:/bin " + c.env))
	host := config.Host{Home: root + "/home", Dir: root + "/ws", Environ: environ}
	request := Request{Name: c.agent, Host: host, Args: strings.Fields(fill(c.args))}
	for flag := range strings.FieldsSeq(c.flags) {
		key, value, _ := strings.Cut(flag, "=")
		setting := config.Setting{Key: key, Values: []string{fill(value)}, Origin: "--flag"}
		request.Sources.Flags = append(request.Sources.Flags, setting)
	}
	t.Setenv("DBUS_SESSION_BUS_ADDRESS", "unix:path=/nonexistent")
	for name, value := range c.stored {
		if err := secret.Open(host.StateDir()).Set(name, secret.System, value); err != nil {
			t.Fatal(err)
		}
	}
	if c.isApproved {
		store := trust.Open(host, host.Dir)
		if found, err := store.Files(); err != nil || store.Approve(found) != nil {
			t.Fatal("cannot approve", err)
		}
	}
	l, err := Plan(request)
	if err != nil {
		t.Fatal(err)
	}
	if l.Keyless == nil {
		l.Keyless = l.Prepare()
		defer func() { _ = l.Finish() }()
	}
	if l.Keyless != nil {
		return fmt.Sprintf("refused: %v\nlogins %v", l.Keyless, l.provider.logins)
	}
	var text strings.Builder
	for _, key := range []policy.Key{policy.Allow, policy.HostPorts, policy.Private, policy.EnvSet} {
		for _, entry := range l.Config.Policy.Entries(key) {
			fmt.Fprintln(&text, key, entry.Name, entry.Text)
		}
	}
	for _, key := range l.extras.Keys {
		fmt.Fprintln(&text, "held", key.Real, key.Env, key.Hosts)
	}
	for name, content := range l.extras.Files {
		fmt.Fprintln(&text, "file", name, strings.Join(strings.Fields(content), " "))
	}
	for _, route := range cmp.Or(l.extras.Login, &config.Login{}).Routes {
		token, _ := route.Token(nil, "")
		fmt.Fprintln(&text, "token", token, route.Hosts, route.Swaps())
	}
	target, _ := policy.ParseAuthority("gw.test", 443)
	fmt.Fprintln(&text, "may be private:", l.Config.Policy.IsMirror(target))
	fmt.Fprintf(&text, "logins %v\nargs %s\nwarnings %s\n", l.provider.logins, l.Argv[1:], l.Warnings)
	return text.String()
}

func TestProviderChoice(t *testing.T) {
	type files = map[string]string
	const (
		key, gateway = "ANTHROPIC_API_KEY=Key0123456 ", "ANTHROPIC_BASE_URL=https://gw.test "
		inSettings   = `{"env": {"ANTHROPIC_BASE_URL": "https://gw.test"}}`
		toGateway    = `held Key0123456 .* \[gw.test:443\]`
		ownConfig    = "home/.config/cordon/config.toml"
		moved        = "[credentials.anthropic]\nhosts = ['gw.test']"
		noAnthropic  = "!api.anthropic.com"
		openCode     = "home/.config/opencode/opencode.json"
	)
	for name, c := range map[string]choiceCase{
		"default": {agent: "claude", env: key + "CLAUDE_CODE_USE_BEDROCK=0",
			wanted: []string{`held Key0123456 .*api.anthropic.com`, "!BASE_URL", `logins \[\]`, "private: false"}},
		"no key": {agent: "claude", wanted: []string{"refused: .*set ANTHROPIC_API_KEY"}},
		"a login goes where it would outside": {agent: "claude", env: gateway,
			wanted: []string{`logins \[{anthropic \[gw.test:443\] false`, noAnthropic, "private: true"}},
		"--env outranks the host": {agent: "claude", env: key + "ANTHROPIC_BASE_URL=https://other.test",
			flags: "env.set=" + gateway, wanted: []string{toGateway, "!other", noAnthropic}},
		"settings outrank --env": {agent: "claude", env: key, flags: "env.set=ANTHROPIC_BASE_URL=https://other.test",
			files: files{"home/.claude/settings.json": inSettings}, wanted: []string{"refused: .*remove one"}},
		"settings outrank another --env": {agent: "claude", env: key, flags: "env.set=DB_URL=a",
			files: files{"home/.claude/settings.json": `{"env": {"DB_URL": "b"}}`}, wanted: []string{"!refused"}},
		"settings that a flag leaves out": {agent: "claude", env: key, args: "--setting-sources project",
			files: files{"home/.claude/settings.json": inSettings}, wanted: []string{"held .*api.anthropic.com"}},
		"a large state file": {agent: "claude", env: key, wanted: []string{toGateway},
			files: files{"home/.claude.json": `{"x": "` + strings.Repeat("x", 1<<17) + `",` + inSettings[1:]}},
		"settings in a flag": {agent: "claude", env: gateway,
			args:   `--settings {"apiKeyHelper":"pwd","env":{"ANTHROPIC_API_KEY":"Key0123456","TOKEN":"Other01234"}}`,
			wanted: []string{toGateway, "echo cordon-", `!"Key0123456"`, "!Other01234"}},
		"settings that a flag names": {agent: "claude", args: "--settings=ROOT/own.json", env: gateway,
			files:  files{"own.json": `{"env": {"ANTHROPIC_AUTH_TOKEN": "Key0123456"}}`},
			wanted: []string{toGateway, `file .*own.json .*"cordon-`}},
		"a private address": {agent: "claude", env: key + "ANTHROPIC_BASE_URL=http://10.1.2.3:4000/x",
			wanted: []string{"allow +10.1.2.3:4000", "private +10.1.2.3/32"}},
		"a bad URL": {agent: "claude", env: key + "ANTHROPIC_BASE_URL=gw.test",
			wanted: []string{"refused: .*_BASE_URL"}},
		"a URL's login": {agent: "claude", env: "ANTHROPIC_BASE_URL=https://a:Key0@gw.test",
			wanted: []string{"refused", "!Key0"}},
		"a bad region": {agent: "claude", env: "CLAUDE_CODE_USE_BEDROCK=1 AWS_REGION=x.test/",
			wanted: []string{"refused"}},
		"a filler": {agent: "claude", env: "ANTHROPIC_BASE_URL=http://localhost:11434 ANTHROPIC_AUTH_TOKEN=ollama",
			wanted: []string{"host_ports +11434", "ANTHROPIC_AUTH_TOKEN ollama", "!held"}},
		"Bedrock's own key": {agent: "claude",
			env:    key + "CLAUDE_CODE_USE_BEDROCK=1 AWS_BEARER_TOKEN_BEDROCK=Aws0123456",
			wanted: []string{"held Aws0123456 .*bedrock-runtime.us-east-1", "!Key0", noAnthropic, `logins \[\]`}},
		"a gateway to Vertex": {agent: "claude",
			env:    "CLAUDE_CODE_USE_VERTEX=1 CLAUDE_CODE_SKIP_VERTEX_AUTH=1 ANTHROPIC_VERTEX_BASE_URL=https://gw.test",
			wanted: []string{"allow +gw.test", "SKIP_VERTEX_AUTH 1", "!google", noAnthropic}},
		"what cannot be served": {agent: "claude", env: key + "ANTHROPIC_UNIX_SOCKET=/s",
			wanted: []string{"refused"}},

		"a stored key": {agent: "claude",
			stored: files{"anthropic": "Key0123456"}, env: "ANTHROPIC_API_KEY=Other01234",
			wanted: []string{"held Key0123456", "!Other"}},
		"a stored key stays with its hosts": {agent: "claude", env: gateway,
			stored: files{"ANTHROPIC_API_KEY": "Key0123456"},
			wanted: []string{"!Key0", `warnings .*hosts in \[credentials.anthropic\]`}},
		"a credential's hosts": {agent: "claude", files: files{ownConfig: moved},
			stored: files{"anthropic": "Key0123456"},
			wanted: []string{toGateway, "BASE_URL https://gw.test$", noAnthropic}},
		"a credential's hosts, for OpenCode": {agent: "opencode", env: key, files: files{ownConfig: moved},
			wanted: []string{toGateway, "BASE_URL https://gw.test/v1$"}},
		"--credential for another host": {agent: "claude", env: key + gateway, flags: "use_credentials=anthropic",
			wanted: []string{"refused: .*goes only to api.anthropic.com"}},

		"an unapproved project": {agent: "claude", env: key, files: files{"ws/.claude/settings.json": inSettings},
			wanted: []string{"refused: .*not approved"}},
		"an approved project": {agent: "claude", env: key, files: files{"ws/.claude/settings.json": inSettings},
			isApproved: true, wanted: []string{toGateway, noAnthropic}},
		"a file in the workspace that no approval covers": {agent: "claude", env: key, args: "--settings own.json",
			files: files{"ws/own.json": inSettings}, isApproved: true, wanted: []string{"refused: .*not approved"}},
		"a project's command": {agent: "claude", files: files{"ws/.claude/settings.json": `{"apiKeyHelper": "pwd"}`},
			isApproved: true, wanted: []string{"refused: .*runs nothing"}},
		"a command in the workspace": {agent: "claude", wanted: []string{"refused: .*a sandbox can change"},
			files: files{"home/.claude/settings.json": `{"apiKeyHelper": "sh ROOT/ws/k"}`, "ws/k": "echo Key0123456"}},
		"a command that fails": {agent: "claude", wanted: []string{"refused: .*exit status 1", "!Key0"},
			files: files{"home/.claude/settings.json": `{"apiKeyHelper": "echo Key0123456; false"}`}},
		"AWS's files in the workspace": {agent: "claude",
			env:    "CLAUDE_CODE_USE_BEDROCK=1 AWS_CONFIG_FILE=ROOT/ws/aws",
			files:  files{"ws/aws": "[default]\ncredential_process = pwd"},
			wanted: []string{"refused: .*could have written"}},

		"Codex's key": {agent: "codex", env: "OPENAI_API_KEY=Key0123456", args: "exec -c model_provider=openai go",
			wanted: []string{"held Key0123456 .*api.openai.com", "=openai -c model_provider=cordon .* go"}},
		"Codex's base URL": {agent: "codex", env: "OPENAI_API_KEY=Key0123456 OPENAI_BASE_URL=https://other.test",
			files:  files{"home/.codex/config.toml": "openai_base_url = 'https://gw.test/v1'"},
			wanted: []string{toGateway, "base_url=https://gw.test/v1", "!allow.*(other|openai)"}},
		"Codex's login outranks its key": {agent: "codex", env: "OPENAI_API_KEY=Key0123456",
			files:  files{"home/.codex/auth.json": `{"OPENAI_API_KEY": "Login01234"}`},
			wanted: []string{"!Key0123456", "!model_provider=", `logins \[{openai`}},
		"Codex ignores a project": {agent: "codex", env: "OPENAI_API_KEY=Key0123456", isApproved: true,
			files:  files{"ws/.codex/config.toml": "openai_base_url = 'https://gw.test'"},
			wanted: []string{"!gw.test"}},
		"--oss": {agent: "codex", env: "OPENAI_API_KEY=Key0123456", args: "--oss --local-provider ollama",
			wanted: []string{"host_ports +11434", "!Key0", "!api.openai.com", `logins \[\]`}},
		"--oss alone": {agent: "codex", args: "--oss", wanted: []string{"refused: .*--local-provider"}},

		"OpenCode's flag": {agent: "opencode", env: key + "GROQ_API_KEY=Groq012345", args: "run -m groq/a/b",
			files:  files{openCode: `{"model": "anthropic/x"}`},
			wanted: []string{"held Groq012345 .*api.groq.com", noAnthropic, "!Key0"}},
		"OpenCode takes no other key": {agent: "opencode", env: key, args: "--model=openai/x",
			wanted: []string{"refused: .*set OPENAI_API_KEY,"}},
		"OpenCode's last model, and its small one": {agent: "opencode", env: key + "XAI_API_KEY=Xai0123456",
			files: files{
				"home/.local/state/opencode/model.json": `{"recent": [{"providerID": "xai"}]}`,
				openCode:                                `{"small_model": "lmstudio/x"}`,
			}, wanted: []string{"held Xai0123456", "host_ports +1234", noAnthropic}},
		"OpenCode's catalogue": {agent: "opencode", env: "NEW_KEY=Key0123456", args: "-m new/x",
			files:  files{"home/.cache/opencode/models.json": `{"new": {"api":"https://gw.test","env":["NEW_KEY"]}}`},
			wanted: []string{toGateway}},
		"OpenCode's unapproved project": {agent: "opencode", env: key, wanted: []string{"refused: .*not approved"},
			files: files{"ws/opencode.json": `{"provider":{"anthropic":{"options":{"baseURL":"https://gw.test"}}}}`}},
		"a provider that nobody knows": {agent: "opencode", env: key, args: "-m new/x",
			wanted: []string{"refused: .*base URL"}},
	} {
		t.Run(name, c.check)
	}
}

func (c choiceCase) check(t *testing.T) {
	text := c.describe(t)
	for _, pattern := range c.wanted {
		rest, isUnwanted := strings.CutPrefix(pattern, "!")
		if regexp.MustCompile("(?m)"+rest).MatchString(text) == isUnwanted {
			t.Errorf("this does not fit %q:\n%s", pattern, text)
		}
	}
}

func TestProviderKeys(t *testing.T) {
	type files = map[string]string
	const (
		key                = "ANTHROPIC_API_KEY=Key0123456 "
		settings, piLogins = "home/.claude/settings.json", "home/.pi/agent/auth.json"
		gateway            = "ANTHROPIC_BASE_URL=https://gw.test "
	)
	declined := files{"home/.claude.json": `{"customApiKeyResponses": {"rejected": ["Key0123456"]}}`}
	subscribed := files{"home/.claude/.credentials.json": `{"claudeAiOauth": {"accessToken": "Login01234"}}`}
	maps.Copy(subscribed, declined)
	helper := func(command string, more files) files {
		more[settings], more["ws/k"] = fmt.Sprintf(`{"apiKeyHelper": %q}`, command), "echo Key0123456"
		return more
	}
	changeable := []string{"refused: .*ws/k, which a sandbox can change"}
	for name, c := range map[string]choiceCase{
		"a declined key": {agent: "claude", env: key, files: subscribed, wanted: []string{"token Login01234", "!Key0"}},
		"a declined key counts with no screen": {agent: "claude", env: key, files: subscribed, args: "-p go",
			wanted: []string{"held Key0123456", "!Login0"}},
		"a declined key, and no login": {agent: "claude", env: key, files: declined,
			wanted: []string{"refused: .*told it not to use ANTHROPIC_API_KEY"}},
		"another provider's key in the settings": {agent: "claude",
			env:    "CLAUDE_CODE_USE_BEDROCK=1 AWS_BEARER_TOKEN_BEDROCK=Aws0123456",
			files:  files{settings: `{"env": {"ANTHROPIC_API_KEY": "Key0123456"}}`},
			wanted: []string{"held Aws0", "!Key0", "!api.anthropic.com"}},
		"another model's key in the settings": {agent: "qwen", args: "--auth-type openai -m a",
			files: files{"home/.qwen/settings.json": `{"env": {"A": "Key0123456", "OPENROUTER_API_KEY": "Other01234"},
				"modelProviders": {"openai": [{"id": "a", "envKey": "A", "baseUrl": "https://gw.test"},
					{"id": "b", "envKey": "OPENROUTER_API_KEY"}]}}`},
			wanted: []string{"held Key0123456", "!Other0", "!openrouter.ai"}},
		"a key that another outranks": {agent: "codex", env: "OPENAI_BASE_URL=https://gw.test CODEX_API_KEY=Key0123456",
			files:  files{"home/.codex/.env": "OPENAI_API_KEY=sk-Other01234567890"},
			wanted: []string{"held Key0123456", "!Other0", "!api.openai.com"}},
		"a passphrase": {agent: "claude", env: gateway + "ANTHROPIC_AUTH_TOKEN=open-sesame",
			wanted: []string{"held open-sesame", "!TOKEN open-sesame"}},
		"a word is replaced only as a key": {agent: "pi", args: "--provider openai --api-key=banana a-banana",
			wanted: []string{"held banana", `--api-key=cordon-\w+ a-banana`}},
		"a variable after a scheme": {agent: "pi", env: key + "PROXY=Proxy01234",
			files: files{
				"home/.pi/agent/models.json": `{"providers": {"anthropic": {"headers": {"X-Auth": "Bearer $PROXY"}}}}`,
			}, wanted: []string{`held Proxy01234 \[PROXY\]`}},

		"a login that is a command": {agent: "pi", files: files{piLogins: `{"groq": {"key": "!echo Key0$((1+1))"}}`},
			wanted: []string{`token Key02 \[api.groq.com:443\] .*\[Key02 cordon-`}},
		"a login with variables": {agent: "pi", env: "A=Key0",
			files:  files{piLogins: `{"groq": {"key": "$A-${B}$$", "env": {"B": "123"}}}`},
			wanted: []string{`token Key0-123\$ `, "!A Key0", `!\[\$A`}},
		"a login whose variable is not set": {agent: "pi", files: files{piLogins: `{"groq": {"key": "$A"}}`},
			wanted: []string{"refused: .*names a variable"}},
		"a stored login runs nothing": {agent: "pi", args: "--provider groq",
			wanted: []string{"refused: .*--login stored"},
			files: files{
				"home/.local/state/cordon/logins/v1/pi.json": `{".pi/agent/auth.json": {"groq": {"key": "!pwd"}}}`,
			}},
		"logins that are not read": {agent: "copilot", env: "GH_TOKEN=Key0123456",
			files:  files{"home/.copilot/mcp-oauth-config/a.tokens.json": "{}"},
			wanted: []string{"warnings .*logins to MCP servers"}},

		"a script": {agent: "claude", wanted: []string{"!refused"},
			files: helper("~/k.sh", files{"home/k.sh": "# not ROOT/ws/k\ncd /tmp 2>/dev/null\necho Key0123456"})},
		"a script's script": {agent: "claude", wanted: changeable,
			files: helper("~/a", files{"home/a": `. "$HOME"/b`, "home/b": "ROOT/ws/k"})},
		"a script on PATH": {agent: "claude", wanted: changeable,
			files: helper("true && key", files{"bin/key": "#!ROOT/ws/k"})},
		"a path in a variable": {agent: "claude", env: "APP=ROOT/ws", files: helper("sh ${APP}/k", files{}),
			wanted: changeable},
		"a path in an option": {agent: "claude", files: helper("x --rc=ROOT/ws/k", files{}), wanted: changeable},
		"a variable that loads code": {agent: "claude", env: "BASH_ENV=ROOT/ws/k",
			files: helper("bash -c true", files{}), wanted: []string{"refused: .*must print one line"}},

		"a URL that Codex's login outranks": {agent: "codex", flags: "env.set=OPENAI_BASE_URL=https://gw.test",
			files:  files{"home/.codex/auth.json": `{"OPENAI_API_KEY": "Login01234"}`},
			wanted: []string{"refused: .*would take it to api.openai.com"}},
		"OpenCode with no model": {agent: "opencode", env: "OPENAI_API_KEY=Other01234 GROQ_API_KEY=Key0123456",
			files:  files{"home/.local/share/opencode/auth.json": `{"cerebras": {"key": "Login01234"}}`},
			wanted: []string{"held Key0123456", "!Other", "!Login0"}},
		"a provider that is switched off": {agent: "opencode", env: key + "GROQ_API_KEY=Other01234",
			files:  files{"home/.config/opencode/opencode.json": `{"disabled_providers": ["groq"]}`},
			wanted: []string{"held Key0123456", "!groq"}},
		"a hidden file's variables": {agent: "claude", env: key, flags: "filesystem.deny_read=ROOT/home/.claude",
			files:  files{settings: `{"env": {"ANTHROPIC_BASE_URL": "https://gw.test"}}`},
			wanted: []string{"BASE_URL https://gw.test", "!api.anthropic.com"}},
		"a hidden file's provider": {agent: "codex", env: "OPENAI_API_KEY=Key0123456",
			flags:  "filesystem.deny_read=ROOT/home/.codex",
			files:  files{"home/.codex/config.toml": "model_provider = 'ollama'"},
			wanted: []string{"refused: .*deny_read hides it"}},
		"a hidden login": {agent: "codex", flags: "filesystem.deny_read=ROOT/home/.codex",
			files: files{
				"home/.codex/config.toml": "model = 'm'", "home/.codex/auth.json": `{"OPENAI_API_KEY": "Login0"}`,
			},
			wanted: []string{"token Login0"}},
	} {
		t.Run(name, c.check)
	}
}
