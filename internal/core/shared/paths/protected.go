package paths

import (
	"slices"
	"strings"
)

// Protection names files that a tool on the host acts on without being asked.
type Protection struct {
	// Name is the last elements of a path, in ASCII. The very last may hold one *, which stands for any text. If Name
	// is a folder, all that it holds is protected.
	Name   string
	Reason string
	Traits Traits
}

// Traits are the ways in which a Protection differs from the usual.
type Traits uint8

// The traits.
const (
	// Fixed files are Cordon's own. A change to one is refused, and never held.
	Fixed Traits = 1 << iota
	// FileOnly leaves a folder of that name free.
	FileOnly
	// Dotenv narrows the name to what IsDotenv accepts.
	Dotenv
	// Program narrows the name to what IsShadowed accepts.
	Program
	// Everywhere holds in folders of installed packages and in git directories too.
	Everywhere
	// Recent names were not in the first release's table, so the approvals that it stored say nothing about them.
	Recent
)

// Has reports whether the Protection has a trait.
func (p *Protection) Has(trait Traits) bool { return p.Traits&trait != 0 }

// Sample returns a relative path at which the Protection covers a regular file. Samples may collide, so try each in a
// folder of its own.
func (p *Protection) Sample() string {
	if p.Has(Program) {
		return strings.Replace(p.Name, "*", "git", 1)
	}
	return strings.Replace(p.Name, "*", "x", 1)
}

const (
	shellReason     = "a shell runs it at start"
	agentReason     = "an agent runs its hooks, plugins and servers"
	aiderReason     = "an agent, aider, takes its commands and servers from it"
	envReason       = "programs load their environment from it"
	editorReason    = "the editor runs its tasks"
	vimReason       = "Vim or Neovim runs it at start"
	serverReason    = "the editor's language servers run the programs that it names"
	emacsReason     = "Emacs evaluates it on opening a file"
	containerReason = "the editor runs its commands when it opens the dev container"
	lefthookReason  = "lefthook runs it from git's hooks"
	preCommitReason = "pre-commit runs its commands from git's hooks"
	miseReason      = "mise loads it on entering the folder"
	yarnReason      = "every yarn command loads it"
	pnpmReason      = "pnpm runs it at each install"
	cargoReason     = "Cargo runs the programs that it names"
	rustupReason    = "it chooses the program that runs as cargo"
	hgReason        = "hg runs the hooks and extensions that it names"
	jjReason        = "jj runs the commands that it names"
	pointerReason   = "it chooses whose config the repository runs with"
)

// ProgramReason is why a program in node_modules/.bin is protected.
const ProgramReason = "hooks and package scripts would run it in place of the real program"

// LefthookRemotes is the folder, in a git directory's info, where lefthook keeps the shared configs that it fetched.
const LefthookRemotes = "lefthook-remotes"

// Protections lists the protected names of a work tree. Each holds at any depth. What ordinary work edits every day is
// left out, such as package.json, a Makefile and mise's task files, which run only when they are asked for.
var Protections = []Protection{
	// Cordon.
	{"cordon.toml", "it is the next run's policy", Fixed},
	{LockFile, "it chooses the programs in the podman image", Fixed},

	// Version control.
	{".gitmodules", "git fetches what it names", 0},
	{".gitconfig", "git runs commands that it names", 0},
	{".hg/hgrc", hgReason, Recent}, {".hg/hgrc-not-shared", hgReason, Recent},
	{".hg/sharedpath", pointerReason, Recent},
	{".jj/repo/config.toml", jjReason, Recent}, {".jj/workspace-config.toml", jjReason, Recent},
	{".jj/repo", pointerReason, FileOnly | Recent},

	// Hook runners.
	{".husky", "git runs its hooks", 0},
	{"lefthook*.yml", lefthookReason, Recent}, {".lefthook*.yml", lefthookReason, Recent},
	{"lefthook*.yaml", lefthookReason, Recent}, {".lefthook*.yaml", lefthookReason, Recent},
	{"lefthook*.toml", lefthookReason, Recent}, {".lefthook*.toml", lefthookReason, Recent},
	{"lefthook*.json", lefthookReason, Recent}, {".lefthook*.json", lefthookReason, Recent},
	{"lefthook*.jsonc", lefthookReason, Recent}, {".lefthook*.jsonc", lefthookReason, Recent},
	{".lefthook", lefthookReason, Recent}, {".lefthook-local", lefthookReason, Recent},
	{".config/lefthook", lefthookReason, Recent}, {".config/lefthook-local", lefthookReason, Recent},
	{LefthookRemotes, lefthookReason, Everywhere | Recent},
	{".pre-commit-config.yaml", preCommitReason, Recent}, {".pre-commit-config.yml", preCommitReason, Recent},
	{"prek.toml", preCommitReason, Recent},

	// Shells, and what they load on entering a folder.
	{".bashrc", shellReason, 0}, {".bash_profile", shellReason, 0}, {".bash_login", shellReason, 0},
	{".bash_logout", shellReason, 0}, {".bash_aliases", shellReason, 0}, {".profile", shellReason, 0},
	{".zshrc", shellReason, 0}, {".zshenv", shellReason, 0}, {".zprofile", shellReason, 0},
	{".zlogin", shellReason, 0}, {".zlogout", shellReason, 0},
	{".envrc", "direnv runs it on entering the folder", 0},
	{"mise.toml", miseReason, Recent}, {"mise.*.toml", miseReason, Recent},
	{".mise.toml", miseReason, Recent}, {".mise.*.toml", miseReason, Recent},
	{"mise/config.toml", miseReason, Recent}, {"mise/config.*.toml", miseReason, Recent},
	{".mise/config.toml", miseReason, Recent}, {".mise/config.*.toml", miseReason, Recent},
	{"mise/conf.d", miseReason, Recent}, {".mise/conf.d", miseReason, Recent},
	{".miserc.toml", miseReason, Recent}, {".config/miserc.toml", miseReason, Recent},
	{".miserc.*.toml", miseReason, Recent}, {".config/miserc.*.toml", miseReason, Recent},
	{".rtx.toml", miseReason, Recent}, {".rtx.*.toml", miseReason, Recent},
	{".tool-versions", miseReason, Recent},

	// Package managers.
	{".yarnrc", yarnReason, Recent}, {".yarnrc.yml", yarnReason, Recent},
	{".yarn/releases", yarnReason, Recent}, {".yarn/plugins", yarnReason, Recent},
	{".yarn/sdks", "the editor runs its language servers from it", Recent},
	{".pnpmfile.cjs", pnpmReason, Recent}, {".pnpmfile.mjs", pnpmReason, Recent},
	{".cargo/config.toml", cargoReason, Recent}, {".cargo/config", cargoReason, Recent},
	{"rust-toolchain.toml", rustupReason, FileOnly | Recent}, {"rust-toolchain", rustupReason, FileOnly | Recent},
	{"node_modules/.bin/*", ProgramReason, Program | Everywhere | Recent},

	// Agents.
	{".mcp.json", "agents start the servers that it lists", 0},
	{".claude", agentReason, 0}, {".codex", agentReason, 0}, {".agents", agentReason, 0},
	{".cursor", agentReason, 0}, {".gemini", agentReason, 0}, {".opencode", agentReason, 0},
	{"opencode.json", agentReason, 0}, {"opencode.jsonc", agentReason, 0},
	{".windsurf", agentReason, Recent}, {".devin", agentReason, Recent}, {".pi", agentReason, Recent},
	{".kiro/hooks", agentReason, Recent}, {".kiro/settings", agentReason, Recent},
	{".kiro/agents", agentReason, Recent}, {".kiro/skills", agentReason, Recent},
	{".github/hooks", agentReason, Recent}, {".github/copilot", agentReason, Recent},
	{".github/agents", agentReason, Recent}, {".github/skills", agentReason, Recent},
	{".github/extensions", agentReason, Recent},
	{".github/mcp.json", agentReason, Recent}, {".github/lsp.json", agentReason, Recent},
	{".aider.conf.yml", aiderReason, Recent}, {".aider.model.settings.yml", aiderReason, Recent},

	// Editors.
	{".vscode", editorReason, 0}, {".idea", editorReason, 0},
	{"*.ipr", editorReason, FileOnly | Recent}, {"*.iws", editorReason, FileOnly | Recent},
	{"*.code-workspace", editorReason, Recent}, {".zed", editorReason, Recent},
	{".devcontainer", containerReason, Recent}, {".devcontainer.json", containerReason, Recent},
	{".exrc", vimReason, Recent}, {".vimrc", vimReason, Recent}, {".gvimrc", vimReason, Recent},
	{"_exrc", vimReason, Recent}, {"_vimrc", vimReason, Recent}, {"_gvimrc", vimReason, Recent},
	{".nvim.lua", vimReason, Recent}, {".nvimrc", vimReason, Recent}, {".lazy.lua", vimReason, Recent},
	{"coc-settings.json", serverReason, Recent}, {".neoconf.json", serverReason, Recent},
	{".nlsp-settings", serverReason, Recent}, {"rust-analyzer.toml", serverReason, Recent},
	{".dir-locals.el", emacsReason, Recent}, {".dir-locals-2.el", emacsReason, Recent},

	// Environments. People give Python's the same names, so a folder is free. The usual names are spelled out, to be
	// found in a folder that cannot be listed.
	{".env", envReason, dotenv}, {".env.local", envReason, dotenv}, {".env.development", envReason, dotenv},
	{".env.production", envReason, dotenv}, {".env.staging", envReason, dotenv}, {".env.test", envReason, dotenv},
	{".env.*", envReason, dotenv},
}

const dotenv = Dotenv | FileOnly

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
