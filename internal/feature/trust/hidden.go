package trust

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/wordlist"
	"github.com/cordon/cordon/internal/feature/sanitize"
)

// Hidden is text that an agent reads, and that a person would not see.
type Hidden struct {
	Path string
	Line int
	What string
}

// The files and folders of instructions for agents, apart from those in protected folders.
const (
	instructionNames = `agents.md agents.override.md agent.md claude.md claude.local.md gemini.md qwen.md
		copilot-instructions.md .cursorrules .windsurfrules .clinerules .rules`
	instructionFolders = `/.github/instructions/ /.github/prompts/ /.github/agents/ /.windsurf/ /.clinerules/ /.roo/
		/.continue/ /.kiro/`
)

func isInstructions(name string) bool {
	if wordlist.Has(instructionNames, strings.ToLower(path.Base(name))) {
		return true
	}
	holds := func(folder string) bool { return strings.Contains(name, folder) }
	return isMarkdown(name) && slices.ContainsFunc(strings.Fields(instructionFolders), holds)
}

// hidden searches the instructions, and each file that the survey found, for text that a person would not see.
func (v *survey) hidden() (all []Hidden) {
	const largest = 16 << 20
	for _, name := range v.instructions {
		place := v.resolver.Resolve(name)
		if !v.isInside(place.Path) || !place.Mode.IsRegular() || !place.Exists {
			continue
		}
		err := hostfs.With(place.Path, false, func(entry hostfs.Entry) error {
			data, err := entry.Read(largest)
			all = append(all, hiddenInMarkdown(v.rel(name), data)...)
			return err
		})
		if err != nil {
			all = append(all, Hidden{v.rel(name), 1, "it cannot be checked: " + err.Error()})
		}
	}
	for _, file := range v.sorted() {
		isText := isMarkdown(file.Path)
		switch {
		case isText && file.Content == nil && file.SHA256 != "":
			all = append(all, Hidden{file.Path, 1, "it cannot be checked: " + file.note})
		case file.isSecret:
		case isText:
			all = append(all, hiddenInMarkdown(file.Path, file.Content)...)
		case bytes.IndexByte(file.Content, 0) < 0:
			all = append(all, invisibleCharacters(file.Path, file.Content)...)
		}
	}
	slices.SortStableFunc(all, func(a, b Hidden) int { return strings.Compare(a.Path, b.Path) })
	return all
}

// maxFindings is how many findings of one sort are listed for a file.
const maxFindings = 20

func hiddenInMarkdown(name string, data []byte) []Hidden {
	all := append(invisibleCharacters(name, data), htmlComments(name, data)...)
	slices.SortStableFunc(all, func(a, b Hidden) int { return a.Line - b.Line })
	return all
}

func invisibleCharacters(name string, data []byte) (all []Hidden) {
	for _, found := range sanitize.Find(data) {
		kinds := make([]string, len(found.Kinds))
		for i, kind := range found.Kinds {
			kinds[i] = kind.String()
		}
		what := strings.Join(kinds, ", ")
		if found.Message != "" {
			what += ", which spell: " + found.Message
		}
		all = append(all, Hidden{name, found.Line, what})
	}
	if len(all) > maxFindings {
		all = append(all[:maxFindings], Hidden{name, all[maxFindings].Line, "and more from here on"})
	}
	return all
}

func htmlComments(name string, data []byte) (all []Hidden) {
	const maxShown = 200
	line := 1
	for len(all) <= maxFindings {
		before, after, opens := bytes.Cut(data, []byte("<!--"))
		if !opens {
			break
		}
		comment, after, _ := bytes.Cut(after, []byte("-->"))
		line += bytes.Count(before, []byte("\n"))
		text := strings.Join(strings.Fields(string(comment[:min(len(comment), 100*maxShown)])), " ")
		if len(all) == maxFindings {
			text = "and more from here on"
		} else if len(text) > maxShown {
			text = text[:maxShown] + "..."
		}
		all = append(all, Hidden{name, line, "an HTML comment: " + text})
		line += bytes.Count(comment, []byte("\n"))
		data = after
	}
	return all
}
