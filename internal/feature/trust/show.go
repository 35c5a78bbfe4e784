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
	"github.com/cordon/cordon/internal/feature/formats"
	"github.com/cordon/cordon/internal/feature/secret"
)

func (f *File) leaves() (leaves []policy.Leaf, isStructured bool) {
	if f.part != whole || !among(".json .jsonc .toml", path.Ext(f.Path)) {
		return nil, false
	}
	leaves, err := formats.Leaves(f.Path, f.Content)
	return leaves, err == nil
}

// setting is a leaf for people: a command has its arguments with it.
type setting struct {
	key, value string
	words      []string
	runs       bool
}

const commandKeys = "command cmd notify apikeyhelper otelheadershelper headershelper awsauthrefresh awscredentialexport"

func settingsOf(leaves []policy.Leaf) (settings []setting) {
	for i, leaf := range leaves {
		words := make([]string, len(leaf.Values))
		for i, value := range leaf.Values {
			words[i] = printable.ShellWord(value)
		}
		last := len(leaf.Keys) - 1
		isArgs := i > 0 && leaf.Keys[last] == "args" && slices.Equal(leaves[i-1].Keys, append(leaf.Keys[:last:last], "command"))
		if isArgs {
			command := &settings[len(settings)-1]
			command.value, command.words = command.value+" "+strings.Join(words, " "), slices.Concat(command.words, leaf.Values)
			continue
		}
		s := setting{words: leaf.Values, runs: among(commandKeys, strings.ToLower(leaf.Keys[len(leaf.Keys)-1]))}
		s.key = strings.Join(slices.DeleteFunc(slices.Clone(leaf.Keys), func(key string) bool { return key == "" }), ".")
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

// keptText returns the text that is kept for a later diff, and so holds no secret that Cordon can tell.
func (f *File) keptText() string {
	if f.isBinary() {
		return ""
	}
	var out strings.Builder
	for line := range strings.Lines(f.text) {
		name, _, isSetting := strings.Cut(line, "=")
		variable := strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(strings.TrimPrefix(name, "\ufeff")), "export "))
		switch {
		case f.isSecret && (paths.IsLoaderVariable(variable) || variable == "PATH"):
			out.WriteString(line)
		case f.isSecret && (!isSetting || len(variable) > 40 || strings.Trim(variable, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") != ""):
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
	return withoutTokens(out.String())
}

// withoutTokens replaces only whole words, which can hide no code.
func withoutTokens(text string) string {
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

// Summary returns what a file would run, escaped. All of a config file or a script is in it.
func (f *File) Summary() string {
	var lines []string
	for link := range strings.Lines(f.Links) {
		lines = append(lines, "links to "+strings.TrimSuffix(link, "\n"))
	}
	if f.isSecret && !paths.IsDotenv(path.Base(f.Path)) {
		lines = append(lines, "(what it would run is hidden, as it leads to a .env file; read it yourself)")
	}
	leaves, isStructured := f.leaves()
	switch text := strings.ReplaceAll(strings.TrimPrefix(f.keptText(), "\ufeff"), "\r\n", "\n"); {
	case f.note != "":
		lines = append(lines, "("+f.note+")")
	case isStructured && !f.isSecret && !f.isRun:
		for _, s := range settingsOf(leaves) {
			if s.runs {
				lines = append(lines, withoutTokens(s.key+" runs: "+s.value))
			} else {
				lines = append(lines, withoutTokens(s.key+" = "+s.value))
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
		lines = append(lines, slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return strings.TrimSpace(line) == "" })...)
	}
	for i, line := range lines {
		lines[i] = printable.Line(strings.ReplaceAll(line, "\t", "    ")) + "\n"
	}
	return strings.Join(lines, "")
}

// Diff returns what has changed since a file's latest approval, escaped. Where that cannot be shown, it is the Summary.
func (s *Store) Diff(f *File) string {
	old, err := s.approvals.Text(*f.Earlier)
	now := f.keptText()
	if err != nil || f.Links != f.Earlier.Links || now == "" {
		if f.Earlier.Links != "" && f.Links != f.Earlier.Links {
			return printable.Line("linked to "+strings.Join(strings.Fields(f.Earlier.Links), ", ")) + "\n" + f.Summary()
		}
		return f.Summary()
	}
	text := ""
	if f.Executable != f.Earlier.Executable {
		text = "executable is now " + strconv.FormatBool(f.Executable) + "\n"
	}
	if _, hunks, differs := bytes.Cut(diff.Diff("a", old, "b", []byte(now)), []byte("+++ b\n")); differs {
		return text + printable.Lines(strings.ReplaceAll(string(hunks), "\r\n", "\\r\n"))
	} else if f.SHA256 != f.Earlier.SHA256 {
		text += "(only what is hidden has changed)\n"
	}
	return text
}
