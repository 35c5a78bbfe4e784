package secret

import (
	"bytes"
	"slices"
	"strings"
)

var (
	secretWords = []string{
		"secret", "token", "password", "passwd", "passphrase", "credential", "apikey", "cookie", "mnemonic",
		"authorization",
	}
	// shortWords count only as a word of their own, or as the end of the name.
	shortWords = []string{
		"key", "keys", "pass", "pwd", "pw", "psw", "pin", "auth", "salt", "pepper", "seed", "pat", "psk", "sig",
		"signature", "private", "hmac", "jwt", "otp",
	}
	// metadataWords end the name of a setting that is only about a secret.
	metadataWords = []string{
		"url", "uri", "host", "port", "domain", "endpoint", "issuer", "audience", "path", "file", "dir", "sock",
		"name", "user", "username", "header", "type", "mode", "method", "provider", "algorithm", "enabled",
		"disabled", "required", "secure", "ttl", "expiry", "expires", "in", "expiration", "lifetime", "timeout",
		"age", "seconds", "minutes", "hours", "days", "length", "size", "limit", "rounds", "prefix", "region",
		"version", "tokens", "time", "guard", "model", "samesite", "alg", "ip", "driver", "broker", "strategy",
		"format", "scope", "scopes",
	}
)

// NamesSecret reports whether a variable of that name is likely to hold a secret.
func NamesSecret(name string) bool {
	name = strings.ReplaceAll(splitCase(name), "tokenizer", "")
	words := strings.FieldsFunc(name, func(r rune) bool { return r < 'a' || r > 'z' })
	if len(words) == 0 {
		return false
	}
	// MAX_TOKENS is a count, but API_TOKENS holds secrets.
	holdsTokens := strings.HasSuffix(name, "tokens") && !strings.Contains(name, "max")
	if len(words) > 1 && slices.Contains(metadataWords, words[len(words)-1]) && !holdsTokens {
		return false
	}
	return slices.ContainsFunc(secretWords, func(word string) bool { return strings.Contains(name, word) }) ||
		slices.ContainsFunc(words, func(word string) bool {
			return slices.Contains(shortWords, word) ||
				strings.HasSuffix(word, "key") || strings.HasSuffix(word, "pass") || strings.HasSuffix(word, "pwd")
		})
}

// splitCase turns adminPw into admin_pw.
func splitCase(name string) string {
	var out []byte
	for i, b := range []byte(name) {
		if i > 0 && classTable()[b]&upper != 0 && classTable()[name[i-1]]&lower != 0 {
			out = append(out, '_')
		}
		out = append(out, b)
	}
	return strings.ToLower(string(out))
}

// isNumberedWords is true for the likes of myproject2024 and shop2024production.
func isNumberedWords(text []byte) bool {
	number := bytes.Trim(text, "abcdefghijklmnopqrstuvwxyz")
	size, _ := span(number, digit)
	return size == len(number) && size <= 4
}

// LooksSecret judges a word by its shape alone. It errs toward yes.
func LooksSecret(value string) bool {
	const shortestToken = 15
	if len(value) >= shortestToken && len(Leaks(value)) > 0 {
		return true
	}
	for i := range len(value) {
		if value[i] == '@' && followsLogin(value, i) {
			return true
		}
	}
	for rest := []byte(value); len(rest) > 0; {
		size, seen := span(rest, alnum)
		joined, joinedSeen := span(rest, word|symbol)
		isHexGroups := strings.Trim(strings.ToLower(string(rest[:joined])), "0123456789abcdef-") == "" // as in a UUID
		switch {
		case size >= 24,
			size >= 16 && looksRandom(rest[:size]),
			size >= 12 && seen&digit != 0 && !isNumberedWords(rest[:size]),
			joined >= 20 && (isHexGroups || (joinedSeen&alnum == alnum && looksRandom(rest[:joined]))):
			return true
		}
		rest = rest[min(size+1, len(rest)):]
	}
	// A password that someone made up.
	kinds := class(0)
	for _, b := range []byte(value) {
		kinds |= classTable()[b]
	}
	return len(value) >= 8 && kinds&digit != 0 && kinds&(lower|upper) != 0 &&
		strings.ContainsAny(value, "!^&%") && !strings.ContainsAny(value, " /")
}

// looksRandom is true if the kind of character changes more often than in words.
func looksRandom(text []byte) bool {
	table := classTable()
	changes := 0
	for i := 1; i < len(text); i++ {
		before, now := table[text[i-1]]&alnum, table[text[i]]&alnum
		if before != now && before != 0 && now != 0 && (before != upper || now != lower) {
			changes++
		}
	}
	return changes*5 >= len(text)
}

// followsLogin is true for the @ of user:password@host, and of Oracle's user/password@host:port.
func followsLogin(value string, at int) bool {
	before, after := value[max(at-64, 0):at], value[at:min(at+64, len(value))]
	return (strings.Contains(before, ":") && !strings.HasPrefix(value, "mailto:")) ||
		(strings.Contains(before, "/") && strings.Contains(after, ":"))
}
