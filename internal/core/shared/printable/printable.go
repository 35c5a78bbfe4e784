// Package printable keeps text from a sandbox or a workspace from acting on a terminal.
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

// Denial is the hint for something that a denial covers, given how and where that is written.
func Denial(text, origin string) string {
	return "denied; remove " + ShellWord(text) + " from " + origin
}

// ShellWords joins words for a shell to run, which gets back every byte of them.
func ShellWords(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		// Not every parser of shell strings follows a backslash.
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'"'"'`) + "'"
	}
	return strings.Join(quoted, " ")
}

// CommandLine joins a command's words for a person to read, and quotes only those that need it.
func CommandLine(argv []string) string {
	words := make([]string, len(argv))
	for i, word := range argv {
		words[i] = ShellWord(word)
	}
	return strings.Join(words, " ")
}
