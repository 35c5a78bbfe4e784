package intercept

// A host takes a key under names of its own choice, so these go by the words that such names are made of.

import (
	"slices"
	"strings"
	"unicode"

	"github.com/cordon/cordon/internal/feature/secret"
)

var (
	keyEndings = strings.Fields(`token key secret password passwd authorization authentication auth bearer jwt
		credential credentials signature sig assertion`)
	// notKeys are the parts of names such as Idempotency-Key and pageToken, whose values open no account.
	notKeys = strings.Fields(`idempotency websocket csrf xsrf authenticity page pagination next continuation sync cursor
		cache sort partition routing public encryption offline`)
	// loginFields mean the caller's own key even in a body, where "token" or "password" may be the request's subject.
	loginFields = strings.Fields(`accesstoken privatetoken jobtoken authtoken oauthtoken apitoken bearertoken apikey
		refreshtoken`)
	// envelopes are the objects in which protocols such as JSON-RPC and GraphQL carry a login.
	envelopes = strings.Fields(`auth authentication credentials headers params variables`)
	// messageEnvelopes do so in a WebSocket's messages, as at Discord and in GraphQL's subscriptions.
	messageEnvelopes = []string{"d", "payload"}
	// grantFields are traded for a token or a session, though their names do not say "key".
	grantFields = strings.Fields(`code devicecode authcode ticket otp pass samlresponse secretid`)
	// openFields are all that an anonymous request for a token may have.
	openFields = strings.Fields(`scope service account clientid granttype offlinetoken accesstype audience`)
	// noKeys are what clients send when they have none. Homebrew sends the last to registries.
	noKeys = []string{"", "null", "undefined", "None", "QQ=="}
)

// letters returns the letters of a name in lower case, as servers differ on case and separators.
func letters(name string) string {
	return strings.Map(func(r rune) rune {
		if !unicode.IsLetter(r) {
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, name)
}

// namesKey reports whether a header, parameter or field of that name holds a key.
func namesKey(name string) bool {
	name = letters(name)
	return slices.ContainsFunc(keyEndings, func(ending string) bool { return strings.HasSuffix(name, ending) }) &&
		!slices.ContainsFunc(notKeys, func(part string) bool { return strings.Contains(name, part) })
}

func isOneOf(name string, names []string) bool { return slices.Contains(names, letters(name)) }

// namesSession reports whether a cookie of that name is likely to be a login.
func namesSession(name string) bool {
	name = letters(name)
	return namesKey(name) || strings.Contains(name, "sess") || strings.HasSuffix(name, "sid")
}

// looksLikeKey tells a key from a user's or a protocol's name, where either may stand.
func looksLikeKey(text string) bool {
	const longestWord, longestName = 15, 31
	isRandom := func(word string) bool {
		return len(word) > longestWord &&
			strings.ContainsFunc(word[1:], func(r rune) bool { return !unicode.IsLower(r) })
	}
	words := strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	// Azure's registry has a user whose name is a UUID of zeros.
	isLongHex := len(text) > longestName && strings.Trim(text, "0123456789abcdef-") == "" &&
		strings.Trim(text, "0-") != ""
	return isLongHex || slices.ContainsFunc(words, isRandom) || len(secret.Leaks(text)) > 0
}
