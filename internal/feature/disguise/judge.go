package disguise

import (
	"encoding/base64"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/wordlist"
	"github.com/cordon/cordon/internal/feature/secret"
)

const (
	digits       = "0123456789"
	capitals     = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	letters      = capitals + "abcdefghijklmnopqrstuvwxyz"
	nameAlphabet = letters + digits + "_-."
)

func consistsOf(text, alphabet string) bool { return strings.Trim(text, alphabet) == "" }

// judge finds a field's secrets and chooses their placeholders. inner is the value as written.
func (f *field) judge(inner string, standIn StandIn) {
	isValue := f.kind == setting || f.kind == credential
	if f.kind == public || f.value == "" || (isValue && holdsNothing(f.value)) {
		return
	}
	if standIn != nil && isValue {
		if shown, found := standIn(f.name, f.value); found {
			if shown != f.value {
				f.parts = []part{{end: len(f.value), shown: shown}}
			}
			return
		}
	}
	if f.parts = f.findParts(); len(f.parts) == 0 {
		return
	}
	if _, ok := f.partsIn(inner); !ok || f.isIndivisible {
		f.parts = whole(f.value)
	}
	for i, p := range f.parts {
		f.parts[i].shown = f.placeholder(f.value[p.start:p.end], standIn)
	}
}

func whole(value string) []part { return []part{{end: len(value)}} }

func (f *field) findParts() []part {
	switch {
	case f.kind == opaque:
		return whole(f.value)
	case f.kind == label:
		return partsOfLabel(f.value)
	case f.kind == comment:
		return partsOfProse(f.value)
	case isPublic(f.value):
		return nil
	case f.kind == credential || namesSecret(f.name):
		return partsOfCredential(f.value)
	case strings.Contains(f.value, "PRIVATE KEY"):
		return whole(f.value)
	}
	if u, ok := parseURL(f.value); ok {
		return u.parts(strings.Contains(strings.ToLower(f.name), "hook"), secret.LooksSecret)
	}
	parts := partsOfProse(f.value)
	isOneWord := !strings.ContainsAny(f.value, " \t\n") && !strings.Contains(f.value, "://")
	if isOneWord && len(partsOfPairs(f.value, secret.LooksSecret)) == 0 && looksSecret(f.value) {
		return whole(f.value)
	}
	return parts
}

// looksSecret spares what is plainly a file's path, as temporary folders and package stores have random names.
func looksSecret(word string) bool {
	const roots = "~ . .. /home /Users /root /tmp /private /var /usr /opt /etc /nix /mnt /srv /run /workspaces"
	if root := indexOrEnd(word, min(len(word), 1), "/"); root < len(word) && wordlist.Has(roots, word[:root]) {
		return isToken(word)
	}
	return secret.LooksSecret(word)
}

// partsOfCredential keeps the scheme of an Authorization header.
func partsOfCredential(value string) []part {
	scheme, rest, found := strings.Cut(value, " ")
	if !found || !wordlist.Has("bearer basic token", strings.ToLower(scheme)) {
		rest = value
	}
	if holdsNothing(rest) {
		return nil
	}
	return []part{{start: len(value) - len(rest), end: len(value)}}
}

func (f *field) placeholder(value string, standIn StandIn) string {
	if standIn != nil && f.kind != comment {
		if shown, found := standIn("", value); found {
			return shown
		}
	}
	switch {
	case f.isNumber:
		return "0"
	case !f.isWhole() || f.kind == opaque:
		return secret.PlaceholderWord
	case f.name == "auth" || strings.HasSuffix(f.name, "_auth"):
		// Docker refuses a file in which this does not decode to a login.
		return base64.StdEncoding.EncodeToString([]byte("cordon-x:" + secret.PlaceholderWord))
	}
	return secret.PlaceholderLike(value)
}

// namesSecret also knows the names in tools' settings, some of which only say where a secret comes from.
func namesSecret(name string) bool {
	name = shortName(name)
	if strings.HasPrefix(name, "//") {
		name = name[strings.LastIndexByte(name, ':')+1:] // npm's names start with a registry
	}
	const secrets = "bearer github-oauth gitlab-oauth"
	const others = "env_key bearer_token_env_var apiKeyHelper awsAuthRefresh awsCredentialExport auth-type"
	return wordlist.Has(secrets, name) || (secret.NamesSecret(name) && !wordlist.Has(others, name))
}

// shortName keeps the end of a name, as a long one may be shared by many values.
func shortName(name string) string {
	const longest = 256
	return name[max(len(name)-longest, 0):]
}

func holdsNothing(value string) bool { return secret.IsFlag(value) || isReference(value) }

// isReference is true for ${NAME}, ${env:NAME}, {env:NAME}, %A_NAME% and $A_NAME. A password may start with a $ too.
func isReference(value string) bool {
	name, hasDollar := strings.CutPrefix(value, "$")
	if strings.HasPrefix(name, "{") && strings.HasSuffix(name, "}") {
		name = strings.TrimSuffix(strings.TrimSuffix(name[1:len(name)-1], "?"), ":-")
		if source, rest, found := strings.Cut(name, ":"); found {
			return wordlist.Has("env input file", source) && consistsOf(rest, nameAlphabet+"~/") &&
				!strings.HasPrefix(rest, "-")
		}
		return hasDollar && consistsOf(name, letters+digits+"_.")
	}
	isWindows := len(value) > 2 && value[0] == '%' && value[len(value)-1] == '%'
	if isWindows {
		name = value[1 : len(value)-1]
	}
	return (hasDollar || isWindows) && consistsOf(name, capitals+digits+"_") && strings.Contains(name, "_")
}

// guessInComments hides each word of letters and digits in the comments of a file that has secrets. People note old
// passwords there, with nothing else to know them by.
func guessInComments(fields []field) {
	const shortest = 6
	if !slices.ContainsFunc(fields, func(f field) bool { return len(f.parts) > 0 }) {
		return
	}
	for i := range fields {
		f := &fields[i]
		if f.kind != comment {
			continue
		}
		for start, word := range words(f.value) {
			if len(word) >= shortest && strings.ContainsAny(word, digits) && strings.ContainsAny(word, letters) &&
				!strings.Contains(word, "://") {
				guess := part{start: start, end: start + len(word), shown: secret.PlaceholderWord, isGuess: true}
				f.parts = append(f.parts, guess)
			}
		}
		f.parts = merged(f.parts)
	}
}
