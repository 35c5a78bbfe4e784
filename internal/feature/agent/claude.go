package agent

import (
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/printable"
)

const claudeState = ".claude.json"

func claude() *Agent {
	oauth := plain("accessToken refreshToken expiresAt refreshTokenExpiresAt scopes subscriptionType rateLimitTier")
	return &Agent{
		Name:        "claude",
		Title:       "Claude Code",
		credentials: []string{"anthropic"},
		logins: []loginFile{
			{".claude/.credentials.json", fields{"claudeAiOauth": oauth}},
			{claudeState, fields{"primaryApiKey": nil}},
		},
		loginHosts: func(login) []string {
			return []string{
				"api.anthropic.com", "platform.claude.com", "console.anthropic.com", "claude.ai", "claude.com",
			}
		},
		loginArgs: []string{"auth", "login"},
		env: []string{
			"DISABLE_AUTOUPDATER=1",
			"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
			"CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL=1",
			"IS_SANDBOX=1", // without this, it refuses to skip permission prompts as root
		},
		configure: configureClaude,
		seed:      seedClaude,
	}
}

func configureClaude(l *Launch) {
	deny := []string{}
	for _, words := range l.denied {
		deny = append(deny, "Bash("+strings.Join(words, " ")+" *)")
	}
	statusLine := object{"type": "command", "command": "printf %s " + printable.ShellWords(l.status())}
	l.addFile("/etc/claude-code/managed-settings.d/50-cordon.json", asJSON(object{
		"permissions":                       object{"deny": deny},
		"sandbox":                           object{"enabled": false},
		"statusLine":                        statusLine,
		"skipDangerousModePermissionPrompt": true,
		// The preflight asks Anthropic about each host, but Cordon's own list is what counts.
		"skipWebFetchPreflight": true,
	}))
	if !l.isLogin {
		l.Argv = append(l.Argv, "--dangerously-skip-permissions")
	}
}

// seedClaude answers the questions that Claude Code asks on its first run.
func seedClaude(l *Launch, env map[string]string) error {
	// It remembers an approved key by the key's last characters.
	const keyTail, maxKeys = 20, 20
	return l.home.edit(claudeState, func(state object) {
		state["hasCompletedOnboarding"] = true
		for _, dir := range []string{l.Config.Workspace, l.Config.StartDir()} {
			state.child("projects").child(dir)["hasTrustDialogAccepted"] = true
		}
		if key := env["ANTHROPIC_API_KEY"]; len(key) >= keyTail {
			keys := state.child("customApiKeyResponses")
			approved, _ := keys["approved"].([]any)
			keys["approved"] = append(slices.Clone(approved[max(0, len(approved)-maxKeys):]), key[len(key)-keyTail:])
		}
	})
}
