package disguise

import (
	"strings"

	"github.com/cordon/cordon/internal/core/shared/wordlist"
)

// readURLs reads git's store of credentials.
func readURLs(text string) (fields []field, ok bool) {
	for start, end := 0, 0; start < len(text); start = end + 1 {
		end = lineEnd(text, start)
		f := fieldAt(setting, text, start, end)
		if strings.HasPrefix(f.value, "#") {
			continue
		}
		if _, isURL := parseURL(f.value); !isURL {
			f.kind = opaque
		}
		f.name = "login"
		fields = append(fields, f)
	}
	return fields, true
}

// readPgpass reads lines of host:port:database:user:password, also where they are commented out.
func readPgpass(text string) (fields []field, ok bool) {
	for start, end := 0, 0; start < len(text); start = end + 1 {
		end = lineEnd(text, start)
		at, colons := start, 0
		for ; at < end && colons < 4; at++ {
			switch text[at] {
			case '\\':
				at++
			case ':':
				colons++
			}
		}
		if colons == 4 {
			f := fieldAt(opaque, text, at, end)
			f.name, f.key = "password", text[start:at]
			fields = append(fields, fieldAt(label, text, start, at), f)
		} else if !strings.HasPrefix(text[start:end], "#") {
			fields = append(fields, fieldAt(opaque, text, start, end))
		}
	}
	return fields, true
}

// readNetrc looks for keywords in comments too, as not every tool knows comments.
func readNetrc(text string) (fields []field, ok bool) {
	const keywords = "machine login user password passwd account macdef"
	var keyword, machine string
	entry, commentEnd := 0, 0
	for f := netrcToken(text, 0); f.start < len(text); f = netrcToken(text, f.end) {
		if f.start > commentEnd && keyword != "" && fields[len(fields)-1].start < commentEnd {
			keyword, fields[len(fields)-1].isOdd = "", true // a comment has ended in a keyword
		}
		if keyword == "" && text[f.start] == '#' && f.start >= commentEnd {
			commentEnd = lineEnd(text, f.start)
		}
		isComment := f.start < commentEnd
		word := strings.ToLower(strings.TrimLeft(f.value, "#"))
		f.name, keyword = keyword, ""
		switch {
		case f.name == "machine":
			machine = digest(f.value)
		case f.name == "macdef" && !isComment:
			f = odd(fieldAt(opaque, text, f.start, indexOrEnd(text, f.start, "\n\n")))
		case f.name == "login" || f.name == "user":
			f.kind = setting
		case f.name != "":
			f.kind = credential
		case wordlist.Has(keywords, word) || word == "default":
			if !isComment && (word == "machine" || word == "default") {
				bindToEntry(text, fields[entry:])
				entry = len(fields)
			}
			if keyword = word; word == "default" {
				keyword, machine = "", word
			}
		case isComment:
			continue
		default:
			f.kind = opaque
		}
		if f.key = machine + f.name; isComment {
			f.key += "#"
		}
		fields = append(fields, f)
	}
	bindToEntry(text, fields[entry:])
	return fields, true
}

// bindToEntry makes all of an entry but its comments the destination of each field in it.
func bindToEntry(text string, entry []field) {
	var tokens []string
	for _, f := range entry {
		if !strings.HasSuffix(f.key, "#") {
			tokens = append(tokens, text[f.start:f.end])
		}
	}
	destination := digest(tokens...)
	for i := range entry {
		entry[i].destination = destination
	}
}

func netrcToken(text string, from int) field {
	const blank = " \t\n"
	start := len(text) - len(strings.TrimLeft(text[from:], blank))
	end, isQuoted := start, false
	for ; end < len(text) && text[end] != '\n' && (isQuoted || strings.IndexByte(blank, text[end]) < 0); end++ {
		if text[end] == '\\' && end+1 < len(text) && text[end+1] != '\n' {
			end++
		} else if text[end] == '"' && (isQuoted || end == start) {
			isQuoted = !isQuoted
		}
	}
	f := field{kind: label, start: start, end: end, value: text[start:end]}
	f.isOdd = isQuoted || strings.ContainsAny(f.value, " \t\\\v\f")
	f.unquote()
	return f
}
