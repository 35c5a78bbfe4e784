package agent

import (
	"fmt"
	"strings"
)

func codex() *Agent {
	return &Agent{
		Name: "codex", Title: "Codex",
		credentials: []string{"openai"},
		logins: []loginFile{{".codex/auth.json", fields{
			"auth_mode": nil, "OPENAI_API_KEY": nil, "last_refresh": nil, "tokens": plain("id_token access_token refresh_token account_id"),
		}}},
		loginHosts: func(login) []string { return []string{"api.openai.com", "auth.openai.com", "chatgpt.com"} },
		loginArgs:  []string{"login", "--device-auth"},
		configure:  configureCodex,
	}
}

func configureCodex(l *Launch) {
	var rules strings.Builder
	for _, words := range l.denied {
		fmt.Fprintf(&rules, "prefix_rule(pattern=%s, decision=\"forbidden\", justification=\"Cordon's command rules deny it\")\n", quoted(words))
	}
	l.addFile("/etc/codex/rules/cordon.rules", rules.String())
	// Its status line takes only items of its own.
	l.addFile("/etc/codex/config.toml", "[tui]\nshow_tooltips = false\nstatus_line = "+quoted([]string{"model-with-reasoning", "current-dir", "permissions"})+"\n")
	settings := []string{
		`approval_policy="never"`, `sandbox_mode="danger-full-access"`, `cli_auth_credentials_store="file"`,
		"check_for_update_on_startup=false", "analytics.enabled=false", "feedback.enabled=false", "features.plugins=false",
		"allow_login_shell=false", // /etc/profile would drop the user's toolchains from PATH
		"projects={" + quoted(l.Config.Workspace) + `={trust_level="trusted"}}`,
	}
	// Its own provider takes a key only from a login.
	if key, found := l.keys["openai"]; found {
		base, _ := key.Base()
		address := "https://" + strings.TrimSuffix(base.String(), ":443") + key.BasePath
		settings = append(settings, `model_provider="cordon"`,
			fmt.Sprintf(`model_providers.cordon={name="OpenAI",wire_api="responses",base_url=%s,env_key=%s}`, quoted(address), quoted(key.Env[0])))
	}
	for _, setting := range settings {
		l.Argv = append(l.Argv, "-c", setting)
	}
}
