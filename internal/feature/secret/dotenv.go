package secret

import (
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// assignment is one setting of a .env file.
type assignment struct {
	// head is the text before the value, such as "export NAME=".
	head, name string
	// quote is "" for a bare value. value is as written.
	quote, value string
	// isAmbiguous means that readers differ on where the value ends.
	isAmbiguous bool
}

// parseDotenv drops comments, and whatever is not an assignment.
func parseDotenv(text string) (all []assignment) {
	text = hostfs.PlainText(text)
	// Once a kind of quote is known never to close, the rest of the text is not searched for it again.
	unclosed := map[string]bool{}
	for text != "" {
		line, rest, _ := strings.Cut(text, "\n")
		a, value, ok := parseHead(line)
		quote := value[:min(len(value), 1)]
		if ok && strings.ContainsAny(quote, "\"'`") {
			from := text[len(line)-len(value)+1:]
			end := -1
			if !unclosed[quote] {
				end = closingQuote(from, quote[0])
			}
			if end < 0 {
				unclosed[quote] = true
				a.value = value
				a.isAmbiguous = true
			} else {
				var after string
				after, rest, _ = strings.Cut(from[end+1:], "\n")
				after = strings.TrimSpace(after)
				a.quote = quote
				a.value = from[:end]
				a.isAmbiguous = after != "" && after[0] != '#'
			}
		} else {
			a.value = withoutComment(value)
			// A key that was pasted with no quotes, or a line that goes on.
			if strings.Contains(line, "-----BEGIN") && !strings.Contains(line, "-----END") {
				_, rest, _ = strings.Cut(rest, "-----END")
				_, rest, _ = strings.Cut(rest, "\n")
				a.isAmbiguous = true
			}
			for ok && strings.HasSuffix(line, `\`) && rest != "" {
				line, rest, _ = strings.Cut(rest, "\n")
				a.isAmbiguous = true
			}
		}
		text = rest
		if ok {
			all = append(all, a)
		}
	}
	return all
}

func parseHead(line string) (a assignment, value string, ok bool) {
	cut := strings.IndexAny(line, "=:")
	if cut < 0 || (line[cut] == ':' && !strings.HasPrefix(line[cut:], ": ")) {
		return a, "", false
	}
	words := strings.Fields(line[:cut])
	if len(words) == 2 && words[0] == "export" {
		a.head = "export "
		words = words[1:]
	}
	if len(words) != 1 {
		return a, "", false
	}
	a.name = words[0]
	value = strings.TrimLeft(line[cut+1:], " \t\u00a0")
	a.head += a.name + "="
	size, seen := span([]byte(strings.ReplaceAll(a.name, ".", "_")), word)
	// A stray line of base64 may end in =.
	isStray := seen&(upper|lower) == upper|lower &&
		(looksRandom([]byte(a.name)) && size >= 16 || seen&dash == 0 && strings.Trim(value, "= ") == "")
	return a, value, size == len(a.name) && !isStray && len(Leaks(a.name)) == 0
}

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

// Setting is a key of a .env file, and the part of its value that is secret.
type Setting struct{ Name, Value string }

// Disguise returns a .env file with the same keys, and placeholders for the values that
// look secret. It also returns those values. standIn may give the value for a key instead.
func Disguise(text string, standIn func(name, value string) (string, bool)) (disguised string, hidden []Setting) {
	var out strings.Builder
	for _, a := range parseDotenv(text) {
		shown, taken := disguise(a)
		if given, ok := standIn(a.name, a.value); ok {
			shown = given
			a.quote = ""
			if strings.Contains(given, "&") {
				a.quote = "'"
			}
		} else if a.isAmbiguous {
			a.quote = ""
		}
		if taken != "" {
			hidden = append(hidden, Setting{a.name, taken})
		}
		out.WriteString(a.head + a.quote + shown + a.quote + "\n")
	}
	return out.String(), hidden
}

// Within returns the part of a variable's value that is secret by its name or as a URL's password, or "".
func Within(name, value string) string {
	if _, login, _, isURL := splitURL(value); isURL {
		_, password, _ := strings.Cut(login, ":")
		return password
	}
	if NamesSecret(name) && !isFlagValue(value) && !strings.HasPrefix(value, "/") {
		return value
	}
	return ""
}

func isFlagValue(value string) bool {
	values := []string{"", "true", "false", "yes", "no", "on", "off", "0", "1", "null", "none"}
	return slices.Contains(values, strings.ToLower(value))
}

// isReference is true for ${NAME} and $A_NAME. A password may start with a $ too.
func isReference(value string) bool {
	name, found := strings.CutPrefix(value, "$")
	if strings.HasPrefix(name, "{") && strings.HasSuffix(name, "}") {
		name = "_" + name[1:len(name)-1]
	}
	size, seen := span([]byte(name), upper|digit|dash)
	return found && size == len(name) && seen&(upper|dash) == upper|dash
}

const placeholderWord = "cordon-placeholder"

func disguise(a assignment) (shown, taken string) {
	scheme, login, rest, isURL := splitURL(a.value)
	switch {
	case a.isAmbiguous:
		return placeholderWord, a.value
	case isFlagValue(a.value) || (isReference(a.value) && a.quote != "'") || isPath(a.value):
		return a.value, ""
	case isURL:
		return disguiseURL(a.name, scheme, login, rest)
	case !NamesSecret(a.name) && !looksSecret(a.value):
		return a.value, ""
	}
	return placeholderLike(a.value), a.value
}

// placeholderLike returns a placeholder that keeps what apps check of a key: its length, and whether it is a number,
// hex or padded base64.
func placeholderLike(value string) string {
	prefix := ""
	for _, known := range []string{"base64:", "0x"} {
		if rest, found := strings.CutPrefix(value, known); found {
			prefix, value = known, rest
		}
	}
	value = value[:min(len(value), longestToken)]
	body := strings.TrimRight(value, "=")
	size, _ := span([]byte(body), word|symbol)
	switch {
	case strings.Trim(strings.ToLower(value), "0123456789abcdef-") == "":
		return prefix + strings.Map(func(r rune) rune { return max(min(r, '0'), '-') }, value)
	case size == len(body) && size > len(placeholderWord) && len(value)%4 == 0 && (prefix != "" || body != value):
		return prefix + "cordonplaceholder" + strings.Repeat("A", size-len("cordonplaceholder")) + value[size:]
	}
	return placeholderWord + strings.Repeat("x", max(len(prefix+value)-len(placeholderWord), 0))
}

// splitURL takes the last @ for the end of the login, as people leave slashes in passwords. After a host that is
// plainly complete, an @ is part of the path instead.
func splitURL(value string) (scheme, login, rest string, ok bool) {
	scheme, rest, ok = strings.Cut(value, "://")
	size, _ := span([]byte(strings.ReplaceAll(scheme, ":", "-")), word|symbol)
	if !ok || size != len(scheme) || size > 24 || strings.ContainsAny(rest, " \n") {
		return "", "", "", false
	}
	authority, _, _ := strings.Cut(rest, "/")
	host, port, _ := strings.Cut(authority, ":")
	isWhole := !strings.Contains(authority, "@") && strings.Trim(port, "0123456789") == "" &&
		(strings.Contains(host, ".") || host == "localhost")
	if at := strings.LastIndexByte(rest, '@'); at >= 0 && !isWhole {
		login, rest = rest[:at], rest[at+1:]
	}
	return scheme, login, rest, true
}

func disguiseURL(name, scheme, login, rest string) (shown, taken string) {
	user, password, hasPassword := strings.Cut(login, ":")
	if hasPassword && !looksSecret(user) && !strings.Contains(user, "/") {
		login = user + ":" + password + "@"
		if password != "" && !isReference(password) {
			login = user + ":" + placeholderWord + "@"
			taken = password
		}
	} else if login != "" {
		if login += "@"; looksSecret(login) || strings.HasPrefix(scheme, "http") || strings.HasPrefix(scheme, "redis") {
			taken = strings.TrimSuffix(login, "@")
			login = placeholderWord + "@"
		}
	}
	end := strings.IndexAny(rest+"/", "/?#;")
	host, tail := rest[:end], rest[end:]
	if looksSecret(tail) || (len(tail) > 1 && (NamesSecret(name) || strings.Contains(strings.ToLower(name), "hook"))) {
		if taken == "" {
			taken = tail
		}
		tail = "/" + placeholderWord
	}
	if len(Leaks(host)) > 0 || strings.Contains(host, "=") {
		host = placeholderWord
	}
	return scheme + "://" + login + host + tail, taken
}
