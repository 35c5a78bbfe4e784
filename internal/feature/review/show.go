package review

import (
	"bytes"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/disguise"
	"github.com/cordon/cordon/internal/feature/sanitize"
	"github.com/cordon/cordon/internal/feature/trust"
)

// Description is an Item for a person. Its text is safe to print, has its secrets masked, and is not shortened.
type Description struct {
	// Status is "added", "deleted" or "modified".
	Status string
	// Diff has the lines that lead from the host's file to the new one.
	Diff []string
	// WouldRun has the commands that Cordon recognises. None does not mean harmless.
	WouldRun []string
	Hooks    []Hook
	// Warnings name what the diff cannot show.
	Warnings []string
}

// Hook is a file that a git config would make git run.
type Hook struct {
	Path  string
	Lines []string
}

// Describe says what applying an item would change.
func (r *Review) Describe(item *Item) Description {
	d := Description{Status: "modified"}
	if !item.Exists() {
		d.Status = "deleted"
	} else if !item.Host.Exists() {
		d.Status = "added"
	}
	switch {
	case item.isFolder():
		d.Diff = []string{"an empty folder"}
	case item.IsThere():
		d.Diff = []string{"the host has this already"}
	case item.IsConfig && item.Obstacle == "":
		r.describeConfig(item, &d)
	default:
		describeFile(item, &d)
	}
	if len(item.secrets.lost) > 0 {
		d.Warnings = append(d.Warnings, item.describeLoss())
	}
	for _, lines := range [][]string{d.Diff, d.WouldRun, d.Warnings} {
		showAll(lines)
	}
	return d
}

func describeFile(item *Item, d *Description) {
	isPlainAddition := !item.Host.Exists() && item.GitMode() == gitrepo.ModeFile
	if item.Exists() && !isPlainAddition && item.Host.GitMode() != item.GitMode() {
		d.Diff = append(d.Diff, "was "+kindOf(item.Host)+", becomes "+kindOf(item.File))
	}
	old, _ := textOf(item.Path, held.File{Mode: item.Host.Mode, Data: item.baseOfChanges()})
	text, isText := textOf(item.Path, item.File)
	if isText && isDotenv(item.Path) && !item.IsLink() && !item.Host.IsLink() {
		old, text = maskTokens(string(item.baseOfChanges())), item.maskedDotenv()
	}
	d.Diff = append(d.Diff, hunks(old, text)...)
	if item.IsGits && item.Exists() && item.InIndex() == held.Unstaged {
		d.Warnings = append(d.Warnings, "git wrote it, and does not have it staged; drop it if you have since reset")
	}
	switch {
	case item.IsLink():
		d.Warnings = append(d.Warnings, "what the link leads to is not shown, and a sandbox may have written that")
	case !isText:
		d.Warnings = append(d.Warnings, fmt.Sprintf("its %d bytes of binary data cannot be shown", len(item.Data)))
	case item.Exists():
		d.WouldRun = trust.WouldRun(item.Path, item.Data)
		d.Warnings = append(d.Warnings, maskedChanges(item, text)...)
		d.Warnings = append(d.Warnings, hiddenText(item.Data)...)
	}
}

func kindOf(file held.File) string {
	switch {
	case !file.Exists():
		return "absent"
	case file.IsLink():
		return "a link"
	case file.Mode&0o111 != 0:
		return "an executable file"
	}
	return "a file"
}

// textOf returns a file's text with its secrets masked.
func textOf(name string, file held.File) (text string, isText bool) {
	if file.IsLink() {
		return "a link to " + strconv.Quote(string(file.Data)) + "\n", true
	}
	return trust.Masked(name, file.Data)
}

func hunks(old, text string) []string {
	_, body, _ := bytes.Cut(diff.Diff("a", []byte(old), "b", []byte(text)), []byte("+++ b\n"))
	return splitLines(string(body))
}

// splitLines splits only at "\n", so that a carriage return stays to be seen.
func splitLines(text string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(text, "\n"), "\n")
}

// maskedChanges warns if a new line is not shown as it is. Two masked lines look alike, so the diff may lack it.
func maskedChanges(item *Item, masked string) []string {
	isKnown := map[string]bool{"": true}
	for _, line := range slices.Concat(splitLines(masked), splitLines(string(item.Host.Data))) {
		isKnown[line] = true
	}
	var numbers []string
	for i, line := range splitLines(string(item.Data)) {
		if !isKnown[line] {
			numbers = append(numbers, strconv.Itoa(i+1))
		}
	}
	if len(numbers) == 0 {
		return nil
	}
	const mostNamed = 10
	if len(numbers) > mostNamed {
		numbers = append(numbers[:mostNamed], "and more")
	}
	return []string{"new text that may be secret is hidden, in line " + strings.Join(numbers, ", ")}
}

func hiddenText(data []byte) (warnings []string) {
	const mostNamed = 5
	found := sanitize.Find(data)
	for _, finding := range found[:min(len(found), mostNamed)] {
		var kinds []string
		for _, kind := range finding.Kinds {
			kinds = append(kinds, kind.String())
		}
		warning := fmt.Sprintf("line %d has %s", finding.Line, strings.Join(kinds, ", "))
		if finding.Message != "" {
			warning += ", which spell: " + finding.Message
		}
		warnings = append(warnings, warning)
	}
	if len(found) > mostNamed {
		warnings = append(warnings, fmt.Sprintf("%d more lines have invisible characters", len(found)-mostNamed))
	}
	return warnings
}

func (r *Review) describeConfig(item *Item, d *Description) {
	removed, added := gitconfig.Changes(item.baseOfChanges(), item.mergedAsShown)
	logins := loginMasker(item.Host.Data)
	for _, setting := range removed {
		d.Diff = append(d.Diff, "-"+logins.Replace(showSetting(setting)))
	}
	for _, setting := range added {
		d.Diff = append(d.Diff, "+"+logins.Replace(showSetting(setting)))
		if strings.HasPrefix(setting.Key, "include") {
			d.Warnings = append(d.Warnings, "the settings in "+setting.Value+
				" are not shown, and a sandbox may have written that file")
		}
	}
	memory := journal.NewMemory(r.RecordsDir)
	for _, folder := range item.hooks {
		d.Warnings = append(d.Warnings, "git would run the hooks in "+r.Relative(folder.path)+
			", which a sandbox may have written")
		for _, found := range folder.hooks {
			d.Hooks = append(d.Hooks, Hook{Show(r.Relative(found.path)), showAll(found.lines(memory))})
		}
	}
}

func showSetting(setting gitconfig.Setting) string {
	value := strings.NewReplacer(`\`, `\\`, "\n", `\n`).Replace(setting.Value)
	// Under any other section, a setting of this name could be a command.
	if pattern, _ := setting.Split(); pattern == "http.extraheader" || pattern == "http.*.extraheader" {
		value = "[hidden]"
	}
	return maskTokens(setting.Key + " = " + value)
}

func (h hook) lines(memory *journal.Memory) (lines []string) {
	name := h.path
	if h.target != "" {
		name = h.target
		lines = append(lines, "(a link to "+h.target+")")
	}
	data := h.data
	// The folder may have the user's credential files. What a sandbox has written is no secret, and may be code.
	if format := paths.CredentialFormat(name); format != paths.NoFormat && !memory.IsWritten(name, data) {
		if shown, hidden := disguise.File(format, data, nil); len(hidden) > 0 {
			data = shown
			lines = append(lines, "(text that may be secret is hidden; read the file yourself)")
		}
	}
	text, isText := trust.Masked(path.Base(name), data)
	if !isText {
		return append(lines, fmt.Sprintf("(%d bytes of binary data, which cannot be shown)", len(h.data)))
	}
	return append(lines, splitLines(text)...)
}

func showAll(lines []string) []string {
	for i, line := range lines {
		lines[i] = Show(line)
	}
	return lines
}

// ShowMasked is Show for a line that may quote a file, and so a token in it.
func ShowMasked(line string) string {
	text, _ := trust.Masked("", []byte(Show(line)))
	return text
}

// Show is printable.Line, and also escapes the characters that count as printable but have no shape.
func Show(line string) string {
	var out strings.Builder
	for _, r := range printable.Line(strings.ReplaceAll(line, "\t", "    ")) {
		const blankBraille = '\u2800'
		if r == blankBraille || unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}
