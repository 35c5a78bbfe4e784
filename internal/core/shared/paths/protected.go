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
	// Live files are acted on by programs that may be running on the host already, such as an agent, an editor, or the
	// shells and tools that those keep starting. To judge a write when the run ends would be too late.
	Live
	// Later names came after the Recent ones. An approval notes each of them that the user was shown.
	Later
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

// AgentReason is why an agent's files in a project are protected.
const AgentReason = "an agent runs its hooks, plugins and servers"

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
	{".gitconfig", "git runs commands that it names", Live},
	{".hg/hgrc", hgReason, Recent | Live}, {".hg/hgrc-not-shared", hgReason, Recent | Live},
	{".hg/sharedpath", pointerReason, Recent | Live},
	{".jj/repo/config.toml", jjReason, Recent | Live}, {".jj/workspace-config.toml", jjReason, Recent | Live},
	{".jj/repo", pointerReason, FileOnly | Recent | Live},

	// Hook runners.
	{".husky", "git runs its hooks", 0},
	{"lefthook*.yml", lefthookReason, Recent}, {".lefthook*.yml", lefthookReason, Recent},
	{"lefthook*.yaml", lefthookReason, Recent}, {".lefthook*.yaml", lefthookReason, Recent},
	{"lefthook*.toml", lefthookReason, Recent}, {".lefthook*.toml", lefthookReason, Recent},
	{"lefthook*.json", lefthookReason, Recent}, {".lefthook*.json", lefthookReason, Recent},
	{"lefthook*.jsonc", lefthookReason, Recent}, {".lefthook*.jsonc", lefthookReason, Recent},
	{".lefthook", lefthookReason, Recent}, {".lefthook-local", lefthookReason, Recent},
	{".config/lefthook", lefthookReason, Recent}, {".config/lefthook-local", lefthookReason, Recent},
	{LefthookRemotes, lefthookReason, Everywhere | Recent | Live}, // it holds git repositories
	{".pre-commit-config.yaml", preCommitReason, Recent}, {".pre-commit-config.yml", preCommitReason, Recent},
	{"prek.toml", preCommitReason, Recent},

	// Shells, and what they load on entering a folder.
	{".bashrc", shellReason, Live}, {".bash_profile", shellReason, Live}, {".bash_login", shellReason, Live},
	{".bash_logout", shellReason, Live}, {".bash_aliases", shellReason, Live}, {".profile", shellReason, Live},
	{".zshrc", shellReason, Live}, {".zshenv", shellReason, Live}, {".zprofile", shellReason, Live},
	{".zlogin", shellReason, Live}, {".zlogout", shellReason, Live},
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
	{".yarn/sdks", "the editor runs its language servers from it", Recent | Live},
	{".pnpmfile.cjs", pnpmReason, Recent}, {".pnpmfile.mjs", pnpmReason, Recent},
	{".cargo/config.toml", cargoReason, Recent | Live}, {".cargo/config", cargoReason, Recent | Live},
	{"rust-toolchain.toml", rustupReason, FileOnly | Recent | Live},
	{"rust-toolchain", rustupReason, FileOnly | Recent | Live},
	{"node_modules/.bin/*", ProgramReason, Program | Everywhere | Recent | Live},

	// Agents.
	{".mcp.json", "agents start the servers that it lists", Live},
	{".claude", AgentReason, Live}, {".codex", AgentReason, Live}, {".agents", AgentReason, Live},
	{".cursor", AgentReason, Live}, {".gemini", AgentReason, Live}, {".opencode", AgentReason, Live},
	{"opencode.json", AgentReason, Live}, {"opencode.jsonc", AgentReason, Live},
	{".windsurf", AgentReason, Recent | Live}, {".devin", AgentReason, Recent | Live},
	{".pi", AgentReason, Recent | Live},
	{".qwen", AgentReason, Later | Live}, {".lsp.json", AgentReason, Later | Live},
	{"tui.json", AgentReason, FileOnly | Later | Live}, {"tui.jsonc", AgentReason, FileOnly | Later | Live},
	{".kiro/hooks", AgentReason, Recent | Live}, {".kiro/settings", AgentReason, Recent | Live},
	{".kiro/agents", AgentReason, Recent | Live}, {".kiro/skills", AgentReason, Recent | Live},
	{".github/hooks", AgentReason, Recent | Live}, {".github/copilot", AgentReason, Recent | Live},
	{".github/agents", AgentReason, Recent | Live}, {".github/skills", AgentReason, Recent | Live},
	{".github/extensions", AgentReason, Recent | Live},
	{".github/mcp.json", AgentReason, Recent | Live}, {".github/lsp.json", AgentReason, Recent | Live},
	{".aider.conf.yml", aiderReason, Recent | Live}, {".aider.model.settings.yml", aiderReason, Recent | Live},

	// Editors.
	{".vscode", editorReason, Live}, {".idea", editorReason, Live},
	{"*.ipr", editorReason, FileOnly | Recent | Live}, {"*.iws", editorReason, FileOnly | Recent | Live},
	{"*.code-workspace", editorReason, Recent | Live}, {".zed", editorReason, Recent | Live},
	{".devcontainer", containerReason, Recent | Live}, {".devcontainer.json", containerReason, Recent | Live},
	{".exrc", vimReason, Recent | Live}, {".vimrc", vimReason, Recent | Live}, {".gvimrc", vimReason, Recent | Live},
	{"_exrc", vimReason, Recent | Live}, {"_vimrc", vimReason, Recent | Live}, {"_gvimrc", vimReason, Recent | Live},
	{".nvim.lua", vimReason, Recent | Live}, {".nvimrc", vimReason, Recent | Live},
	{".lazy.lua", vimReason, Recent | Live},
	{"coc-settings.json", serverReason, Recent | Live}, {".neoconf.json", serverReason, Recent | Live},
	{".nlsp-settings", serverReason, Recent | Live}, {"rust-analyzer.toml", serverReason, Recent | Live},
	{".dir-locals.el", emacsReason, Recent | Live}, {".dir-locals-2.el", emacsReason, Recent | Live},

	// Environments. People give Python's the same names, so a folder is free. The usual names are spelled out, to be
	// found in a folder that cannot be listed.
	{".env", envReason, dotenv}, {".env.local", envReason, dotenv}, {".env.development", envReason, dotenv},
	{".env.production", envReason, dotenv}, {".env.staging", envReason, dotenv}, {".env.test", envReason, dotenv},
	{".env.*", envReason, dotenv},
}

// InertFolder is Live, but no content of InertFile in it can run anything.
const (
	InertFolder = ".vscode"
	InertFile   = "extensions.json"
)

// LiveHooks are the hooks that `git status` and `git fetch` run. Editors and agents call those unasked.
var LiveHooks = []string{"post-index-change", "reference-transaction"}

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
