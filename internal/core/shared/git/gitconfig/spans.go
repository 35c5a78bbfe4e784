package gitconfig

import "strings"

// Span is a setting or a section's header, and its place in a file. A header's Key is its section.
type Span struct {
	Setting
	IsHeader bool
	// Start is where the span begins. Its value as written, with any quotes but no comment, is at ValueStart:End.
	Start, ValueStart, End int
}

// Spans is ParseExact for a caller that changes a file in place. The text has no byte order mark and no CRLF.
func Spans(text string) (spans []Span, exact bool) {
	done := 0
	exact = scan(text, func(s Setting, start, end int) {
		spans = appendHeaders(spans, text[:start], done)
		value := strings.TrimLeft(strings.TrimLeft(text[start:end], nameCharacters), " \t")
		value = strings.TrimLeft(strings.TrimPrefix(value, "="), " \t")
		at := end - len(value)
		spans = append(spans, Span{Setting: s, Start: start, ValueStart: at, End: at + len(withoutComment(value))})
		done = end
	})
	return appendHeaders(spans, text, done), exact
}

// appendHeaders reads from an offset after which text has no setting.
func appendHeaders(spans []Span, text string, from int) []Span {
	const blank = " \t\r\n"
	for rest := strings.TrimLeft(text[from:], blank); rest != ""; rest = strings.TrimLeft(rest, blank) {
		if rest[0] != '[' {
			_, rest, _ = strings.Cut(rest, "\n")
			continue
		}
		header := Span{IsHeader: true, Start: len(text) - len(rest)}
		header.Key, rest, _ = parseSection(rest[1:])
		header.ValueStart, header.End = header.Start, len(text)-len(rest)
		spans = append(spans, header)
	}
	return spans
}

func withoutComment(value string) string {
	quoted := false
	for i := 0; i < len(value); i++ {
		switch c := value[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case !quoted && (c == '#' || c == ';'):
			value = value[:i]
		}
	}
	return strings.TrimRight(value, " \t")
}
