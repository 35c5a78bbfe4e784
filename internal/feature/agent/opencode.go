package agent

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/layout"
)

const openCodeLogins = ".local/share/opencode/auth.json"

// openCodeProviders has the hosts of each provider that a login may be for.
var openCodeProviders = map[string][]string{
	"anthropic":      {"api.anthropic.com"},
	"openai":         {"api.openai.com", "auth.openai.com", "chatgpt.com"},
	"openrouter":     {"openrouter.ai"},
	"opencode":       {"opencode.ai"},
	"google":         {"generativelanguage.googleapis.com"},
	"github-copilot": {"api.githubcopilot.com"},
}

func openCode() *Agent {
	return &Agent{
		Name:        "opencode",
		Title:       "OpenCode",
		credentials: []string{"anthropic", "openai", "openrouter"},
		// An entry of the type "wellknown" loads config from its URL, so its "token" field is not shared.
		logins: []loginFile{
			{openCodeLogins, fields{anyProvider: plain("type key access refresh expires accountId")}},
		},
		loginHosts: openCodeHosts,
		loginArgs:  []string{"auth", "login"},
		env: []string{
			"OPENCODE_DISABLE_AUTOUPDATE=1", "OPENCODE_DISABLE_MODELS_FETCH=1", "OPENCODE_DISABLE_LSP_DOWNLOAD=1",
			"BUN_TMPDIR=" + layout.ExecTmp,
		},
		configure: configureOpenCode,
	}
}

// openCodeHosts returns the hosts of the providers in a login, or of all providers while the user is logging in.
func openCodeHosts(held login) (hosts []string) {
	if held == nil {
		hosts = []string{"github.com"}
	}
	for _, name := range slices.Sorted(maps.Keys(openCodeProviders)) {
		if held == nil || held[openCodeLogins][name] != nil {
			hosts = append(hosts, openCodeProviders[name]...)
		}
	}
	return hosts
}

func configureOpenCode(l *Launch) {
	// Use --auto, and not a rule that allows everything, which would outrank the project's own denials.
	if len(l.args) > 0 && l.args[0] == "run" {
		l.Argv = append(l.Argv, "run", "--auto")
		l.args = l.args[1:]
	} else if len(l.args) == 0 || strings.ContainsAny(l.args[0], "-./") {
		l.Argv = append(l.Argv, "--auto")
	}
	bash := object{}
	for _, words := range l.denied {
		bash[strings.Join(words, " ")+" *"] = "deny"
	}
	permission := object{"bash": bash}
	providers := object{}
	for _, name := range l.agent.credentials {
		key, found := l.keys[name]
		if !found {
			continue
		}
		// OpenCode prefers a stored login to the variable, but the gateway refuses that as somebody else's key.
		options := object{"apiKey": fmt.Sprintf("{env:%s}", key.Env[0])}
		if name == "anthropic" && key.BaseURLEnv != "" && key.BasePath == "" {
			options["baseURL"] = fmt.Sprintf("{env:%s}/v1", key.BaseURLEnv)
		}
		providers[name] = object{"options": options}
	}
	l.addFile("/etc/opencode/opencode.json", asJSON(object{
		"$schema":    "https://opencode.ai/config.json",
		"autoupdate": false,
		"provider":   providers,
		"permission": permission,
		// Repeat the rules here: an agent's own rules outrank the general ones, and a project can set them.
		"agent": object{"build": object{"permission": permission}},
	}))
}
