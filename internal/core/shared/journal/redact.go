package journal

import (
	"slices"
	"strings"
)

const redacted = "[redacted]"

// Redactor takes secrets out of text that is to be stored. It knows some secrets by value. It recognises others by
// their shape, or by the word before them.
type Redactor struct{ values []string }

// shortestSecret keeps values such as 1 and true from blanking out every record.
const shortestSecret = 6

// NewRedactor takes the secret values that were handed to the command, and the host's NAME=VALUE pairs.
func NewRedactor(handed, environ []string) *Redactor {
	values := slices.Clone(handed)
	for _, variable := range environ {
		if name, value, _ := strings.Cut(variable, "="); namesSecret(name) && !strings.HasPrefix(value, "/") {
			values = append(values, value)
		}
	}
	values = slices.DeleteFunc(values, func(value string) bool { return len(value) < shortestSecret })
	slices.SortFunc(values, func(a, b string) int { return len(b) - len(a) }) // one secret may contain another
	return &Redactor{values}
}

// namesSecret reports whether the name of a variable, a flag or a header suggests that its value is secret.
func namesSecret(name string) bool {
	name = strings.ToLower(name)
	suffixes := []string{"key", "pass", "auth", "_pwd"}
	words := []string{"token", "secret", "password", "passwd", "credential", "authorization", "cookie"}
	return slices.ContainsFunc(suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) }) ||
		slices.ContainsFunc(words, func(word string) bool { return strings.Contains(name, word) })
}

var tokenPrefixes = []string{
	"sk-", "sk_", "rk_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "npm_", "pypi-", "hf_",
	"xoxb-", "xoxp-", "xoxa-", "AKIA", "ASIA", "AIza", "eyJ",
}

// isToken reports whether a word has the shape of a well-known service's token.
func isToken(word string) bool {
	const shortestToken = 16
	startsWord := func(prefix string) bool { return strings.HasPrefix(word, prefix) }
	return len(word) >= shortestToken && slices.ContainsFunc(tokenPrefixes, startsWord)
}

// precedesSecret reports whether a secret follows a word and the separator after it.
func precedesSecret(word, separator string) bool {
	if strings.EqualFold(word, "bearer") || word == "Basic" || word == "--user" {
		return true
	}
	isFlagOrSetting := (strings.HasPrefix(word, "-") || strings.Contains(word, "_")) && !strings.Contains(word, ".")
	if isFlagOrSetting && !strings.ContainsAny(separator, "/;|&\n") {
		return namesSecret(word)
	}
	return strings.ContainsAny(separator, "=:") && namesSecret(word)
}

// Command redacts a command's arguments. It treats them as one text, since a flag may precede a secret.
func (r *Redactor) Command(argv []string) []string {
	return strings.Split(r.Text(strings.Join(argv, "\x00")), "\x00")
}

const (
	// separators end a word. valueEnds end a value, which may hold several words.
	separators = " \t\n\x00=:'\"&;|,/?@()<>\\"
	valueEnds  = " \t\n\x00'\"&;|\\"
)

// passwordCommands are the words after which -p gives a password, as it does for mysql and not for mkdir.
var passwordCommands = []string{"login", "sshpass", "mysql", "mysqldump", "mariadb"}

// Text redacts one text. It first replaces the known values, and then scans the text word by word.
func (r *Redactor) Text(text string) string {
	for _, value := range r.values {
		text = strings.ReplaceAll(text, value, redacted)
	}
	if before, _, found := strings.Cut(text, "PRIVATE KEY-----"); found {
		text = before + redacted
	}
	var out strings.Builder
	takesPassword := false
	for text != "" {
		word, rest := cutAny(text, separators)
		// The secret may be joined to its flag, as in -pPASSWORD and -uUSER:PASSWORD.
		isPassword := takesPassword && strings.HasPrefix(word, "-p")
		isLogin := strings.HasPrefix(word, "-u") && strings.HasPrefix(rest, ":")
		if len(word) > 2 && (isPassword || isLogin) {
			out.WriteString(word[:2] + redacted)
			_, text = cutAny(text, valueEnds)
			continue
		}
		text = strings.TrimLeft(rest, separators)
		separator := rest[:len(rest)-len(text)]
		if isToken(word) {
			word = redacted
		}
		takesPassword = takesPassword || slices.Contains(passwordCommands, word)
		out.WriteString(word + separator)

		next, _ := cutAny(text, valueEnds)
		user := userPart(next)
		switch {
		case strings.HasSuffix(separator, "://") && user != "":
			text = redacted + text[len(user):]
		case (word == "-u" && strings.Contains(next, ":")) || (word == "-p" && takesPassword && next != ""):
			text = redacted + text[len(next):]
		case next == "" || !precedesSecret(word, separator) || precedesSecret(next, " "):
			// No secret follows, or it follows the next word, as in "Authorization: Bearer".
		case strings.EqualFold(next, "token") || strings.EqualFold(word, "cookie"): // the secret has several words
			value, _ := cutAny(text, "'\"\x00\n")
			text = redacted + text[len(value):]
		default:
			text = redacted + text[valueLength(text, separator, next):]
		}
	}
	return out.String()
}

// userPart returns the user and password in a URL, given the text after "://". It allows for the unescaped slashes
// that people leave in passwords.
func userPart(rest string) string {
	authority, _ := cutAny(rest, "/")
	_, port, hasPort := strings.Cut(authority, ":")
	if hasPort && !strings.Contains(authority, "@") && strings.Trim(port, "0123456789") != "" {
		authority = rest
	}
	return authority[:max(strings.LastIndexByte(authority, '@'), 0)]
}

// valueLength returns the length of the value that text starts with. A value in quotes, or in an argument of its
// own, may be longer than its first word.
func valueLength(text, separator, word string) int {
	if last := separator[len(separator)-1:]; strings.ContainsAny(last, "'\"\x00") {
		value, _ := cutAny(text, last+"\x00")
		value = strings.TrimSuffix(value, `\`)
		return len(value)
	}
	return len(word)
}

// cutAny splits text before the first of any of the characters.
func cutAny(text, characters string) (before, from string) {
	if at := strings.IndexAny(text, characters); at >= 0 {
		return text[:at], text[at:]
	}
	return text, ""
}
