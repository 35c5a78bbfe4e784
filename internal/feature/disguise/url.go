package disguise

import (
	"strings"

	"github.com/cordon/cordon/internal/feature/secret"
)

// address is a URL, with the offsets of its login, its host, and all that follows the host.
type address struct {
	text              string
	login, host, tail int
}

func parseURL(text string) (address, bool) {
	scheme, _, rest, ok := secret.SplitURL(text)
	if !ok {
		return address{}, false
	}
	host := len(text) - len(rest)
	return address{text, len(scheme) + len("://"), host, indexAnyOrEnd(text, host, "/?#;")}, true
}

// query returns the offset at which the path ends.
func (u address) query() int { return indexAnyOrEnd(u.text, u.tail, "?#;&,") }

// appendURL adds the secrets of the URL whose "://" is at an offset, and returns where that URL ends.
func appendURL(parts []part, text string, at int, isSecret func(string) bool) (_ []part, end int) {
	const longestScheme = 24
	from := max(at-longestScheme, 0)
	start := from + len(strings.TrimRight(text[from:at], letters+digits+"+"))
	end = indexAnyOrEnd(text, at, " \t\n")
	u, _ := parseURL(strings.TrimRight(text[start:end], "\"'`,;)]>\\"))
	if colon, sign := spacedPassword(text, at+len("://"), end); colon < sign {
		return append(parts, part{start: colon + 1, end: sign}), sign
	}
	for _, p := range u.parts(false, isSecret) {
		parts = append(parts, part{start: start + p.start, end: start + p.end})
	}
	return parts, end
}

// spacedPassword finds the : and the @ around a password that has a space in it, at which its URL seemed to end.
func spacedPassword(text string, host, end int) (colon, sign int) {
	const longest = 256
	_, port, hasColon := strings.Cut(text[host:end], ":")
	number, _, _ := strings.Cut(port, "/")
	if !hasColon || strings.Contains(text[host:end], "@") || (number != "" && consistsOf(number, digits)) {
		return 0, 0
	}
	rest, _, _ := strings.Cut(text[end:min(end+longest, len(text))], "\n")
	if at := strings.LastIndexByte(rest, '@'); at >= 0 {
		return end - len(port) - 1, end + at
	}
	return 0, 0
}

// parts finds the secrets of a URL. Anyone who knows the path of a webhook can use it.
func (u address) parts(isWebhook bool, isSecret func(string) bool) (parts []part) {
	add := func(start, end int) {
		if start < end && !isReference(u.text[start:end]) {
			parts = append(parts, part{start: start, end: end})
		}
	}
	if u.host > u.login {
		user, _, hasPassword := strings.Cut(u.text[u.login:u.host-1], ":")
		isOddUser := secret.LooksSecret(user) || strings.Contains(user, "/")
		takesTokens := strings.Contains(u.text[:u.login], "http") || strings.HasPrefix(u.text, "redis")
		hasEmptyPassword := hasPassword && u.login+len(user)+2 == u.host
		switch {
		case isOddUser || (takesTokens && (!hasPassword || hasEmptyPassword)) ||
			strings.HasSuffix(u.text[:u.host], ":x-oauth-basic@"):
			add(u.login, u.host-1)
		case hasPassword:
			add(u.login+len(user)+1, u.host-1)
		}
	}
	if host := u.text[u.host:u.tail]; isToken(host) || strings.Contains(host, "=") {
		add(u.host, u.tail)
	}
	query := u.query()
	path := u.text[u.tail:query]
	hasPair := strings.Contains(path, "=") && len(partsOfPairs(strings.ReplaceAll(path, "://", " "), isSecret)) > 0
	if isWebhook || hasPair || isSecret(path) || isToken(u.text[u.host:query]) {
		add(u.tail+1, query)
	}
	for start, end := query+1, 0; start < len(u.text); start = end + 1 {
		end = indexAnyOrEnd(u.text, start, "&;")
		name, value, isPair := strings.Cut(u.text[start:end], "=")
		switch {
		case isSecret(name) || (strings.Contains(name, "://") && strings.Contains(name, "@")):
			add(start, end)
		case isPair && !secret.IsFlag(value) && (isWebhook || namesSecret(name) || isSecret(value)):
			add(end-len(value), end)
		}
	}
	return parts
}
