package disguise

import (
	"strings"

	"github.com/cordon/cordon/internal/feature/secret"
)

func readDotenv(text string) (fields []field, ok bool) {
	// Once a kind of quote is known never to close, the rest of the text is not searched for it again.
	unclosed := map[byte]bool{}
	for start, end := 0, 0; start < len(text); start = end + 1 {
		end = lineEnd(text, start)
		line := strings.TrimSpace(text[start:end])
		if line == "" || line[0] == '#' {
			continue
		}
		name, size := dotenvHead(text[start:end])
		var f field
		if name == "" {
			f = bareDotenvValue(text, start, end)
			f.kind, f.isOdd = opaque, strings.ContainsAny(f.value, "\"'`\\")
		} else {
			f = dotenvValue(text, start+size, end, unclosed)
			head := fieldAt(label, text, start, start+size)
			fields = append(fields, head)
		}
		f.name, f.key = name, name
		fields = append(fields, f)
		end = lineEnd(text, f.end)
	}
	bindToUses(fields)
	return fields, true
}

// dotenvHead returns a line's variable, or "", and the size of all that comes before the value.
func dotenvHead(line string) (name string, size int) {
	cut := strings.IndexAny(line, "=:")
	if cut < 0 || (line[cut] == ':' && !strings.HasPrefix(line[cut:], ": ")) {
		return "", 0
	}
	words := strings.Fields(line[:cut])
	if len(words) == 2 && words[0] == "export" {
		words = words[1:]
	}
	if len(words) != 1 || !consistsOf(words[0], nameAlphabet) || isToken(words[0]) {
		return "", 0
	}
	name = words[0]
	value := strings.TrimLeft(line[cut+1:], " \t\u00a0")
	// A stray line of base64 may end in =.
	isMixed := name != strings.ToLower(name) && name != strings.ToUpper(name) && !strings.ContainsAny(name, "_-.")
	if isMixed && (secret.LooksSecret(name) || strings.Trim(value, "= ") == "") {
		return "", 0
	}
	return name, len(line) - len(value)
}

func dotenvValue(text string, start, end int, unclosed map[byte]bool) field {
	if start == end || !isQuote(text[start]) {
		f := bareDotenvValue(text, start, end)
		f.escape = singleQuoted
		return f
	}
	quote, size := text[start], -1
	if !unclosed[quote] {
		size = closingQuote(text[start+1:], quote)
	}
	if size < 0 {
		unclosed[quote] = true
		return odd(fieldAt(opaque, text, start, end))
	}
	after := start + size + 2
	end = lineEnd(text, after)
	if rest := strings.TrimSpace(text[after:end]); rest != "" && rest[0] != '#' {
		return odd(fieldAt(opaque, text, start, end))
	}
	f := fieldAt(setting, text, start, after)
	f.unquote()
	if strings.Contains(f.value, "\n") {
		f.kind = credential
	}
	// Some readers take the quote for the end, and others for a part of the value.
	f.isOdd = strings.HasSuffix(f.value, `\`) || (quote != '"' && strings.Contains(f.value, `\`+string(quote)))
	return f
}

func bareDotenvValue(text string, start, end int) field {
	line, last := text[start:end], end
	if strings.Contains(line, "-----BEGIN") && !strings.Contains(line, "-----END") {
		last = lineEnd(text, indexOrEnd(text, end, "-----END")) // a key that was pasted with no quotes
	}
	for last > start && last < len(text) && text[last-1] == '\\' {
		last = lineEnd(text, last+1)
	}
	if last > end {
		return odd(fieldAt(opaque, text, start, last))
	}
	// To a shell, a # right after the = is a part of the value.
	if strings.HasPrefix(line, "#") && start > 0 && text[start-1] == '=' {
		return fieldAt(setting, text, start, start+len(withoutComment("x"+line[1:])))
	}
	f := fieldAt(setting, text, start, start+len(withoutComment(line)))
	f.isOdd = strings.Count(f.value, `"`)%2 == 1 || strings.Count(f.value, "'")%2 == 1 // a shell would read on
	return f
}

func odd(f field) field {
	f.isOdd = true
	return f
}

func singleQuoted(text string) string { return "'" + text + "'" }

func closingQuote(text string, quote byte) int {
	for i := 0; i < len(text); i++ {
		if text[i] == quote {
			return i
		}
		next, _, _ := strings.Cut(text[i:min(i+3, len(text))], "\n")
		if text[i] == '\\' && (quote == '"' || len(next) != 2) {
			// A backslash before the quote that ends a line is part of the value, as in 'C:\'.
			i++
		}
	}
	return -1
}

func withoutComment(value string) string {
	for i := range len(value) {
		if value[i] == '#' && (i == 0 || value[i-1] == ' ' || value[i-1] == '\t') {
			return strings.TrimSpace(value[:i])
		}
	}
	return strings.TrimSpace(value)
}
