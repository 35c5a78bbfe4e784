package agent

import "testing"

func TestProviderFiles(t *testing.T) {
	type files = map[string]string
	const key, settings = "ANTHROPIC_API_KEY=Key0123456 ", "home/.claude/settings.json"
	const hide = "filesystem.deny_read=ROOT/" + settings
	for name, c := range map[string]choiceCase{
		"a broken file that is hidden": {agent: "claude", env: key, flags: hide,
			files: files{settings: `{"env": {"A": b}, "model": "m"`}, wanted: []string{"held Key0123456"}},
		"one that may choose the provider": {agent: "claude", env: key, flags: hide,
			files:  files{settings: `{"env": {"ANTHROPIC_BASE_URL": https://gw.test}}`},
			wanted: []string{"refused: .*its ANTHROPIC_BASE_URL may choose"}},
		"an error quotes no key": {agent: "pi", files: files{"home/.pi/agent/auth.json": `{"a": {"key": Key0123456}}`},
			wanted: []string{"refused: .*line 1, column 15", "!Key0"}},
		"a filler in the settings": {agent: "claude", env: "ANTHROPIC_BASE_URL=http://localhost:11434",
			files:  files{settings: `{"env": {"ANTHROPIC_API_KEY": "dummy", "ANTHROPIC_AUTH_TOKEN": "ollama"}}`},
			wanted: []string{`warnings \[\]`, "!held", "!api.anthropic.com"}},
		"OpenCode's own order": {agent: "opencode", env: key + "GROQ_API_KEY=Other01234",
			files:  files{"home/.cache/opencode/models.json": `{"xai": {}, "anthropic": {}, "groq": {}}`},
			wanted: []string{"held Key0123456", "!Other"}},
	} {
		t.Run(name, c.check)
	}
}
