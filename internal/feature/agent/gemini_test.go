package agent

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/test/testenv"
)

func TestProvidersOfGeminiAndQwen(t *testing.T) {
	const (
		allKeys = "GEMINI_API_KEY=real-1-gemini GOOGLE_API_KEY=real-2-google OPENAI_API_KEY=real-3-openai " +
			"ANTHROPIC_API_KEY=real-4-anthropic A_KEY=real-5-a B_KEY=real-6-b "
		entries = `"modelProviders": {"openai": [
			{"id": "m.1", "baseUrl": "https://a.test/v1", "envKey": "A_KEY"},
			{"id": "m.1", "baseUrl": "https://b.test/v1", "envKey": "B_KEY"},
			{"id": "bare", "baseUrl": "https://b.test/v1"},
			{"id": "new", "baseUrl": "https://b.test/v1", "envKey": "B_KEY", "wireApi": "responses"}
		], "anthropic": [{"id": "m.1", "baseUrl": "https://c.test", "envKey": "A_KEY"}],
		"mine": [{"id": "own", "baseUrl": "https://d.test", "envKey": "B_KEY"}]},
		"providerProtocol": {"mine": "openai"}`
		onB = entries + `, "model": {"name": "m.1", "baseUrl": "https://b.test/v1"}`
	)
	for _, c := range []struct {
		agent, env, selected, settings, dotenv, args string
		// want has each key with its hosts, or is a part of the refusal.
		want string
	}{
		{agent: "gemini", env: allKeys, want: "real-1-gemini [generativelanguage.googleapis.com:443]"},
		{agent: "gemini", want: "set GEMINI_API_KEY"},
		{
			agent: "gemini", dotenv: "GEMINI_API_KEY=real-7-file\nGOOGLE_GEMINI_BASE_URL=https://a.test",
			want: "real-7-file [a.test:443]",
		},
		{
			agent: "gemini", env: allKeys + "GOOGLE_GENAI_USE_VERTEXAI=true",
			want: "real-2-google [aiplatform.googleapis.com:443]",
		},
		{
			agent: "gemini", env: allKeys + "GOOGLE_VERTEX_BASE_URL=https://a.test", selected: "vertex-ai",
			want: "real-2-google [a.test:443]",
		},
		{
			agent: "gemini", env: allKeys + "GOOGLE_GENAI_USE_VERTEXAI=true", selected: "gemini-api-key",
			want: "real-1-gemini [generativelanguage.googleapis.com:443]",
		},
		{
			agent: "gemini", env: allKeys + "GOOGLE_CLOUD_LOCATION=eu", selected: "vertex-ai",
			want: "real-2-google [aiplatform.eu.rep.googleapis.com:443]",
		},
		{agent: "gemini", env: allKeys, selected: "oauth-personal", want: "neither a key nor a login"},
		{agent: "gemini", env: allKeys, selected: "compute-default-credentials", want: "machine's own Google account"},

		{agent: "qwen", env: allKeys, want: "none is chosen"},
		{agent: "qwen", env: allKeys, selected: "qwen-oauth", want: "discontinued"},
		{agent: "qwen", env: allKeys, selected: "openai", want: "real-3-openai [dashscope.aliyuncs.com:443]"},
		{
			agent: "qwen", env: allKeys + "OPENAI_BASE_URL=https://a.test OPENAI_MODEL=m",
			want: "real-3-openai [a.test:443]",
		},
		{agent: "qwen", env: allKeys + "GEMINI_MODEL=m", want: "real-1-gemini [generativelanguage.googleapis.com:443]"},
		{agent: "qwen", env: allKeys + "GOOGLE_MODEL=m", want: "real-2-google [aiplatform.googleapis.com:443]"},
		{
			agent: "qwen", env: allKeys + "ANTHROPIC_BASE_URL=https://a.test ANTHROPIC_MODEL=m",
			want: "real-4-anthropic [a.test:443]",
		},
		{
			agent: "qwen", args: "--auth-type openai --openai-base-url https://a.test --openai-api-key real-8-flag",
			want: "real-8-flag [a.test:443]",
		},
		{
			agent: "qwen", selected: "openai", dotenv: "OPENAI_API_KEY=real-7-file",
			settings: `"env": {"OPENAI_API_KEY": "real-9-settings", "OPENAI_BASE_URL": "https://a.test"}`,
			want:     "real-7-file [a.test:443]",
		},
		{agent: "qwen", env: allKeys, selected: "openai", settings: onB, want: "real-6-b [b.test:443]"},
		{agent: "qwen", env: allKeys, selected: "openai", settings: onB, args: "-m m.1", want: "real-5-a [a.test:443]"},
		{agent: "qwen", env: allKeys, selected: "openai", settings: onB, args: "-m own", want: "real-6-b [d.test:443]"},
		{
			agent: "qwen", env: allKeys, selected: "openai", settings: onB, args: "-m bare",
			want: "real-3-openai [b.test:443]",
		},
		{
			agent: "qwen", env: allKeys, selected: "openai-responses", settings: onB, args: "-m new",
			want: "real-6-b [b.test:443]",
		},
		{
			agent: "qwen", env: allKeys, selected: "openai", settings: onB, args: "--auth-type=anthropic -m m.1",
			want: "real-5-a [c.test:443]",
		},
	} {
		settings := fmt.Sprintf(`{"security": {"auth": {"selectedType": %q}}, %s}`, c.selected, c.settings)
		root := testenv.Tree(t, map[string]string{
			"ws/": "", "." + c.agent + "/settings.json": settings, "." + c.agent + "/.env": c.dotenv,
		})
		host := config.Host{Home: root, Dir: root + "/ws", Environ: strings.Fields("PATH=/nonexistent " + c.env)}
		l, err := Plan(Request{Name: c.agent, Host: host, Args: strings.Fields(c.args)})
		if err != nil {
			t.Fatalf("%+v: %v", c, err)
		}
		var keys []string
		for _, key := range l.Config.Launch.Keys {
			keys = append(keys, fmt.Sprint(key.Real, " ", key.Hosts))
		}
		isRefused := len(keys) == 0 && strings.Contains(fmt.Sprint(l.Keyless), c.want)
		if !isRefused && !slices.Equal(keys, []string{c.want}) {
			t.Errorf("%+v: got %q, %v", c, keys, l.Keyless)
		}
		shown := fmt.Sprint(l.Config.Policy.Entries(policy.EnvSet), l.Config.Launch.Files, l.Config.Launch.Setup)
		if _, after, found := strings.Cut(shown, "real-"); found {
			t.Errorf("%+v: the sandbox gets real-%.10s", c, after)
		}
	}
}
