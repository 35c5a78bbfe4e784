package paths

import "strings"

// Format is how a file that may hold credentials is read.
type Format uint8

// The formats.
const (
	// NoFormat is for any other file.
	NoFormat Format = iota
	DotenvFormat
	GitConfigFormat
	ShellFormat
	NpmrcFormat
	YarnrcFormat
	// INIFormat is what Python's configparser reads.
	INIFormat
	PropertiesFormat
	NetrcFormat
	PgpassFormat
	// URLListFormat has one URL on each line.
	URLListFormat
	HCLFormat
	JSONFormat
	TOMLFormat
	YAMLFormat
	XMLFormat
	// KeyFormat is for keys and certificates, in PEM or any other form.
	KeyFormat
	// OpaqueFormat is secret as a whole.
	OpaqueFormat
)

// CredentialFormat returns the format of the file at a path, if people keep credentials under that name.
// It allocates nothing, as each file of a workspace is put to it.
func CredentialFormat(name string) Format {
	dir, base := cutLast(name)
	if len(base) > 2 && base[0] == '#' && base[len(base)-1] == '#' {
		base = base[1 : len(base)-1] // Emacs's autosave
	}
	return formatOf(dir, strings.TrimRight(base, "~"), true)
}

// MayBeMasked reports whether a file may get a mask for its own name's sake. That includes git's reflogs, into which
// `git pull` copies its URL.
func MayBeMasked(name string) bool {
	return CredentialFormat(name) != NoFormat || strings.HasSuffix(name, "/logs/HEAD") ||
		strings.Contains(name, "/logs/refs/")
}

// formatOf looks at the last word of a name first, which rules out most files in one step.
func formatOf(dir, base string, mayBeCopy bool) Format {
	var buffer [len("git-credentials")]byte
	dot := strings.LastIndexByte(base, '.')
	stem, last := base[:max(dot, 0)], buffer[:0]
	if word := base[dot+1:]; len(word) <= len(buffer) {
		for i := range len(word) {
			last = append(last, lowerCase(word[i]))
		}
	}
	switch string(last) {
	case "bak", "backup", "old", "orig", "save":
		if mayBeCopy && stem != "" {
			return formatOf(dir, stem, false)
		}
	case "swp", "swo", "swn", "un": // Vim's swap and undo files
		isSwap := mayBeCopy && strings.HasPrefix(stem, ".") &&
			(formatOf(dir, stem, false) != NoFormat || formatOf(dir, stem[1:], false) != NoFormat)
		return only(isSwap, OpaqueFormat)
	case "example", "sample", "template", "dist", "defaults", "schema":
		return NoFormat
	case "env", "flaskenv":
		return only(dot >= 0, DotenvFormat)
	case "npmrc":
		return NpmrcFormat
	case "yarnrc":
		return YarnrcFormat
	case "netrc", "_netrc":
		return NetrcFormat
	case "pypirc":
		return INIFormat
	case "condarc":
		return YAMLFormat
	case "pgpass":
		return PgpassFormat
	case "git-credentials":
		return only(dot >= 0, URLListFormat)
	case "gitconfig":
		return GitConfigFormat
	case "tfvars", "terraformrc":
		return only(dot >= 0, HCLFormat)
	case "tfstate", "dockercfg":
		return only(dot >= 0, JSONFormat)
	case "pem", "key", "p8", "p12", "pfx", "jks", "keystore", "ppk":
		return only(dot >= 0, KeyFormat)
	case "json", "jsonc":
		if isCredentialJSON(dir, stem) {
			return JSONFormat
		}
	case "toml":
		if isCredentialTOML(dir, stem) {
			return TOMLFormat
		}
	case "yml", "yaml":
		if fitsAny(stem, ".yarnrc", ".aider.conf") {
			return YAMLFormat
		}
	case "xml", "config", "worktree", "conf", "ini", "properties", "credentials":
		if format := formatOfSettings(dir, base); format != NoFormat {
			return format
		}
	}
	return formatByStart(base)
}

// formatByStart knows the names that people add to, as in .env.local and id_rsa_work.
func formatByStart(base string) Format {
	switch {
	case base == "" || (base[0] != '.' && lowerCase(base[0]) != 'i'):
		return NoFormat
	case fits(".envrc*", base):
		return ShellFormat
	case fitsAny(base, ".env.*", ".env-*", ".env_*", ".dev.vars*"):
		isTemplate := fitsAny(base, ".env-example", ".env_example", ".env-sample", ".env_sample", ".env-template")
		return only(!isTemplate, DotenvFormat)
	}
	isKey := fitsAny(base, "id_rsa*", "id_dsa*", "id_ecdsa*", "id_ed25519*") && !strings.Contains(base, ".")
	return only(isKey, KeyFormat)
}

func isCredentialJSON(dir, stem string) bool {
	_, folder := cutLast(dir)
	switch {
	case fitsAny(stem, "*.tfvars", "credentials.tfrc", "auth", "credentials", "*-credentials", "*_credentials",
		".credentials", "secrets", "client_secret*", "service-account*", "service_account*", "serviceaccount*",
		"*-service-account", "*_service_account", "*-key", "gha-creds-*", "local.settings",
		"mcp", "*.mcp", "mcp_config", "mcp-config", "*mcp_settings", "claude_desktop_config", ".claude", "opencode",
		"mcp-auth", "mcp-oauth-tokens"):
		return true
	case fitsAny(folder, ".claude", ".gemini", ".cursor", ".qwen", ".zed", ".vscode"):
		return fitsAny(stem, "settings*", "oauth_creds", "cli", "cli-config", "environment")
	}
	return (fits("config", stem) && fitsAny(folder, ".docker", ".continue", ".copilot")) ||
		fits("mcp-oauth-config", folder) || strings.Contains(stem, "-firebase-adminsdk-")
}

func isCredentialTOML(dir, stem string) bool {
	_, folder := cutLast(dir)
	return fitsAny(stem, "bunfig", ".bunfig", "uv", "credentials", "secrets", "auth") ||
		(fits("config", stem) && fitsAny(folder, ".codex", ".cargo"))
}

func formatOfSettings(dir, base string) Format {
	parent, folder := cutLast(dir)
	switch {
	case fitsAny(base, "settings.xml", "settings-security.xml", "nuget.config"):
		return XMLFormat
	case fitsAny(base, "pip.conf", "pip.ini"):
		return INIFormat
	case fits("gradle.properties", base):
		return PropertiesFormat
	case fits("credentials", base) && fitsAny(folder, ".cargo", "cargo"):
		return TOMLFormat
	case fits("credentials", base):
		return only(fits(".aws", folder), INIFormat)
	case !fitsAny(base, "config", "config.worktree"):
		return NoFormat
	}
	// The folder is a git folder, or lies in the modules or worktrees of one.
	isGits := fitsAny(folder, "*.git", ".bare")
	for !isGits && parent != "" {
		parent, folder = cutLast(parent)
		_, above := cutLast(parent)
		isGits = fitsAny(folder, "modules", "worktrees") && fitsAny(above, "*.git", ".bare")
	}
	// A branch may be called config too.
	isRef := strings.Contains(dir, "/refs/heads") || strings.Contains(dir, "/refs/remotes") ||
		strings.Contains(dir, "/refs/tags")
	return only(isGits && !isRef, GitConfigFormat)
}

func only(isSo bool, format Format) Format {
	if isSo {
		return format
	}
	return NoFormat
}

func fitsAny(element string, patterns ...string) bool {
	for _, pattern := range patterns {
		if fits(pattern, element) {
			return true
		}
	}
	return false
}

func lowerCase(b byte) byte {
	if 'A' <= b && b <= 'Z' {
		return b + 'a' - 'A'
	}
	return b
}

// HoldsDependencies reports whether a folder with this name is left out of the search for credential files. Only the
// name may count, as a command can forge any file that marks a folder.
func HoldsDependencies(name string) bool {
	switch name {
	case "node_modules", "bower_components", "jspm_packages", ".pnpm-store", "site-packages", "dist-packages",
		"__pycache__", "__pypackages__", ".venv", ".tox", ".nox", ".mypy_cache", ".pytest_cache", ".ruff_cache":
		return true
	}
	return false
}

// MaxCredentialFile is the size of the largest file that gets a copy with placeholders.
const MaxCredentialFile = 1 << 20
