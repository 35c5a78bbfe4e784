package secret

import (
	"slices"
	"strings"
)

// Within returns the part of a variable's value that is secret by its name or as a URL's password, or "".
func Within(name, value string) string {
	if _, login, _, isURL := SplitURL(value); isURL {
		_, password, _ := strings.Cut(login, ":")
		return password
	}
	if NamesSecret(name) && !IsFlag(value) && !strings.HasPrefix(value, "/") {
		return value
	}
	return ""
}

// IsFlag is true for an empty value, and for the likes of true and off.
func IsFlag(value string) bool {
	values := []string{"", "true", "false", "yes", "no", "on", "off", "0", "1", "null", "none"}
	return slices.Contains(values, strings.ToLower(value))
}

// SplitURL takes the last @ for the end of the login, as people leave slashes in passwords. After a host that is
// plainly complete, an @ is part of the path instead.
func SplitURL(value string) (scheme, login, rest string, ok bool) {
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

// PlaceholderWord stands for a secret that has no form to keep.
const PlaceholderWord = "cordon-placeholder"

// PlaceholderLike returns a placeholder that keeps what apps check of a key: its length, and whether it is a number,
// hex or padded base64.
func PlaceholderLike(value string) string {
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
	case size == len(body) && size > len(PlaceholderWord) && len(value)%4 == 0 && (prefix != "" || body != value):
		return prefix + "cordonplaceholder" + strings.Repeat("A", size-len("cordonplaceholder")) + value[size:]
	}
	return PlaceholderWord + strings.Repeat("x", max(len(prefix+value)-len(PlaceholderWord), 0))
}
