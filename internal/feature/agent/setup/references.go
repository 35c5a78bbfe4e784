package setup

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/wordlist"
	"github.com/cordon/cordon/internal/feature/secret"
)

// references finds ${NAME}, ${NAME:-default}, ${env:NAME}, {env:NAME}, $NAME and {file:PATH}.
var references = lazily(`\$\{(?:env:)?(\w+)(?::-[^}]*)?\}|\{env:(\w+)\}|\$([A-Za-z_]\w*)|\{file:([^}]+)\}`)

const networkVariables = `HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY
	SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE`

// isSandboxesOwn is true for a variable that the sandbox or the agent sets, and whose value outside would be wrong.
func isSandboxesOwn(name string) bool {
	const own = `HOME PATH PWD OLDPWD TMPDIR USER SHELL TERM DISPLAY SSH_AUTH_SOCK PLUGIN_ROOT PLUGIN_DATA ` +
		networkVariables
	isAgents := slices.ContainsFunc([]string{"CLAUDE_", "CODEX_", "XDG_"}, func(prefix string) bool {
		return strings.HasPrefix(name, prefix)
	})
	return (isAgents && !secret.NamesSecret(name)) || wordlist.Has(own, strings.ToUpper(name))
}

// variable returns the value of a variable that a user refers to, or "" if it is not to have it.
func (g *gatherer) variable(u user, name string) string {
	value := cmp.Or(g.variables[name], g.Getenv(name))
	isStored := strings.HasPrefix(value, policy.SecretPrefix) // the policy gives the sandbox that itself
	if value == "" || isStored || isSandboxesOwn(name) || u.isIdle {
		return ""
	}
	if g.isHostile(g.fs.Resolve(u.file.onHost)) {
		g.leaveOut("what "+g.short(u.file.onHost)+" refers to", errHostile.Error())
		return ""
	}
	return value
}

// noteVariable takes a variable that a file sets for the agent, and so for what its servers refer to.
func (g *gatherer) noteVariable(file spot, name, value string) {
	if !g.isHostile(g.fs.Resolve(file.onHost)) {
		g.variables[name] = value
	}
}

// fillIn replaces the references in a text with what they stand for, as the agent would. It also returns the secrets
// among those, and the name of the last variable that had one.
func (g *gatherer) fillIn(u user, text string) (filled string, secrets []string, name string) {
	if !strings.ContainsAny(text, "${") {
		return text, nil, ""
	}
	filled = references().ReplaceAllStringFunc(text, func(reference string) string {
		match := references().FindStringSubmatch(reference)
		if match[4] != "" {
			value := g.readToken(u, match[4])
			secrets = append(secrets, value)
			return value
		}
		variable := cmp.Or(match[1:4]...)
		value := g.variable(u, variable)
		if found := secretsInVariable(variable, value); len(found) > 0 {
			secrets, name = append(secrets, found...), variable
		}
		return cmp.Or(value, reference)
	})
	return filled, secrets, name
}

// readToken returns the content of a file that holds one token. An agent does not start if such a file is missing.
func (g *gatherer) readToken(u user, name string) string {
	place := g.fs.Resolve(g.named(u.file, name).onHost)
	_, isDenied := g.denial(g.Config.Policy, place)
	isPlugins := g.isBeneathShown(u.file.name)
	if u.isIdle || isDenied || isPlugins || g.isHostile(place) || g.isHostile(g.fs.Resolve(u.file.onHost)) {
		return secret.PlaceholderWord
	}
	data, _ := read(place, secret.MaxSize)
	return cmp.Or(strings.TrimSpace(string(data)), secret.PlaceholderWord)
}

// pass gives the sandbox a variable that a user reads by itself.
func (g *gatherer) pass(u user, name string, at slot) {
	value := g.variable(u, name)
	if _, isSet := g.Env[name]; value != "" && !isSet {
		g.Env[name] = g.hide(u, at, value, secretsInVariable(name, value))
	}
}

// passTokens passes the variables with a secret's name that a shell command refers to.
func (g *gatherer) passTokens(u user, command string) {
	for _, match := range references().FindAllStringSubmatch(command, -1) {
		if name := cmp.Or(match[1:4]...); secret.NamesSecret(name) {
			g.pass(u, name, slot{name: name})
		}
	}
}

// carryReferenced carries each {file:PATH} in a setting that is no token, such as a prompt.
func (g *gatherer) carryReferenced(u user, n *node) {
	if !strings.Contains(n.text(), "{file:") {
		return
	}
	n.value = references().ReplaceAllStringFunc(n.text(), func(reference string) string {
		name := references().FindStringSubmatch(reference)[4]
		if name == "" {
			return reference
		}
		s := g.named(u.file, name)
		if paths.CredentialFormat(s.onHost) == paths.NoFormat {
			g.carryNamed(u.file, s)
		}
		if place := g.fs.Resolve(s.onHost); place.Exists && !g.isCarried(s, place) {
			return "" // or the agent would not start
		}
		return reference
	})
}
