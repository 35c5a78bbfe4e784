package paths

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
// with ".env." are protected too; see IsDotenv.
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
	{LockFile, "it chooses the programs in the podman image"},
	{".claude", agentReason}, {".codex", agentReason}, {".agents", agentReason},
	{".cursor", agentReason}, {".gemini", agentReason}, {".opencode", agentReason},
	{"opencode.json", agentReason}, {"opencode.jsonc", agentReason},
	{".vscode", "the editor runs its tasks"},
	{".idea", "the editor runs its tasks"},
	{".env", envReason}, {".env.local", envReason}, {".env.development", envReason},
	{".env.production", envReason}, {".env.staging", envReason}, {".env.test", envReason},
}

// EnvTemplates end the names of .env files that only document the real one.
var EnvTemplates = []string{"example", "sample", "template", "dist", "defaults", "schema"}

// IsDotenv reports whether a file of that name holds an environment.
func IsDotenv(name string) bool {
	const stem = ".env"
	if len(name) < len(stem) || !strings.EqualFold(name[:len(stem)], stem) {
		return false
	}
	return len(name) == len(stem) ||
		(name[len(stem)] == '.' && !slices.Contains(EnvTemplates, strings.ToLower(name[strings.LastIndexByte(name, '.')+1:])))
}

// WithoutLigature spells out the one ligature that a protected name could hold. A Mac's disk takes it for its letters, and EqualFold does not.
func WithoutLigature(name string) string { return strings.ReplaceAll(name, "\ufb01", "fi") }

// ProtectionOf returns why a name in a work tree is protected, or "". Case is
// ignored, as some file systems ignore it.
func ProtectionOf(name string) string {
	// This runs for each name in each write, and few start as a protected one does.
	if name == "" || !strings.ContainsRune(".cCoO", rune(name[0])) {
		return ""
	}
	if IsDotenv(name) {
		return envReason
	}
	name = WithoutLigature(name)
	for _, protection := range Protections {
		if strings.EqualFold(name, protection.Name) {
			return protection.Reason
		}
	}
	return ""
}
