package paths

import "slices"

// restricting lists the files that can forbid a tool something, with a permission rule, a sandbox setting or a hook
// that vetoes an action. Where the name is a folder's, it stands for all that the folder holds.
var restricting = []string{
	".claude/settings.json", ".claude/settings.local.json", ".claude/hooks",
	".codex/config.toml", ".codex/hooks.json", ".codex/hooks", ".codex/rules",
	".gemini/settings.json", ".gemini/hooks", ".gemini/policies",
	".qwen/settings.json", ".qwen/hooks",
	"opencode.json", "opencode.jsonc",
	".cursor/cli.json", ".cursor/hooks.json", ".cursor/hooks", ".cursor/sandbox.json", ".cursor/permissions.json",
	".github/hooks", ".github/copilot/settings.json", ".github/copilot/settings.local.json",
	".windsurf/hooks.json",
	".devin/hooks.json", ".devin/hooks.v1.json", ".devin/config.json", ".devin/config.local.json",
	".kiro/hooks", ".kiro/agents", ".kiro/settings",
	".pi/settings.json", ".pi/extensions",
	"cordon.toml",
}

// Restricts reports whether a path is, or lies in, something that restricts a tool, so that to delete it is to loosen
// the tool. It matches at any depth, and ignores case.
func Restricts(rel string) bool {
	for ; rel != ""; rel, _ = cutLast(rel) {
		if slices.ContainsFunc(restricting, func(pattern string) bool { return endsWith(rel, pattern) }) {
			return true
		}
	}
	return false
}

// RuleFiles are where agents store the user's "always allow" in a project. The others keep it in the home.
var RuleFiles = []string{".claude/settings.local.json", ".qwen/settings.json", ".gemini/policies/auto-saved.toml"}

// IsRuleFile reports whether a path ends in one of RuleFiles.
func IsRuleFile(name string) bool {
	return slices.ContainsFunc(RuleFiles, func(pattern string) bool { return endsWith(name, pattern) })
}
