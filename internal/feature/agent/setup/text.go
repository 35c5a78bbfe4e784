package setup

import (
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/feature/credentials"
	"github.com/cordon/cordon/internal/feature/secret"
)

// A skill is full of code and examples, which a wrong guess would break. So in free text only two things count as a
// token: one of a known kind, and a random word that follows a secret's name.

// onlyInSettings is why a token in free text does not work.
const onlyInSettings = "only tokens in settings and .env files are swapped"

// withoutTokens puts a placeholder that opens nothing in the place of each token.
func withoutTokens(text string) string {
	leaks := secret.Leaks(text)
	if slices.ContainsFunc(leaks, func(leak secret.Leak) bool { return leak.Kind == "private-key" }) {
		return secret.PlaceholderWord + "\n"
	}
	var shown strings.Builder
	copied := 0
	// rest is the text without the tokens that are one word.
	var rest []byte
	if len(leaks) > 0 {
		rest = []byte(text)
	}
	eachLongWord(text, func(start, end int) {
		word := text[start:end]
		isKnown := len(leaks) > 0 && len(secret.Leaks(word)) > 0
		if isKnown {
			copy(rest[start:end], strings.Repeat("*", len(word)))
		}
		if (isKnown || followsSecretsName(text[:start]) && isRandom(word)) && !isStandIn(word) {
			shown.WriteString(text[copied:start] + secret.PlaceholderWord)
			copied = end
		}
	})
	if copied > 0 {
		text = shown.String() + text[copied:]
	}
	if len(leaks) == 0 {
		return text
	}
	return withoutLines(text, secret.Leaks(string(rest)))
}

// withoutLines is for the tokens that are more than one word, or have escapes in them.
func withoutLines(text string, leaks []secret.Leak) string {
	lines := strings.Split(text, "\n")
	for _, leak := range leaks {
		lines[leak.Line-1] = secret.PlaceholderWord
	}
	return strings.Join(lines, "\n")
}

// eachLongWord visits the runs of a token's characters that are long enough to be one.
func eachLongWord(text string, visit func(start, end int)) {
	const shortest = 16
	for start := 0; start+shortest <= len(text); {
		// Testing from the far end skips most of a text.
		end := start + shortest
		for end > start && isInToken(text[end-1]) {
			end--
		}
		if end > start {
			start = end
			continue
		}
		for end < len(text) && isInToken(text[end]) {
			end++
		}
		visit(start, end)
		start = end + 1
	}
}

func isInToken(b byte) bool {
	return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '-' <= b && b <= '9' || b == '_' || b == '+'
}

// followsSecretsName is true after the likes of `api_key = "`, `--token ` and `Bearer `.
func followsSecretsName(before string) bool {
	const longestName = 60
	before = strings.TrimRight(before[max(len(before)-longestName, 0):], " \t\"'`\\:=,]*")
	start := len(before)
	for start > 0 && isInToken(before[start-1]) {
		start--
	}
	name := before[start:]
	name = name[strings.LastIndexAny(name, "./")+1:]
	return name == "Bearer" || name == "Basic" || secret.NamesSecret(name)
}

// isRandom is false for a path, and for a name in code.
func isRandom(word string) bool {
	const fewestDigits = 2
	count := 0
	for _, digit := range digits {
		count += strings.Count(word, string(digit))
	}
	isPath := strings.HasPrefix(word, "./") || strings.HasPrefix(word, "../") || strings.Count(word, "/") > 2
	return count >= fewestDigits && !isPath && slices.ContainsFunc(strings.Split(word, "."), secret.LooksSecret)
}

// isStandIn is true for the gateway's placeholders, and for examples such as ghp_xxxxxxxx.
func isStandIn(word string) bool {
	lower := strings.ToLower(word)
	isIn := func(part string) bool { return strings.Contains(lower, part) }
	return slices.ContainsFunc([]string{credentials.PlaceholderEnd, "xxxxxxxx", "example", "your-", "your_"}, isIn)
}
