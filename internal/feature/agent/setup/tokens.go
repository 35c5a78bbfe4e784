package setup

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"unicode"

	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/wordlist"
	"github.com/cordon/cordon/internal/feature/credentials"
	"github.com/cordon/cordon/internal/feature/disguise"
	"github.com/cordon/cordon/internal/feature/secret"
)

// Package disguise errs toward hiding, which suits a file that an app may do without. Here a wrong guess would break a
// model's name, a hash or a rule. So a value is judged by its looks only where tokens are handed to a program.

const (
	digits   = "0123456789"
	capitals = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

// user is a server, a hook or a file that has tokens.
type user struct {
	title string
	file  spot
	// host is where a remote server is, or the one address beside a local server's tokens.
	host              string
	isRemote, isPlain bool
	// isIdle means that its tokens are to open nothing, and that there is no need to say so.
	isIdle bool
}

// slot is where a token stands: the name of its variable, or its header, or the URL.
type slot struct {
	name     string
	isHeader bool
	url      string
}

// secretsIn returns the parts of a setting that its name or their looks give away.
func secretsIn(name string, value any) (secrets []string) {
	data, _ := json.Marshal(map[string]any{name: value}) // it holds only strings
	_, hidden := disguise.File(paths.JSONFormat, data, nil)
	for _, setting := range hidden {
		secrets = append(secrets, setting.Value)
	}
	return secrets
}

// secretsInVariable is secretsIn for a variable or a header, but spares the ones that only name something.
func secretsInVariable(name, value string) []string {
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return r == '_' || r == '-' })
	last := ""
	if len(words) > 0 {
		last = words[len(words)-1]
	}
	isName := wordlist.Has("id ids model arn project version region sha ref path dir file ms", last) ||
		strings.HasSuffix(strings.Join(words, ""), "baseurl") && !strings.Contains(value, "@")
	isCount := strings.Trim(value, digits) == "" && !wordlist.Has("pin pass password key token secret", last)
	if (isName || isCount) && len(secret.Leaks(value)) == 0 {
		return nil
	}
	return secretsIn(name, value)
}

// isSecretSetting judges a setting that is neither a variable nor a header.
func isSecretSetting(name, value string) bool {
	const shortest = 8
	if len(value) < secret.Shortest || strings.ContainsAny(value, " \n") || strings.ContainsAny(value[:1], "!${~/.") {
		return false
	}
	if strings.Trim(value, capitals+digits+"_") == "" && strings.Contains(value, "_") || !secret.NamesSecret(name) {
		return false // it is the name of a variable, or of nothing secret
	}
	flat := strings.ToLower(strings.NewReplacer("_", "", "-", "").Replace(name))
	isPlain := slices.ContainsFunc([]string{"apikey", "token", "secret", "password"}, func(word string) bool {
		return strings.HasSuffix(flat, word)
	})
	isWord := wordlist.Has("allow deny ask", value)
	return (isPlain && !isWord) || (len(value) >= shortest && secret.LooksSecret(value))
}

// hide replaces the secrets in a text, the longest first.
func (g *gatherer) hide(u user, at slot, text string, secrets []string) string {
	slices.SortFunc(secrets, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	var pairs []string
	for _, value := range slices.Compact(secrets) {
		if value != "" && strings.Contains(text, value) {
			pairs = append(pairs, value, g.placeholder(u, at, value))
		}
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// withoutOthers hides the secrets that are left in a value, now that shown has placeholders for the provider's.
func withoutOthers(name, value, shown string) string {
	for _, other := range secretsInVariable(name, value) {
		if other != "" {
			shown = strings.ReplaceAll(shown, other, secret.PlaceholderLike(other))
		}
	}
	return withoutTokens(shown)
}

// placeholder returns what the sandbox sees of a token. If the gateway cannot swap that, the user is told.
func (g *gatherer) placeholder(u user, at slot, value string) string {
	if shown := g.Shown(value); shown != value && !u.isRemote {
		return withoutTokens(shown)
	}
	if secret.IsFiller(value) {
		return value
	}
	token := Token{Owner: u.title, Value: value, URL: at.url, AllowsPlain: u.isPlain}
	if at.isHeader {
		token.Header = at.name
	}
	if !u.isRemote {
		token.Hosts, token.Header = g.knownHosts(at.name, value, token.Header)
	}
	if len(token.Hosts) == 0 && u.host != "" {
		token.Hosts = []string{u.host}
	}
	if len(token.Hosts) == 0 && !u.isRemote && isGitHubs(value) {
		token.Hosts, token.Header = g.knownHosts("GITHUB_TOKEN", value, token.Header)
	}
	what := cmp.Or(at.name, "a token") + " of " + u.title
	switch {
	case u.isIdle:
	case g.isHostile(g.fs.Resolve(u.file.onHost)):
		g.leaveOut(what, "a sandboxed command can change "+g.short(u.file.onHost))
	case len(value) < secret.Shortest || strings.ContainsAny(value, "\r\n"):
		g.leaveOut(what, "it is not one line of at least 4 characters")
	case len(token.Hosts) == 0:
		g.hostless[what] = value
	default:
		return g.register(token)
	}
	return secret.PlaceholderLike(value)
}

// isGitHubs judges a token by its start, as GitHub's own server reads it from a variable that no credential has.
func isGitHubs(value string) bool {
	return slices.ContainsFunc([]string{"ghp_", "gho_", "ghu_", "github_pat_"}, func(start string) bool {
		return strings.HasPrefix(value, start)
	})
}

func (g *gatherer) register(token Token) string {
	g.swapped[token.Value] = true
	g.Hosts = append(g.Hosts, token.Hosts...) // so that the policy, the status line and the briefing name them
	key, _ := json.Marshal([]any{token.Value, token.Hosts, token.Header, token.URL, token.AllowsPlain})
	if g.placeholders[string(key)] == "" {
		g.placeholders[string(key)] = g.AddToken(token)
	}
	return g.placeholders[string(key)]
}

// knownHosts returns the hosts of the credential that has a token's variable or its value.
func (g *gatherer) knownHosts(variable, value, header string) (hosts []string, _ string) {
	for _, c := range g.Config.OwnPolicy().KnownCredentials() {
		if len(c.Hosts) > 0 && (slices.Contains(c.Env, variable) || credentials.HasValue(g.Config.Host, c, value)) {
			return c.Hosts, cmp.Or(header, c.Header)
		}
	}
	return nil, header
}

// scrub hides the tokens in free text, such as a command or a rule. Those are never swapped.
func (g *gatherer) scrub(u user, text string) string {
	text = g.Shown(text)
	if !mayHoldToken(text) {
		return text
	}
	shown, canShow := disguise.Files{}.Scrub([]byte(text))
	if !canShow && len(secret.Leaks(text)) == 0 {
		return text // one random word is more often a hash than a token
	}
	if !canShow {
		shown = []byte(secret.PlaceholderWord)
	}
	if string(shown) != text && !u.isIdle {
		g.leaveOut("a token in "+u.title, "put it in a variable, or in a header")
	}
	return string(shown)
}

// mayHoldToken is a quick test, for the hundreds of rules and paths that a file may have.
func mayHoldToken(text string) bool {
	const shortestRun = 12
	run := 0
	for _, b := range []byte(text) {
		run++
		if !unicode.IsLetter(rune(b)) && !unicode.IsDigit(rune(b)) {
			run = 0
		}
		if run == shortestRun {
			return true
		}
	}
	lower := strings.ToLower(text)
	return slices.ContainsFunc([]string{"://", "pass", "pwd", "token", "secret", "key", "auth", " -u", "-user", " -p"},
		func(hint string) bool { return strings.Contains(lower, hint) })
}

// disguiseDotenv returns what the sandbox sees of a .env file.
func (g *gatherer) disguiseDotenv(s spot, data []byte) string {
	u := user{title: g.short(g.fs.Resolve(s.onHost).Path), file: s}
	var values []string
	_, hidden := disguise.File(paths.DotenvFormat, data, nil)
	disguise.File(paths.DotenvFormat, data, func(name, value string) (string, bool) {
		values = append(values, value)
		if slices.Contains(g.profile.Paths, "~/"+s.name) {
			g.noteVariable(s, name, value)
		}
		return value, true
	})
	u.host = onlyHost(values)
	shown, _ := disguise.File(paths.DotenvFormat, data, func(name, value string) (string, bool) {
		if known := g.Shown(value); known != value {
			return withoutOthers(name, value, known), true
		}
		if name != "" && len(secretsInVariable(name, value)) == 0 {
			return value, true
		}
		i := slices.IndexFunc(hidden, func(h disguise.Setting) bool { return h.Value == value })
		if i < 0 || name != "" {
			return "", false
		}
		return g.placeholder(u, slot{name: hidden[i].Name}, value), true
	})
	return string(shown)
}
