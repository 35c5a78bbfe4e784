package setup

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/wordlist"
	"github.com/cordon/cordon/internal/feature/secret"
)

var urlKeys = []string{"url", "httpUrl", "serverUrl"}

func (g *gatherer) visitServers(file user, table *node) {
	for _, server := range table.children {
		if server.get("command") == nil && server.get(urlKeys...) == nil {
			g.visit(file, server)
			continue
		}
		isOff := server.get("enabled").is(false) || server.get("disabled").is(true) ||
			slices.Contains(g.disabled, server.name)
		g.visitServer(user{title: "the server " + server.name, file: file.file, isIdle: isOff}, server)
	}
}

// visitServer puts placeholders in one MCP server's settings, and sees to what the server needs.
func (g *gatherer) visitServer(u user, server *node) {
	address := server.get(urlKeys...)
	words := slices.Concat(server.get("command").texts(), server.get("args").texts())
	variables := server.get(strings.Fields(envTables)...)
	if variables != nil {
		dropNetworkVariables(variables)
	}
	filled, _, _ := g.fillIn(u, address.text())
	if u.isRemote = filled != ""; u.isRemote {
		u = g.reach(u, filled)
	} else {
		u = g.prepareLocal(u, server, words, variables)
	}
	g.hideWords(u, words)
	for _, member := range server.children {
		switch name := member.name; {
		case name == "command", name == "args":
		case member == address:
			g.hideValue(u, slot{name: "the URL", url: filled}, member)
		case member == variables, wordlist.Has(headerTables, name):
			for _, value := range member.children {
				g.hideValue(u, slot{name: value.name, isHeader: member != variables}, value)
			}
		case wordlist.Has("bearer_token bearerToken", name):
			g.hideValue(u, slot{name: "Authorization", isHeader: true}, member)
		case name == "bearer_token_env_var":
			g.passAs(u, member, "Authorization")
		case name == "env_http_headers":
			for _, header := range member.children {
				g.passAs(u, header, header.name)
			}
		case name == "env_vars":
			for _, variable := range member.children {
				name := cmp.Or(variable.text(), variable.get("name").text())
				g.pass(u, name, slot{name: name})
			}
		case name == "headersHelper":
			g.visitCommand(u, member)
		default:
			g.visit(u, member)
		}
	}
}

// reach allows a remote server's host, where that is safe.
func (g *gatherer) reach(u user, address string) user {
	parsed, err := url.Parse(address)
	u.isPlain = strings.HasPrefix(address, "http://")
	why := ""
	switch {
	case u.isIdle:
		return u
	case g.isHostile(g.fs.Resolve(u.file.onHost)):
		why = "a sandboxed command can change " + g.short(u.file.onHost)
	case err == nil && isLoopback(parsed.Hostname()):
		port, _ := strconv.ParseUint(cmp.Or(parsed.Port(), "80"), 10, 16)
		if slices.Contains(g.Config.Policy.Ports(policy.HostPorts), uint16(port)) {
			u.host = "localhost:" + strconv.FormatUint(port, 10)
			return u
		}
		why = "it runs outside the sandbox; open it with --host-port " + strconv.FormatUint(port, 10)
	case hostOf(address) == "":
		why = "its URL names no host"
	default:
		u.host = hostOf(address)
		g.Hosts = append(g.Hosts, u.host)
		return u
	}
	g.leaveOut(u.title, why)
	u.isIdle = true
	return u
}

func isLoopback(host string) bool {
	address, err := netip.ParseAddr(host)
	return host == "localhost" || strings.HasSuffix(host, ".localhost") ||
		(err == nil && (address.IsLoopback() || address.IsUnspecified()))
}

// hostOf returns the host and the port of a web URL, or "".
func hostOf(address string) string {
	parsed, err := url.Parse(address)
	if err != nil || isLoopback(parsed.Hostname()) {
		return ""
	}
	usual := map[string]string{"https": "443", "wss": "443", "http": "80", "ws": "80"}[parsed.Scheme]
	port, err := strconv.ParseUint(cmp.Or(parsed.Port(), usual), 10, 16)
	if usual == "" || err != nil {
		return ""
	}
	// A wildcard or a preset's name would allow more than one host.
	target, err := policy.ParseTarget(parsed.Hostname(), uint16(port))
	if err != nil || strings.ContainsAny(parsed.Hostname(), "*@") {
		return ""
	}
	return net.JoinHostPort(target.Name, strconv.FormatUint(port, 10))
}

// onlyHost returns the host of the https URLs among some values, if they agree. It skips where a package comes from.
func onlyHost(values []string) (host string) {
	const sources = "--from --with --index --index-url --extra-index-url --default-index --registry --package -p -i"
	const downloads = ".git .tgz .gz .whl .zip .ts .js .py"
	option := ""
	for _, value := range values {
		if name, rest, isPair := strings.Cut(value, "="); isPair && strings.HasPrefix(name, "-") {
			option, value = name, rest
		}
		isSource := wordlist.Has(sources, option) || wordlist.Has(downloads, path.Ext(value))
		option = value
		if found := hostOf(value); strings.HasPrefix(value, "https://") && !isSource && found != "" {
			if host != "" && host != found {
				return ""
			}
			host = found
		}
	}
	return host
}

// prepareLocal shows what a local server runs, and finds the address beside its tokens.
func (g *gatherer) prepareLocal(u user, server *node, words []*node, variables *node) user {
	var command, values []string
	for _, word := range words {
		word.value = g.withoutMoves(word.text())
		filled, _, _ := g.fillIn(u, word.text())
		command = append(command, filled)
	}
	if u.isIdle || len(command) == 0 {
		return u
	}
	if program := path.Base(command[0]); program == "docker" || program == "podman" {
		g.leaveOut(u.title, "it needs "+program+", which would lead out of the sandbox")
		u.isIdle = true
		return u
	}
	for _, variable := range variables.all() {
		if !wordlist.Has("proxy registry index mirror", strings.ToLower(lastWord(variable.name))) {
			filled, _, _ := g.fillIn(u, variable.text())
			values = append(values, filled)
		}
	}
	if !g.isHostile(g.fs.Resolve(u.file.onHost)) {
		u.host = onlyHost(slices.Concat(command, values))
	}
	// A bridge to a remote server needs its host even with no token.
	if bridged := onlyHost(command); u.host != "" && bridged == u.host {
		g.Hosts = append(g.Hosts, bridged)
	}
	if at := slices.Index(command, "-c"); at > 0 && at+1 < len(command) && strings.HasSuffix(command[at-1], "sh") {
		command = shellWords(command[at+1])
	}
	if dir := server.get("cwd").text(); dir != "" {
		command = append(command, "--directory", dir)
	}
	g.carryScripts(u, command, true)
	return u
}

// lastWord returns the end of a variable's name, short of a final _URL.
func lastWord(name string) string {
	name = strings.TrimSuffix(strings.ToUpper(name), "_URL")
	return name[strings.LastIndexByte(name, '_')+1:]
}

// hideValue puts placeholders in a server's variable, header or URL.
func (g *gatherer) hideValue(u user, at slot, n *node) {
	if n.text() == "" {
		return
	}
	filled, secrets, variable := g.fillIn(u, n.text())
	switch {
	case at.url != "" && len(secrets) > 0:
	case at.url != "":
		secrets = secretsIn("url", filled)
	case len(secrets) == 0 || secret.NamesSecret(at.name):
		secrets = append(secrets, secretsInVariable(at.name, filled)...)
	}
	if at.isHeader && len(secrets) > 0 {
		// The gateway swaps only a header's whole value, or all that follows its scheme.
		scheme, rest, _ := strings.Cut(filled, " ")
		secrets = []string{filled}
		if rest != "" && !strings.Contains(rest, " ") && !strings.ContainsAny(scheme, "=;") {
			secrets = []string{rest}
		}
	}
	if hosts, _ := g.knownHosts(variable, "", ""); len(hosts) > 0 && !at.isHeader && at.url == "" {
		at.name = variable
	}
	n.value = g.hide(u, at, filled, secrets)
}

// hideWords puts placeholders in a local server's command line.
func (g *gatherer) hideWords(u user, words []*node) {
	var filled, secrets []string
	variables := map[int]string{}
	for i, word := range words {
		text, found, variable := g.fillIn(u, word.text())
		filled, secrets, variables[i] = append(filled, text), append(secrets, found...), variable
	}
	for i, word := range words {
		at := slot{name: variables[i]}
		if strings.HasPrefix(filled[i], "https://") {
			at.url = filled[i]
		}
		// An option's name may be what gives its value away.
		own := secretsIn("args", filled[max(i-1, 0):i+1])
		name, value, isHeader := strings.Cut(filled[i], ":")
		if isHeader && i > 0 && wordlist.Has("--header -H", filled[i-1]) {
			at, own = slot{name: name, isHeader: true}, secretsInVariable(name, strings.TrimSpace(value))
		}
		if isPinned(filled[i]) {
			own = nil
		}
		word.value = g.hide(u, at, filled[i], append(own, secrets...))
	}
}

// isPinned is true for a package at a commit or a digest, which only looks like a token.
func isPinned(word string) bool {
	const shortest = 7
	at := strings.LastIndexAny(word, "@#")
	pin := strings.TrimPrefix(word[at+1:], "sha256:")
	return at > 0 && len(pin) >= shortest && strings.Trim(pin, digits+"abcdef") == "" &&
		len(secretsIn("args", word[:at])) == 0
}

// passAs takes a setting that names the variable for a remote server's header. The server gets a variable of its own,
// as the user's may hold another placeholder, for other hosts.
func (g *gatherer) passAs(u user, setting *node, header string) {
	value := g.variable(u, setting.text())
	if value == "" {
		return
	}
	own := &node{value: value}
	at := slot{name: header, isHeader: true}
	if secret.NamesSecret(setting.text()) && !strings.Contains(value, " ") {
		own.value = g.placeholder(u, at, value)
	} else {
		g.hideValue(u, at, own)
	}
	setting.value = "CORDON_MCP_" + strconv.Itoa(len(g.Env)+1)
	g.Env[setting.text()] = own.text()
}
