// Package printable escapes text from a sandbox or a workspace, so that it cannot control a terminal (Line), or
// run anything when it is pasted into a shell (ShellWord).
package printable

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Line returns s with control characters, invisible characters and invalid
// UTF-8 written as Go escapes, so that it prints as one inert line.
func Line(s string) string {
	var out strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if strconv.IsPrint(r) && (r != utf8.RuneError || size > 1) {
			out.WriteRune(r)
		} else {
			quoted := strconv.Quote(s[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[size:]
	}
	return out.String()
}

// Lines is Line for text of many lines. It keeps tabs and line ends.
func Lines(s string) string {
	var out strings.Builder
	for line := range strings.Lines(s) {
		text := strings.TrimSuffix(strings.TrimSuffix(line, "\r\n"), "\n")
		for i, cell := range strings.Split(text, "\t") {
			if i > 0 {
				out.WriteByte('\t')
			}
			out.WriteString(Line(cell))
		}
		out.WriteString(line[len(text):])
	}
	return out.String()
}

// Short is Line, cut to at most limit bytes of s.
func Short(s string, limit int) string {
	if len(s) <= limit {
		return Line(s)
	}
	return Line(s[:limit]) + "..."
}

// ShellWord quotes s where a shell would otherwise read it as more than one
// plain word. Hints get pasted into shells.
func ShellWord(s string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:=@+,"
	if s != "" && strings.Trim(s, plain) == "" {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// Denial returns the hint for a block that a deny rule caused. text is the rule, and origin is where it was set.
func Denial(text, origin string) string {
	return "denied; remove " + ShellWord(text) + " from " + origin
}

// ShellWords quotes and joins words, so that a shell which runs the result gets every byte of them unchanged.
func ShellWords(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		// Quote the apostrophe, as not every parser of shell strings understands a backslash.
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'"'"'`) + "'"
	}
	return strings.Join(quoted, " ")
}

// CommandLine joins a command's words for a person to read, and quotes only the words that need it.
func CommandLine(argv []string) string {
	words := make([]string, len(argv))
	for i, word := range argv {
		words[i] = ShellWord(word)
	}
	return strings.Join(words, " ")
}
