package gitconfig

import (
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hosts"
)

// This file reads the address of a remote. Git, ssh and curl each split an odd address in their own way, so it reads
// only the forms on which they agree.

// SSHPort is where git connects for an address such as git@example.com:path.
const SSHPort = 22

// Server returns where git connects for an address. isRead is false for a local path too.
func Server(address string) (server hosts.Target, isRead bool) {
	scheme, rest, isURL := strings.Cut(address, "://")
	authority, name, hasPath := strings.Cut(rest, "/")
	if !isURL {
		scheme = "ssh"
		authority, name, hasPath = strings.Cut(address, ":")
	}
	var port uint16
	userCharacters := nameCharacters + "._~+"
	switch scheme {
	case "http":
		port, userCharacters = 80, userCharacters+":%"
	case "https":
		port, userCharacters = 443, userCharacters+":%"
	case "ssh":
		port = SSHPort
	case "git":
		port, userCharacters = 9418, ""
	default:
		return server, false
	}
	// Git decodes these addresses first, and then takes "@[" for the start of the host wherever it stands. A second
	// colon names a remote helper.
	isOdd := !hasPath || strings.ContainsAny(name, "%[") || strings.HasPrefix(name, ":")
	if isOdd && !strings.HasPrefix(scheme, "http") {
		return server, false
	}
	if user, host, hasUser := strings.Cut(authority, "@"); hasUser {
		if user == "" || strings.Trim(user, userCharacters) != "" {
			return server, false
		}
		authority = host
	}
	return parseAuthority(authority, port)
}

// parseAuthority reads HOST, HOST:PORT, [V6] or [V6]:PORT.
func parseAuthority(host string, port uint16) (server hosts.Target, isRead bool) {
	if colon := strings.LastIndexByte(host, ':'); colon >= 0 && !strings.HasSuffix(host, "]") {
		number, err := strconv.ParseUint(host[colon+1:], 10, 16)
		if err != nil || number == 0 {
			return server, false
		}
		host, port = host[:colon], uint16(number)
	}
	inBrackets := strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]")
	if inBrackets {
		host = host[1 : len(host)-1]
	}
	server, err := hosts.ParseTarget(host, port)
	return server, err == nil && inBrackets == strings.Contains(host, ":")
}

// Rewrites returns what each insteadOf and pushInsteadOf setting would make of an address. Git takes only the longest
// match, but which settings it reads may depend on the branch.
func Rewrites(address string, settings []Setting) (rewritten []string) {
	for _, s := range settings {
		base, isRewrite := s.rewritesTo()
		if rest, matches := strings.CutPrefix(address, s.Value); isRewrite && matches {
			rewritten = append(rewritten, base+rest)
		}
	}
	return rewritten
}

func (s Setting) rewritesTo() (base string, isRewrite bool) {
	pattern, base := s.Split()
	return base, pattern == "url.*.insteadof" || pattern == "url.*.pushinsteadof"
}

// splitURL splits the start of a URL. end is the "/" after the host, or "" if more text could add to the host.
func splitURL(start string) (scheme, user, host, end string) {
	scheme, host, _ = strings.Cut(start, "://")
	host, _, isWhole := strings.Cut(host, "/")
	if isWhole {
		end = "/"
	}
	at := strings.LastIndexByte(host, '@') + 1
	return scheme, host[:at], host[at:], end
}

// serverPart returns the start of an address without the user and the path of a URL.
func serverPart(start string) string {
	if !strings.Contains(start, "://") {
		return start
	}
	scheme, user, host, end := splitURL(start)
	if user != "" {
		user = "user@"
	}
	return scheme + "://" + user + host + end
}

func hasPassword(start string) bool {
	_, user, _, _ := splitURL(start)
	return strings.Contains(user, ":")
}
