package secret

import (
	"slices"
	"strings"
)

var (
	secretWords = []string{"secret", "token", "password", "passwd", "passphrase", "credential", "apikey", "cookie", "mnemonic", "authorization"}
	// shortWords count only as a word of their own, or as the end of the name.
	shortWords = []string{"key", "keys", "pass", "pwd", "pw", "pin", "auth", "salt", "pepper", "seed", "pat", "psk", "sig", "signature", "private", "hmac", "jwt", "otp"}
	// aboutWords end the name of a setting that is only about a secret.
	aboutWords = []string{
		"url", "uri", "host", "port", "domain", "endpoint", "issuer", "audience", "path", "file", "dir", "sock", "name", "user", "username", "header", "type", "mode",
		"method", "provider", "algorithm", "enabled", "disabled", "required", "secure", "ttl", "expiry", "expires", "in", "expiration", "lifetime", "timeout", "age",
		"seconds", "minutes", "hours", "days", "length", "size", "limit", "rounds", "prefix", "region", "version", "tokens",
	}
)

// NamesSecret reports whether a variable of that name is likely to hold one.
func NamesSecret(name string) bool {
	name = strings.ToLower(name)
	words := strings.FieldsFunc(name, func(r rune) bool { return r < 'a' || r > 'z' })
	if len(words) == 0 || (len(words) > 1 && slices.Contains(aboutWords, words[len(words)-1]) && (!strings.HasSuffix(name, "tokens") || strings.Contains(name, "max"))) {
		return false
	}
	return slices.ContainsFunc(secretWords, func(word string) bool { return strings.Contains(name, word) }) ||
		slices.ContainsFunc(words, func(word string) bool {
			return slices.Contains(shortWords, word) || strings.HasSuffix(word, "key") || strings.HasSuffix(word, "pass") || strings.HasSuffix(word, "pwd")
		})
}

// looksSecret judges a value that has an innocent name. It errs toward yes.
func looksSecret(value string) bool {
	if strings.ContainsAny(value, "\r\n") || len(Leaks(value)) > 0 || holdsSecretPair(value) {
		return true
	}
	for rest := []byte(value); len(rest) > 0; {
		size, seen := span(rest, alnum)
		joined, joinedSeen := span(rest, word|symbol)
		groups := strings.Trim(strings.ToLower(string(rest[:joined])), "0123456789abcdef-") == "" // as in a UUID
		if (size >= 12 && seen&digit != 0) || size >= 24 || (size >= 16 && isJumbled(rest[:size])) ||
			(joined >= 20 && (groups || (joinedSeen&alnum == alnum && isJumbled(rest[:joined])))) {
			return true
		}
		rest = rest[min(size+1, len(rest)):]
	}
	// A password that someone made up.
	kinds := class(0)
	for _, b := range []byte(value) {
		kinds |= classTable()[b]
	}
	return len(value) >= 8 && kinds&digit != 0 && kinds&(lower|upper) != 0 && strings.ContainsAny(value, "!^&%") && !strings.ContainsAny(value, " /")
}

// isJumbled is true if the kind of character changes more often than in words.
func isJumbled(text []byte) bool {
	changes, table := 0, classTable()
	for i := 1; i < len(text); i++ {
		if before, now := table[text[i-1]]&alnum, table[text[i]]&alnum; before != now && before != 0 && now != 0 && (before != upper || now != lower) {
			changes++
		}
	}
	return changes*5 >= len(text)
}

// holdsSecretPair finds the likes of Password=x; in a connection string, a query or JSON.
func holdsSecretPair(value string) bool {
	for i := range len(value) {
		if value[i] == '=' || value[i] == ':' || value[i] == ' ' {
			before := strings.TrimRight(value[max(i-64, 0):i], `"'\`)
			name := before[len(before)-spanBack([]byte(before), word):]
			isLabel := value[i] != ' ' || strings.HasPrefix(name, "-")
			if (isLabel && NamesSecret(name) && !startsWithPort(value[i:])) || strings.EqualFold(name, "bearer") || name == "Basic" {
				return true
			}
		} else if value[i] == '@' && strings.Contains(value[max(i-64, 0):i], ":") && !strings.HasPrefix(value, "mailto:") {
			return true // user:password@host
		}
	}
	return false
}

func startsWithPort(text string) bool {
	size, _ := span([]byte(text[1:]), digit)
	return text[0] == ':' && size >= 2 && size <= 5 && (len(text) == size+1 || text[size+1] == '/')
}
