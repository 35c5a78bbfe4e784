package secret

import (
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/wordlist"
)

const fillerWords = `sk no not non none key api token need needed required used unused dummy fake empty null placeholder
	any anything ignored test local localhost ollama lm studio lmstudio vllm llama cpp llamacpp`

// IsFiller reports whether a key is one such as "ollama" or "not-needed", which is given to a server that checks none.
// It is no secret.
func IsFiller(key string) bool {
	words := strings.FieldsFunc(strings.ToLower(key), func(r rune) bool { return strings.ContainsRune("-_ ", r) })
	isOther := func(word string) bool { return !wordlist.Has(fillerWords, word) && strings.Trim(word, "x") != "" }
	return len(key) < Shortest || !slices.ContainsFunc(words, isOther)
}

// IsWord reports whether a key could also stand in ordinary text, which a search for it would then damage.
func IsWord(key string) bool {
	const shortestKey, longestWord = 8, 20
	isPlain := len(key) <= longestWord && strings.Trim(key, "abcdefghijklmnopqrstuvwxyz-_") == ""
	return len(key) < shortestKey || isPlain
}
