package trust

import (
	"bytes"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/core/shared/wordlist"
	"github.com/cordon/cordon/internal/feature/formats"
	"github.com/cordon/cordon/internal/feature/secret"
)

func (f *File) leaves() (leaves []policy.Leaf, isStructured bool) {
	name := f.Path
	if strings.HasSuffix("/"+name, "/.cargo/config") {
		name += ".toml"
	}
	if f.part != whole || !wordlist.Has(".json .jsonc .toml .code-workspace", path.Ext(name)) {
		return nil, false
	}
	leaves, err := formats.Leaves(name, f.Content)
	return leaves, err == nil
}

// setting is a policy.Leaf as it is shown to a person. A command and its "args" make one setting.
type setting struct {
	key, value string
	words      []string
	runs       bool
}

func settingsOf(leaves []policy.Leaf) (settings []setting) {
	for i, leaf := range leaves {
		words := make([]string, len(leaf.Values))
		for i, value := range leaf.Values {
			words[i] = printable.ShellWord(value)
		}
		last := len(leaf.Keys) - 1
		isArgs := i > 0 && leaf.Keys[last] == "args" &&
			slices.Equal(leaves[i-1].Keys, append(leaf.Keys[:last:last], "command"))
		if isArgs {
			command := &settings[len(settings)-1]
			command.value += " " + strings.Join(words, " ")
			command.words = slices.Concat(command.words, leaf.Values)
			continue
		}
		s := setting{words: leaf.Values, runs: runsSomething(leaf)}
		isListItem := func(key string) bool { return key == "" }
		s.key = strings.Join(slices.DeleteFunc(slices.Clone(leaf.Keys), isListItem), ".")
		switch {
		case !leaf.IsList:
			s.value = leaf.Values[0]
		case s.runs:
			s.value = strings.Join(words, " ")
		default:
			s.value = "[" + strings.Join(words, ", ") + "]"
		}
		settings = append(settings, s)
	}
	return settings
}

// maskedText returns the text with every secret hidden that Cordon can recognise. It is what the prompt shows,
// and what is stored for a later diff.
func (f *File) maskedText() string {
	if f.isBinary() {
		return ""
	}
	var out strings.Builder
	for line := range strings.Lines(f.text) {
		name, _, isSetting := strings.Cut(line, "=")
		name = strings.TrimSpace(strings.TrimPrefix(name, "\ufeff"))
		variable := strings.TrimSpace(strings.TrimPrefix(name, "export "))
		isPlainName := len(variable) <= 40 && strings.Trim(variable, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == ""
		switch {
		case f.isSecret && (paths.IsLoaderVariable(variable) || variable == "PATH"):
			out.WriteString(line)
		case f.isSecret && (!isSetting || !isPlainName):
			if text := strings.TrimSpace(line); text != "" && text[0] != '#' {
				out.WriteString("[a hidden line that is no plain setting, and may be a command]\n")
			}
		case f.isSecret && (strings.Contains(line, "$(") || strings.Contains(line, "`")):
			out.WriteString(variable + "=[hidden, and a shell would run a command in it]\n")
		case f.isSecret || (f.part == gitSettings && strings.HasSuffix(variable, ".extraheader")):
			out.WriteString(variable + "=[hidden]\n")
		default:
			out.WriteString(line)
		}
	}
	return maskTokens(out.String())
}

// maskTokens hides API tokens. It replaces only whole words with no shell syntax, so that no code can pass for a
// token and be hidden.
func maskTokens(text string) string {
	const shortest = 20
	if len(secret.Leaks(text)) == 0 {
		return text
	}
	var swaps []string
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool {
		return printable.ShellWord(string(r)) != string(r) || strings.ContainsRune("/:=@,.", r)
	}) {
		if len(word) >= shortest && len(secret.Leaks(word)) > 0 {
			swaps = append(swaps, word, word[:4]+"[hidden]")
		}
	}
	return strings.NewReplacer(swaps...).Replace(text)
}

// Summary returns what a file would run, escaped for a terminal. It shows a config file or a script in full.
func (f *File) Summary() string {
	var lines []string
	for link := range strings.Lines(f.Links) {
		lines = append(lines, "links to "+strings.TrimSuffix(link, "\n"))
	}
	if f.isSecret && !paths.IsDotenv(path.Base(f.Path)) {
		lines = append(lines, "(what it would run is hidden, as it leads to a .env file; read it yourself)")
	}
	leaves, isStructured := f.leaves()
	text := strings.ReplaceAll(strings.TrimPrefix(f.maskedText(), "\ufeff"), "\r\n", "\n")
	switch {
	case f.note != "":
		lines = append(lines, "("+f.note+")")
	case isStructured && !f.isSecret && !f.isRun:
		for _, s := range settingsOf(leaves) {
			if s.runs {
				lines = append(lines, maskTokens(s.key+" runs: "+s.value))
			} else {
				lines = append(lines, maskTokens(s.key+" = "+s.value))
			}
		}
	case f.isBinary():
		lines = append(lines, fmt.Sprintf("(%d bytes of binary data, which cannot be shown)", len(f.Content)))
	case text == "":
		lines = append(lines, fmt.Sprintf("(%d bytes, and no text to show)", len(f.Content)))
	case isMarkdown(f.Path) && !f.Executable && !f.isRun && strings.HasPrefix(f.Reason, "an agent"):
		if front := frontMatter(text); front != "" {
			lines = append(lines, strings.Split(front, "\n")...)
		}
		for _, command := range markdownCommands(hostfs.PlainText(text)) {
			lines = append(lines, "runs: "+command)
		}
		lines = append(lines, "(instructions for an agent, "+strconv.Itoa(strings.Count(text, "\n"))+" lines)")
	default:
		// Blank lines could push a command off the screen.
		isBlank := func(line string) bool { return strings.TrimSpace(line) == "" }
		lines = append(lines, slices.DeleteFunc(strings.Split(text, "\n"), isBlank)...)
	}
	for i, line := range lines {
		lines[i] = printable.Line(strings.ReplaceAll(line, "\t", "    ")) + "\n"
	}
	return strings.Join(lines, "")
}

// Diff returns what has changed since a file's latest approval, escaped for a terminal. If no diff can be made, it
// returns the Summary.
func (s *Store) Diff(f *File) string {
	old, err := s.approvals.Text(*f.Earlier)
	now := f.maskedText()
	if err != nil || f.Links != f.Earlier.Links || now == "" {
		if f.Earlier.Links != "" && f.Links != f.Earlier.Links {
			earlier := "linked to " + strings.Join(strings.Fields(f.Earlier.Links), ", ")
			return printable.Line(earlier) + "\n" + f.Summary()
		}
		return f.Summary()
	}
	text := ""
	if f.Executable != f.Earlier.Executable {
		text = "executable is now " + strconv.FormatBool(f.Executable) + "\n"
	}
	if _, hunks, differs := bytes.Cut(diff.Diff("a", old, "b", []byte(now)), []byte("+++ b\n")); differs {
		return text + printable.Lines(strings.ReplaceAll(string(hunks), "\r\n", "\\r\n"))
	}
	if f.SHA256 != f.Earlier.SHA256 {
		text += "(only what is hidden has changed)\n"
	}
	return text
}
