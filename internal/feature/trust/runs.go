package trust

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/approvals"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/core/shared/wordlist"
)

// WouldRun returns what a file would run if it had this content, as lines that are safe for a terminal and hold no
// secret. It reads nothing from the disk. For JSON, TOML, git's config and Markdown it picks the commands that it
// recognises, so no line does not mean harmless. Any other file may be a script, and all of it is returned.
func WouldRun(rel string, content []byte) (lines []string) {
	f := &File{Version: approvals.Version{Path: rel}, Content: content, isSecret: paths.IsDotenv(path.Base(rel))}
	if len(content) > maxContent {
		return []string{fmt.Sprintf("(%d bytes: too many to show)", len(content))}
	}
	if isGitConfig(rel) {
		f.part = gitSettings
	}
	f.text = f.part.of(content)
	for _, line := range f.runLines() {
		lines = append(lines, printable.Line(strings.ReplaceAll(line, "\t", "    ")))
	}
	return lines
}

func isGitConfig(name string) bool {
	base := path.Base(name)
	if base == "config" {
		return strings.Contains(name, ".git/") && paths.Match(name, false) == nil
	}
	return wordlist.Has(".gitconfig .gitmodules config.worktree", base)
}

func (f *File) runLines() (lines []string) {
	leaves, isStructured := f.leaves()
	text := strings.TrimPrefix(f.maskedText(), "\ufeff")
	switch {
	case f.isBinary():
		lines = append(lines, fmt.Sprintf("(%d bytes of binary data, which cannot be shown)", len(f.Content)))
	case isStructured && !f.isSecret:
		for _, s := range settingsOf(leaves) {
			if s.runs {
				lines = append(lines, maskTokens(s.key+" runs: "+s.value))
			}
		}
	case isMarkdown(f.Path) && !strings.HasPrefix(text, "#!"):
		for _, command := range markdownCommands(hostfs.PlainText(text)) {
			lines = append(lines, "runs: "+command)
		}
	default:
		for line := range strings.Lines(text) {
			line = strings.TrimRight(line, " \t\r\n")
			if line != "" && (!f.isSecret || !strings.HasSuffix(line, "=[hidden]")) {
				lines = append(lines, line)
			}
		}
	}
	return lines
}

const (
	// commandKeys are the keys whose value is a command line or a program. So is each key that ends in "command".
	commandKeys = `cmd notify apikeyhelper otelheadershelper headershelper awsauthrefresh awscredentialexport
		bash powershell run entry script runner postinstall
		rustc rustdoc rustc-wrapper rustc-workspace-wrapper linker credential-provider browser
		editor pager diff-editor merge-editor program`
	// commandPaths end the paths to such keys, where the key alone says too little.
	commandPaths = `_.source _.path binary.path toolchain.path
		hooks.enter hooks.leave hooks.cd hooks.preinstall hooks.postinstall`
)

// runsSomething reports whether a setting is known to be a command.
func runsSomething(leaf policy.Leaf) bool {
	keys := slices.DeleteFunc(slices.Clone(leaf.Keys), func(key string) bool { return key == "" })
	if len(keys) == 0 {
		return false
	}
	lastTwo := strings.ToLower(strings.Join(keys[max(len(keys)-2, 0):], "."))
	last := strings.ToLower(keys[len(keys)-1])
	isTemplate := func(value string) bool { return strings.Contains(value, "{{") && strings.Contains(value, "exec") }
	switch {
	case strings.HasPrefix(strings.ToLower(keys[0]), "permission") || slices.Contains(keys, "permission"):
		return false // these keys name tools
	case strings.HasSuffix(keys[0], "Command"), keys[0] == "tasks" && len(keys) == 2 && len(leaf.Keys) == 2:
		return true // a dev container's commands, which may be a table; the short form of a mise task
	}
	return wordlist.Has(commandKeys, last) || strings.HasSuffix(last, "command") ||
		wordlist.Has(commandPaths, lastTwo) || slices.ContainsFunc(leaf.Values, isTemplate)
}

// unasked drops the settings that the host does not run by itself. They would lead to the project's own source, and
// each edit of that would void the approval.
func (f *File) unasked(settings []setting) []setting {
	isTask := func(s setting) bool { return strings.HasPrefix(s.key, "tasks.") && !strings.Contains(s.value, "exec(") }
	startsTask := func(s setting) bool {
		return !isTask(s) && (strings.HasSuffix(s.key, ".task") || strings.Contains(s.value, "mise "))
	}
	switch {
	case f.Reason == paths.ProtectionOf("mise.toml") && !slices.ContainsFunc(settings, startsTask):
		return slices.DeleteFunc(settings, isTask)
	case strings.HasSuffix(f.Path, "devcontainer.json"):
		isInContainer := func(s setting) bool { return !strings.HasPrefix(s.key, "initializeCommand") }
		return slices.DeleteFunc(settings, isInContainer)
	case path.Ext(f.Path) == ".code-workspace":
		return slices.DeleteFunc(settings, func(s setting) bool { return strings.HasPrefix(s.key, "launch.") })
	}
	return settings
}

func isYAML(name string) bool { return wordlist.Has(".yaml .yml", path.Ext(name)) }

// withoutFileFilters returns the lines of a hook runner's YAML, except those that only say which files a hook checks.
func withoutFileFilters(text string) (lines []string) {
	inFilter := false
	for line := range strings.Lines(text) {
		key, _, isSetting := strings.Cut(strings.TrimLeft(line, " -"), ":")
		isItem := !isSetting && strings.HasPrefix(strings.TrimSpace(line), "-")
		inFilter = (isSetting && wordlist.Has("glob exclude", key)) || (inFilter && isItem)
		if !inFilter {
			lines = append(lines, line)
		}
	}
	return lines
}
