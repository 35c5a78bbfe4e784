package disguise

import (
	"cmp"
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/feature/secret"
)

// partsOfProse finds the secrets in free text, such as a comment, a command line or a connection string.
func partsOfProse(text string) []part {
	return withWords(partsOfPairs(text, secret.LooksSecret), text, looksSecret)
}

// partsOfLabel finds only logins in URLs, secrets in their queries, and known kinds of token.
func partsOfLabel(text string) (parts []part) {
	for at := indexOrEnd(text, 0, "://"); at < len(text); at = indexOrEnd(text, at, "://") {
		parts, at = appendURL(parts, text, at, isToken)
	}
	return withWords(parts, text, isToken)
}

func isToken(text string) bool {
	const shortest = 15
	return len(text) >= shortest && len(secret.Leaks(text)) > 0
}

func withWords(parts []part, text string, isSecret func(string) bool) []part {
	for start, word := range words(text) {
		if !strings.Contains(word, "://") && !isReference(word) && isSecret(word) {
			parts = append(parts, part{start: start, end: start + len(word)})
		}
	}
	return merged(parts)
}

// words yields each word with its offset.
func words(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for start, end := 0, 0; start < len(text); start = end + 1 {
			end = indexAnyOrEnd(text, start, " \t\n\"'`=<>,;()[]\\")
			if end > start && !yield(start, text[start:end]) {
				return
			}
		}
	}
}

func indexAnyOrEnd(text string, from int, characters string) int {
	if i := strings.IndexAny(text[from:], characters); i >= 0 {
		return from + i
	}
	return len(text)
}

// merged sorts parts, and joins those that overlap.
func merged(parts []part) (all []part) {
	slices.SortStableFunc(parts, func(a, b part) int { return cmp.Compare(a.start, b.start) })
	for _, p := range parts {
		if last := len(all) - 1; last >= 0 && p.start < all[last].end {
			all[last].end = max(all[last].end, p.end)
			all[last].isGuess = all[last].isGuess && p.isGuess
		} else {
			all = append(all, p)
		}
	}
	return all
}

// partsOfPairs finds the secrets in URLs, and in the likes of Password=x, "token": "x", --key x and <pin>x</pin>.
func partsOfPairs(text string, isSecret func(string) bool) (parts []part) {
	const separators, longestName = "=:> \t", 64
	sawSecret := false
	for at := indexAnyOrEnd(text, 0, separators); at < len(text); at = indexAnyOrEnd(text, at, separators) {
		if strings.HasPrefix(text[at:], "://") {
			parts, at = appendURL(parts, text, at, isSecret)
			continue
		}
		before := text[max(at-longestName, 0):at]
		if text[at] == '=' || text[at] == ':' {
			before = strings.TrimRight(before, " \t")
		}
		before = strings.TrimRight(before, `"'\`)
		lead := strings.TrimRight(before, nameAlphabet)
		name := before[len(lead):]
		if name == "" || !announcesSecret(lead, name, text[at:], sawSecret) {
			at++
			continue
		}
		isEnclosed := lead != "" && isQuote(lead[len(lead)-1]) && !isQuote(text[at-1])
		start, end := valueAfter(text, at, name, lead, isEnclosed)
		value := text[start:end]
		isExpansion := text[0] == '!' && strings.HasPrefix(value, "$")
		// In <add key="Password" value="x"/>, the first value is the name of the second.
		isName := name == "key" && strings.HasPrefix(text[end:], `" value=`)
		sawSecret = !isName || namesSecret(value) || strings.Contains(value, "://")
		if strings.ContainsAny(value, letters+digits) && !isExpansion && !isName {
			for _, p := range partsOfCredential(value) {
				parts = append(parts, part{start: start + p.start, end: start + p.end})
			}
		}
		at = max(end, at+1)
	}
	return parts
}

// announcesSecret reports whether a secret follows a name. rest starts with the separator.
func announcesSecret(lead, name, rest string, sawSecret bool) bool {
	const lookahead = 64
	next := strings.TrimLeft(rest[1:min(len(rest), lookahead)], " \t")
	switch rest[0] {
	case '>':
		return strings.HasSuffix(lead, "<") && namesSecret(name)
	case ':':
		port, _, _ := strings.Cut(rest[1:min(len(rest), lookahead)], "/")
		if len(port) >= 2 && len(port) <= 5 && consistsOf(port, digits) {
			return false
		}
	case ' ', '\t':
		if next == "" || strings.ContainsAny(next[:1], "=:-") {
			return false
		}
		if strings.EqualFold(name, "bearer") || name == "Basic" {
			word, _, _ := strings.Cut(next, " ")
			return word == next || !consistsOf(word, letters) // as opposed to a sentence
		}
		isLastWord := !strings.Contains(next, " ") && strings.ContainsAny(next, digits)
		return (name[0] == '-' || isQuote(next[0]) || isLastWord) && namesSecret(name)
	}
	return namesSecret(name) || (sawSecret && name == "value")
}

// valueAfter finds the value that follows the separator at an offset. In doubt, that is the rest of the line.
func valueAfter(text string, at int, name, lead string, isEnclosed bool) (start, end int) {
	start = len(text) - len(strings.TrimLeft(text[at+1:], " \t"))
	stops := "\n"
	switch {
	case start == len(text):
		return start, start
	case text[at] == '>':
		stops += "<"
	case isEnclosed:
		stops += lead[len(lead)-1:]
	case isQuote(text[start]):
		stops += text[start : start+1]
		start++
	case name[0] == '-' || text[start] == '$':
		stops += " "
		if text[0] == '!' {
			stops += ";"
		}
	case text[0] == '!':
		stops += ";" // one of git's shell commands
	}
	for end = start; end < len(text) && strings.IndexByte(stops, text[end]) < 0; end++ {
		if text[end] == '\\' && end+1 < len(text) {
			end++
		}
	}
	return start, end
}

// isPlainlyHarmless judges a settings file that does not parse. Most have no secret, and a command may be asked to mend
// one.
func isPlainlyHarmless(format paths.Format, text string) bool {
	isSettings := format == paths.JSONFormat || format == paths.TOMLFormat || format == paths.YAMLFormat
	if !isSettings || !utf8.ValidString(text) || strings.ContainsAny(text, "\x00\\@") || len(partsOfProse(text)) > 0 {
		return false
	}
	endsName := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' }
	return !slices.ContainsFunc(strings.FieldsFunc(text, endsName), secret.NamesSecret)
}
