package journal

import (
	"slices"
	"strings"
)

const redacted = "[redacted]"

// Redactor takes secrets out of text that is to be stored. It knows some by
// value, and others by their shape or by the word before them.
type Redactor struct{ values []string }

// shortestSecret keeps values such as 1 and true from blanking out every record.
const shortestSecret = 6

// NewRedactor takes the values that were handed to the command, and the host's NAME=VALUE pairs.
func NewRedactor(handed, environ []string) *Redactor {
	values := slices.Clone(handed)
	for _, variable := range environ {
		if name, value, _ := strings.Cut(variable, "="); namesSecret(name) && !strings.HasPrefix(value, "/") {
			values = append(values, value)
		}
	}
	values = slices.DeleteFunc(values, func(value string) bool { return len(value) < shortestSecret })
	slices.SortFunc(values, func(a, b string) int { return len(b) - len(a) })
	return &Redactor{values}
}

func namesSecret(name string) bool {
	name = strings.ToLower(name)
	return strings.HasSuffix(name, "key") || strings.HasSuffix(name, "pass") || strings.HasSuffix(name, "auth") || strings.HasSuffix(name, "_pwd") ||
		slices.ContainsFunc([]string{"token", "secret", "password", "passwd", "credential", "authorization", "cookie"},
			func(word string) bool { return strings.Contains(name, word) })
}

var tokenPrefixes = []string{
	"sk-", "sk_", "rk_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_", "glpat-", "npm_", "pypi-", "hf_",
	"xoxb-", "xoxp-", "xoxa-", "AKIA", "ASIA", "AIza", "eyJ",
}

func isToken(word string) bool {
	return len(word) >= 16 && slices.ContainsFunc(tokenPrefixes, func(prefix string) bool { return strings.HasPrefix(word, prefix) })
}

// announces reports whether a secret follows a word and the separator after it.
func announces(word, separator string) bool {
	switch {
	case strings.EqualFold(word, "bearer") || word == "Basic" || word == "--user":
		return true
	case (strings.HasPrefix(word, "-") || strings.Contains(word, "_")) && !strings.Contains(word, ".") && !strings.ContainsAny(separator, "/;|&\n"):
		return namesSecret(word)
	}
	return strings.ContainsAny(separator, "=:") && namesSecret(word)
}

// Command redacts a command's words. One may announce the next.
func (r *Redactor) Command(argv []string) []string {
	return strings.Split(r.Text(strings.Join(argv, "\x00")), "\x00")
}

// Text redacts one text.
func (r *Redactor) Text(text string) string {
	const separators, valueEnds = " \t\n\x00=:'\"&;|,/?@()<>\\", " \t\n\x00'\"&;|\\"
	for _, value := range r.values {
		text = strings.ReplaceAll(text, value, redacted)
	}
	if before, _, found := strings.Cut(text, "PRIVATE KEY-----"); found {
		text = before + redacted
	}
	var out strings.Builder
	takesPassword := false // as -p does in mysql, and not in mkdir
	for text != "" {
		word, rest := cutAny(text, separators)
		text = strings.TrimLeft(rest, separators)
		separator := rest[:len(rest)-len(text)]
		if value, _ := cutAny(word+rest, valueEnds); len(word) > 2 && ((takesPassword && word[:2] == "-p") || (word[:2] == "-u" && strings.HasPrefix(rest, ":"))) {
			out.WriteString(word[:2] + redacted)
			text = (word + rest)[len(value):]
			continue
		} else if isToken(word) {
			word = redacted
		}
		takesPassword = takesPassword || slices.Contains([]string{"login", "sshpass", "mysql", "mysqldump", "mariadb"}, word)
		out.WriteString(word + separator)
		next, _ := cutAny(text, valueEnds)
		user := userPart(next)
		switch {
		case strings.HasSuffix(separator, "://") && user != "":
			text = redacted + text[len(user):]
		case (word == "-u" && strings.Contains(next, ":")) || (word == "-p" && takesPassword && next != ""):
			text = redacted + text[len(next):]
		case next == "" || !announces(word, separator) || announces(next, " "):
		case strings.EqualFold(next, "token") || strings.EqualFold(word, "cookie"): // more of the secret follows
			value, _ := cutAny(text, "'\"\x00\n")
			text = redacted + text[len(value):]
		default:
			text = redacted + text[valueLength(text, separator, next):]
		}
	}
	return out.String()
}

// userPart returns what comes before the host in the rest of a URL. People leave slashes in passwords unescaped.
func userPart(rest string) string {
	authority, _ := cutAny(rest, "/")
	_, port, hasPort := strings.Cut(authority, ":")
	if hasPort && !strings.Contains(authority, "@") && strings.Trim(port, "0123456789") != "" {
		authority = rest
	}
	return authority[:max(strings.LastIndexByte(authority, '@'), 0)]
}

// valueLength covers all of a value that is in quotes, or is an argument of its own.
func valueLength(text, separator, word string) int {
	if last := separator[len(separator)-1:]; strings.ContainsAny(last, "'\"\x00") {
		value, _ := cutAny(text, last+"\x00")
		value = strings.TrimSuffix(value, `\`)
		return len(value)
	}
	return len(word)
}

func cutAny(text, characters string) (before, from string) {
	if at := strings.IndexAny(text, characters); at >= 0 {
		return text[:at], text[at:]
	}
	return text, ""
}
