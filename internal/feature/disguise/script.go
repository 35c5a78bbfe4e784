package disguise

import (
	"path"
	"regexp"
	"strings"
	"sync"

	"github.com/cordon/cordon/internal/core/shared/wordlist"
	"github.com/cordon/cordon/internal/feature/secret"
)

// This file finds the secrets in a script that only their place gives away. The script must still run without them, so
// it spares variables, patterns and code.

// commandWords matches a shell's words, which may have quoted parts, and the characters that end a command.
var commandWords = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\\\n|(?:"[^"\n$]*"|'[^'\n]*'|[^\s"';|&()\\\x60])+|[;|&\x60\n]`)
})

// loginPrograms take a password in an option, or are started by one that does and have options of their own.
const loginPrograms = "curl http https sshpass mysql mysqldump openssl login git ssh scp sftp rsync"

// partsOfLoginOptions finds the password in the likes of `curl -u name:password` and `sshpass -p password`.
func partsOfLoginOptions(text string) (parts []part) {
	var program, option string
	for _, at := range commandWords().FindAllStringIndex(text, -1) {
		start, end := at[0], at[1]
		word := text[start:end]
		switch {
		case word == "\\\n":
			continue
		case strings.ContainsAny(word[:1], ";|&`\n"):
			program, option = "", ""
			continue
		case option == "":
			var size int
			option, size = loginOption(program, word)
			start += size
		}
		if option == "" {
			if name := path.Base(strings.TrimPrefix(word, "!")); wordlist.Has(loginPrograms, name) {
				program = name
			} else if inner := strings.Trim(word, `"'`); inner != word && strings.Contains(inner, " ") {
				parts = append(parts, shifted(partsOfLoginOptions(inner), start+strings.Index(word, inner))...)
			}
		} else if start < end {
			parts = append(parts, shifted(passwordIn(option, text[start:end]), start)...)
			option = ""
		}
	}
	return parts
}

// The kinds of option that loginOption knows.
const (
	takesLogin    = "login"
	takesPassword = "password"
)

// loginOption returns the kind of option that a word starts with, or "", and how much of the word that is.
func loginOption(program, word string) (kind string, size int) {
	name, _, hasValue := strings.Cut(word, "=")
	isClient := wordlist.Has("curl http https", program)
	switch {
	case isClient && wordlist.Has("-a --user --proxy-user --auth", name):
		if hasValue {
			return takesLogin, len(name) + 1
		}
		return takesLogin, len(name)
	case isClient && word[0] == '-':
		// Options that take no value may come first, as in -sSu.
		if rest := strings.TrimLeft(word[1:], "sSfLkvi"); strings.IndexAny(rest, "uU") == 0 {
			return takesLogin, len(word) - len(rest) + 1
		}
	case program == "openssl" && (word == "-k" || word == "-K"),
		wordlist.Has("sshpass login", program) && strings.HasPrefix(word, "-p"),
		strings.HasPrefix(program, "mysql") && strings.HasPrefix(word, "-p") && word != "-p":
		return takesPassword, len("-p")
	}
	return "", 0
}

// passwordIn takes an option's value, with its quotes.
func passwordIn(kind, value string) []part {
	start := 0
	if kind == takesLogin {
		start = min(indexOrEnd(value, 0, ":")+1, len(value))
	}
	password := strings.Trim(value[start:], `"'`)
	if password == "" || password[0] == '$' {
		return nil
	}
	start += strings.Index(value[start:], password)
	return []part{{start: start, end: start + len(password)}}
}

func shifted(parts []part, by int) []part {
	for i := range parts {
		parts[i].start += by
		parts[i].end += by
	}
	return parts
}

// secretAssignments matches a name that can only be a secret's, and the literal that it gets.
var secretAssignments = sync.OnceValue(func() *regexp.Regexp {
	const name = `(\w*(?i:password|passwd|passphrase|_pass|secret|token|(?:api|access|secret|private)[_-]?key))["']?`
	const sign = `(\s*(?::\s*\w+\s*=|:=|:-|=>|[:=])\s*)`
	const literal = `("[^"$]*"|'[^']*'|\w[^\s"'$;,}]*)`
	return regexp.MustCompile(name + sign + literal)
})

// partsOfAssignments finds the literals that a line gives to a secret's name, whatever they look like.
func partsOfAssignments(line string) (parts []part) {
	const shortest = 6
	for _, at := range secretAssignments().FindAllStringSubmatchIndex(line, -1) {
		name, sign := line[at[2]:at[3]], line[at[4]:at[5]]
		start, end := at[6], at[7]
		// Outside a shell's own assignments, a bare word is code.
		isLiteral := name == strings.ToUpper(name) && !strings.ContainsAny(sign, " \t")
		if isQuote(line[start]) {
			isLiteral = strings.Count(line[:start], line[start:start+1])%2 == 0 // or it ends a string
			start++
			end--
		}
		value := line[start:end]
		isPattern := strings.ContainsAny(value, "[{(|\\`")
		if isLiteral && len(value) >= shortest && !isPattern && !secret.IsFlag(value) &&
			strings.IndexAny(value, "/~$") != 0 {
			parts = append(parts, part{start: start, end: end})
		}
	}
	return parts
}

// partsOfWebhooks finds the paths of the URLs that anyone who knows them can post to.
func partsOfWebhooks(line string) (parts []part) {
	for start, word := range words(line) {
		u, isURL := parseURL(word)
		if !isURL || strings.ContainsAny(word[u.tail:], "${%") {
			continue
		}
		if strings.HasPrefix(word[u.host:], "hooks.") || strings.Contains(word[u.tail:], "/webhook") {
			parts = append(parts, shifted(u.parts(true, isToken), start)...)
		}
	}
	return parts
}
