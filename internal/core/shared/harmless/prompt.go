package harmless

import (
	"errors"
	"slices"
	"strings"
)

// An agent only reads these, as it does AGENTS.md. Commands, skills and subagents can run shell lines or grant tools.
const (
	promptFolders = `.claude/rules .cursor/rules .windsurf/rules .kiro/steering .kiro/specs .qwen/rules`
	promptFiles   = `.claude/claude.md .claude/claude.local.md .gemini/gemini.md .gemini/styleguide.md .codex/agents.md
		.qwen/qwen.md .qwen/project_summary.md`
	promptKeys = `name title description globs paths alwaysApply trigger inclusion fileMatchPattern`
)

// isPrompt wants exactly one hidden folder in the path, or else .claude/commands/.cursor/rules/a.md would pass.
func isPrompt(names []string) bool {
	isHidden := func(name string) bool { return strings.HasPrefix(name, ".") }
	if len(names) > 3 && names[0] == ".claude" && names[1] == "worktrees" {
		names = names[3:]
	}
	start := slices.IndexFunc(names, isHidden)
	if start < 0 || len(names)-start < 2 || slices.ContainsFunc(names[start+1:], isHidden) {
		return false
	}
	top := names[start] + "/" + names[start+1]
	if len(names)-start == 2 {
		return isListed(top, promptFiles)
	}
	return isListed(top, promptFolders) && isListed(names[len(names)-1], "*.md *.mdc")
}

// checkPrompt checks the front matter by its lines, since Cursor's is not valid YAML.
func checkPrompt(_, text string) error {
	rest, hasFrontMatter := strings.CutPrefix(strings.TrimLeft(text, byteOrderMark+" \t\n"), "---")
	if !hasFrontMatter {
		return nil
	}
	// A word after the dashes picks a language, and some readers run "---js".
	language, rest, _ := strings.Cut(rest, "\n")
	isPlain := strings.TrimSpace(language) == ""
	hasKey := false
	for line := range strings.Lines(rest) {
		line = strings.TrimRight(line, " \t\n")
		if line == "---" {
			break
		}
		key, _, hasColon := strings.Cut(line, ":")
		switch {
		case strings.Contains(line, "!!"): // a YAML tag
			isPlain = false
		case line == "", line[0] == '#', hasKey && (line[0] == ' ' || line[0] == '-'):
		case !hasColon || !consistsOf(key, alphanumeric+"-_"):
			isPlain = false
		case !isListed(key, promptKeys):
			return aboutKey("sets", key)
		default:
			hasKey = true
		}
	}
	if !isPlain {
		return errors.New("its front matter is not plain")
	}
	return nil
}
