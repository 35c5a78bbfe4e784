package harmless

import (
	"errors"
	"slices"
	"strings"
)

// agentFormats gives each key its exact type: an agent may drop a whole file, with its deny rules, for one bad value.
func agentFormats() []format {
	return []format{
		{
			files: ".claude/settings.json .claude/settings.local.json", parse: parseJSON, allowed: claudeSettings,
			denials: "permissions/deny", isDenial: isClaudeRule,
		},
		{
			files: ".gemini/settings.json", parse: parseJSON, allowed: geminiSettings,
			denials: "tools/exclude", isDenial: isWord,
		},
		{
			files: ".qwen/settings.json", parse: parseJSONC, allowed: qwenSettings,
			denials: "permissions/deny", isDenial: isClaudeRule,
		},
		{files: "tui.json tui.jsonc", parse: parseJSONC, allowed: opencodeScreen, veto: samePlaceholders},
		{files: ".codex/config.toml", parse: parseTOML, allowed: codexConfig},
		{files: "opencode.json opencode.jsonc", parse: parseJSONC, allowed: opencodeConfig, veto: samePlaceholders},
		{files: ".aider.conf.yml", parse: parseYAML, allowed: aiderConfig},
		{files: ".mcp.json", parse: parseJSONC}, // it restricts nothing, so nothing is lost if it is ignored
	}
}

func claudeSettings() allowlist {
	return slices.Concat(
		allow(oneOf("https://json.schemastore.org/claude-code-settings.json"), `$schema`),
		allow(isFlag, `includeCoAuthoredBy spinnerTipsEnabled alwaysThinkingEnabled showTurnDuration`),
		allow(isWord, `model language`),
		allow(isText, `attribution/commit attribution/pr`),
		allow(isEmptyList, `permissions/allow permissions/ask`),
	)
}

// isClaudeRule takes only forms that are sure to be valid. A "!" would make an exception to earlier rules.
func isClaudeRule(n *node) bool {
	tool, pattern, hasPattern := strings.Cut(n.text, "(")
	if !isString(n) || !hasPattern {
		isBuiltIn := consistsOf(tool, letters) && consistsOf(tool[:1], capitals)
		return isWord(n) && (isBuiltIn || matches("mcp__*", tool) && tool != "mcp__")
	}
	pattern, isClosed := strings.CutSuffix(pattern, ")")
	if !isClosed {
		return false
	}
	switch tool {
	case "Bash":
		command := strings.TrimSuffix(strings.TrimSuffix(pattern, ":*"), " *")
		return consistsOf(command, alphanumeric+" -_./~=") && strings.TrimSpace(command) != ""
	case "Read", "Edit", "Write":
		bare := strings.NewReplacer("**", "x", "/*", "x", "*.", "x").Replace(strings.TrimSuffix(pattern, "*"))
		return consistsOf(bare, alphanumeric+"-_./~")
	case "WebFetch":
		domain, found := strings.CutPrefix(pattern, "domain:")
		return found && consistsOf(domain, alphanumeric+"-.")
	}
	return false
}

func geminiSettings() allowlist {
	return allow(isFlag, `general/vimMode ui/hideBanner ui/hideTips ui/showLineNumbers ui/showMemoryUsage`)
}

// qwenSettings has the version that Qwen Code adds to a file that lacks one.
func qwenSettings() allowlist {
	isCurrent := func(n *node) bool { return isCount(n) && n.text == "4" }
	return slices.Concat(geminiSettings(), allow(isCurrent, `$version`))
}

func opencodeScreen() allowlist {
	return slices.Concat(allow(oneOf("https://opencode.ai/tui.json"), `$schema`), allow(isWord, `theme`))
}

func codexConfig() allowlist {
	return slices.Concat(
		allow(isWord, `model`),
		allow(oneOf("low medium high"), `model_reasoning_effort model_verbosity`),
		allow(isFlag, `hide_agent_reasoning`),
	)
}

func opencodeConfig() allowlist {
	return allow(oneOf("https://opencode.ai/config.json"), `$schema`)
}

// samePlaceholders is for opencode, which puts variables and files into the text before it parses it, also in comments.
func samePlaceholders(old, text string) error {
	before, after := placeholders(old), placeholders(text)
	if !slices.Equal(before, after) || len(after) > 0 && strings.Contains(old+text, `\u`) {
		return errors.New("it changes which variables or files are put into it")
	}
	return nil
}

func placeholders(text string) (found []string) {
	for part := range strings.SplitSeq(text, "}") {
		for _, opening := range []string{"{env:", "{file:"} {
			if start := strings.Index(part, opening); start >= 0 {
				found = append(found, part[start:])
			}
		}
	}
	return found
}

func aiderConfig() allowlist {
	return slices.Concat(
		allow(isFlag, `dark-mode light-mode pretty stream show-diffs vim fancy-input multiline cache-prompts`),
		allow(isCount, `map-tokens max-chat-history-tokens`),
		allow(isWord, `code-theme chat-language commit-language`),
		allow(isColor, `user-input-color tool-output-color tool-error-color tool-warning-color assistant-output-color`),
	)
}

// OnlyAllows reports whether a file is Claude Code's local settings, with only what the user has agreed to there.
// Such a file forbids nothing, so its deletion loosens nothing.
func OnlyAllows(name string, data []byte) bool {
	if !strings.HasSuffix(name, "/.claude/settings.local.json") || len(data) > MaxSize {
		return false
	}
	doc, err := parseJSON(string(data))
	if err != nil || !doc.root.hasOnly("$schema", "permissions", "enabledMcpjsonServers") {
		return false
	}
	permissions := doc.root.members["permissions"]
	return permissions == nil || permissions.hasOnly("allow", "additionalDirectories")
}
