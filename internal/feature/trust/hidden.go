package trust

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/feature/sanitize"
)

// Hidden is text that an agent reads, and that a person would not see.
type Hidden struct {
	Path string
	Line int
	What string
}

const instructionNames = "agents.md agents.override.md agent.md claude.md claude.local.md gemini.md copilot-instructions.md .cursorrules .windsurfrules .clinerules .rules"

// isInstructions covers the rule files that lie outside protected folders.
func isInstructions(name string) bool {
	return among(instructionNames, strings.ToLower(path.Base(name))) || (isMarkdown(name) && slices.ContainsFunc(
		[]string{"/.github/instructions/", "/.github/prompts/", "/.github/agents/", "/.windsurf/", "/.clinerules/", "/.roo/", "/.continue/", "/.kiro/"},
		func(folder string) bool { return strings.Contains(name, folder) }))
}

// hidden looks through the instructions, and through each file that was found.
func (v *survey) hidden() (all []Hidden) {
	const largest = 16 << 20
	for _, name := range v.instructions {
		place := v.paths.Resolve(name)
		if !v.isOwn(place.Path) || !place.Mode.IsRegular() || !place.Exists {
			continue
		}
		if err := hostfs.With(place.Path, false, func(entry hostfs.Entry) error {
			data, err := entry.Read(largest)
			all = append(all, hiddenIn(v.rel(name), data, true)...)
			return err
		}); err != nil {
			all = append(all, Hidden{v.rel(name), 1, "it cannot be checked: " + err.Error()})
		}
	}
	for _, file := range v.sorted() {
		if isText := isMarkdown(file.Path); isText && file.Content == nil && file.SHA256 != "" {
			all = append(all, Hidden{file.Path, 1, "it cannot be checked: " + file.note})
		} else if !file.isSecret && (isText || bytes.IndexByte(file.Content, 0) < 0) {
			all = append(all, hiddenIn(file.Path, file.Content, isText)...)
		}
	}
	slices.SortStableFunc(all, func(a, b Hidden) int { return strings.Compare(a.Path, b.Path) })
	return all
}

func hiddenIn(name string, data []byte, isMarkdown bool) (all []Hidden) {
	const most, longest = 20, 200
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
	if len(all) > most {
		all = append(all[:most], Hidden{name, all[most].Line, "and more from here on"})
	}
	line, comments := 1, 0
	for rest := data; isMarkdown && comments <= most; comments++ {
		before, after, opens := bytes.Cut(rest, []byte("<!--"))
		if !opens {
			break
		}
		comment, after, _ := bytes.Cut(after, []byte("-->"))
		line += bytes.Count(before, []byte("\n"))
		text := strings.Join(strings.Fields(string(comment[:min(len(comment), 100*longest)])), " ")
		if comments == most {
			text = "and more from here on"
		} else if len(text) > longest {
			text = text[:longest] + "..."
		}
		all = append(all, Hidden{name, line, "an HTML comment: " + text})
		line, rest = line+bytes.Count(comment, []byte("\n")), after
	}
	slices.SortStableFunc(all, func(a, b Hidden) int { return a.Line - b.Line })
	return all
}
