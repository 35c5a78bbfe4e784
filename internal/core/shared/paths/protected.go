package paths

import (
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

// Protection is a name that stays read-only, because a tool on the host acts on it without being asked.
type Protection struct {
	// Name is one element of a path, in ASCII.
	Name   string
	Reason string
}

const (
	shellReason = "a shell runs it at start"
	agentReason = "an agent runs its hooks, plugins and servers"
	envReason   = "programs load their environment from it"
)

// Protections lists the protected names of a work tree. All other names that start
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

// EnvTemplates end the names of .env files that only document the real file.
var EnvTemplates = []string{"example", "sample", "template", "dist", "defaults", "schema"}

// IsDotenv reports whether a file with this name holds an environment.
func IsDotenv(name string) bool {
	const stem = ".env"
	if len(name) < len(stem) || !strings.EqualFold(name[:len(stem)], stem) {
		return false
	}
	if len(name) == len(stem) {
		return true
	}
	extension := name[strings.LastIndexByte(name, '.')+1:]
	return name[len(stem)] == '.' && !slices.Contains(EnvTemplates, strings.ToLower(extension))
}

// initials has the first byte of each of the Protections, in both cases. It is filled on first use.
var initials struct {
	once sync.Once
	has  [utf8.RuneSelf]bool
}

func fillInitials() {
	for _, protection := range Protections {
		initials.has[strings.ToLower(protection.Name)[0]] = true
		initials.has[strings.ToUpper(protection.Name)[0]] = true
	}
}

// mayBeProtected is a shortcut: ProtectionOf runs for each name in each write, and few start as a protected name does.
// A character beyond ASCII may fold to any letter.
func mayBeProtected(name string) bool {
	initials.once.Do(fillInitials)
	return name != "" && (name[0] >= utf8.RuneSelf || initials.has[name[0]])
}

// ProtectionOf returns why a name in a work tree is protected, or "". It ignores case, as some file systems do.
func ProtectionOf(name string) string {
	if !mayBeProtected(name) {
		return ""
	}
	if IsDotenv(name) {
		return envReason
	}
	name = WithoutLigatures(name)
	for _, protection := range Protections {
		if strings.EqualFold(name, protection.Name) {
			return protection.Reason
		}
	}
	return ""
}
