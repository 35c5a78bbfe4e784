package agent

import (
	"fmt"
	"strings"
)

func codex() *Agent {
	return &Agent{
		Name:        "codex",
		Title:       "Codex",
		credentials: []string{"openai"},
		logins: []loginFile{{".codex/auth.json", fields{
			"auth_mode":      nil,
			"OPENAI_API_KEY": nil,
			"last_refresh":   nil,
			"tokens":         plain("id_token access_token refresh_token account_id"),
		}}},
		loginHosts: func(login) []string { return []string{"api.openai.com", "auth.openai.com", "chatgpt.com"} },
		loginArgs:  []string{"login", "--device-auth"},
		configure:  configureCodex,
	}
}

func configureCodex(l *Launch) {
	var rules strings.Builder
	for _, words := range l.denied {
		const rule = "prefix_rule(pattern=%s, decision=\"forbidden\", " +
			"justification=\"Cordon's command rules deny it\")\n"
		fmt.Fprintf(&rules, rule, quoted(words))
	}
	l.addFile("/etc/codex/rules/cordon.rules", rules.String())
	// Codex's status line takes only its built-in items, so it cannot show the policy.
	statusItems := quoted([]string{"model-with-reasoning", "current-dir", "permissions"})
	l.addFile("/etc/codex/config.toml", "[tui]\nshow_tooltips = false\nstatus_line = "+statusItems+"\n")
	settings := []string{
		`approval_policy="never"`, `sandbox_mode="danger-full-access"`, `cli_auth_credentials_store="file"`,
		"check_for_update_on_startup=false", "analytics.enabled=false", "feedback.enabled=false",
		"features.plugins=false",
		"allow_login_shell=false", // /etc/profile would drop the user's toolchains from PATH
		"projects={" + quoted(l.Config.Workspace) + `={trust_level="trusted"}}`,
	}
	// Codex's built-in provider takes a key only from a login, so define a provider that reads the variable.
	if key, found := l.keys["openai"]; found {
		base, _ := key.Base()
		address := "https://" + strings.TrimSuffix(base.String(), ":443") + key.BasePath
		const provider = `model_providers.cordon={name="OpenAI",wire_api="responses",base_url=%s,env_key=%s}`
		settings = append(settings, `model_provider="cordon"`)
		settings = append(settings, fmt.Sprintf(provider, quoted(address), quoted(key.Env[0])))
	}
	for _, setting := range settings {
		l.Argv = append(l.Argv, "-c", setting)
	}
}
