package policy

import (
	"slices"
	"strings"
)

// Protection is a name that stays read-only because a host tool acts on it unasked.
type Protection struct {
	Name   string
	Reason string
}

const (
	shellReason = "a shell runs it at start"
	agentReason = "an agent runs its hooks, plugins and servers"
	envReason   = "programs load their environment from it"
)

// Protections lists the protected names of a work tree. Names that start
// with ".env." are protected too; see ProtectionOf.
var Protections = []Protection{
	{".gitmodules", "git fetches what it names"},
	{".gitconfig", "git runs commands that it names"},
	{".husky", "git runs its hooks"},
	{".bashrc", shellReason}, {".bash_profile", shellReason}, {".bash_login", shellReason},
	{".bash_logout", shellReason}, {".bash_aliases", shellReason}, {".profile", shellReason},
	{".zshrc", shellReason}, {".zshenv", shellReason}, {".zprofile", shellReason},
	{".zlogin", shellReason}, {".zlogout", shellReason},
	{".envrc", "direnv runs it on entering the folder"},
	{".mcp.json", "agents start the servers that it lists"},
	{"cordon.toml", "it is the next run's policy"},
	{".claude", agentReason}, {".codex", agentReason}, {".agents", agentReason},
	{".cursor", agentReason}, {".gemini", agentReason}, {".opencode", agentReason},
	{"opencode.json", agentReason}, {"opencode.jsonc", agentReason},
	{".vscode", "the editor runs its tasks"},
	{".idea", "the editor runs its tasks"},
	{".env", envReason}, {".env.local", envReason}, {".env.development", envReason},
	{".env.production", envReason}, {".env.staging", envReason}, {".env.test", envReason},
}

// GitProtections lists the protected names of a git directory.
var GitProtections = []Protection{
	{"hooks", "git runs its hooks"},
	{"config", "git runs commands that it names"},
	{"config.worktree", "git runs commands that it names"},
	{"commondir", "it tells git where its config and hooks are"},
	{"gitdir", "it tells which work tree the repository belongs to"},
}

// envTemplates end the names of .env files that only document the real one.
var envTemplates = []string{"example", "sample", "template", "dist", "defaults", "schema"}

// ProtectionOf returns why a name in a work tree is protected, or "". Case is
// ignored, as some file systems ignore it.
func ProtectionOf(name string) string {
	const envPrefix = ".env."
	if len(name) > len(envPrefix) && strings.EqualFold(name[:len(envPrefix)], envPrefix) {
		if slices.Contains(envTemplates, strings.ToLower(name[strings.LastIndexByte(name, '.')+1:])) {
			return ""
		}
		return envReason
	}
	for _, protection := range Protections {
		if strings.EqualFold(name, protection.Name) {
			return protection.Reason
		}
	}
	return ""
}
