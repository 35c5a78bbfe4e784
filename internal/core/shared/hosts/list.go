package hosts

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// List is where a run may connect to. The zero List allows nothing.
type List struct{ Allow, Deny []Pattern }

// Reaches reports whether t is allowed and not denied.
func (l List) Reaches(t Target) bool {
	matches := func(p Pattern) bool { return p.Matches(t) }
	return slices.ContainsFunc(l.Allow, matches) && !slices.ContainsFunc(l.Deny, matches)
}

// patternLine has a verb, a host and a port. It is stored on disk with a pending sweep.
const patternLine = "%s %s %d\n"

// String returns the text that ParseList reads.
func (l List) String() string {
	var text []byte
	for _, p := range l.Allow {
		text = fmt.Appendf(text, patternLine, "allow", p.host(), p.Port)
	}
	for _, p := range l.Deny {
		text = fmt.Appendf(text, patternLine, "deny", p.host(), p.Port)
	}
	return string(text)
}

func (p Pattern) host() string {
	switch {
	case p.Addrs.IsValid():
		return p.Addrs.String()
	case p.Children:
		return "*." + p.Name
	case p.Name == "":
		return "*"
	}
	return p.Name
}

// ParseList is the inverse of String. If it cannot read a line, which may be a denial, the List allows nothing.
func ParseList(text string) (l List) {
	for line := range strings.Lines(text) {
		var verb, host string
		var port int
		_, err := fmt.Sscanf(line, patternLine, &verb, &host, &port)
		p, isHost := parseHost(host)
		p.Port = port
		switch {
		case err != nil || !isHost:
			return List{}
		case verb == "allow":
			l.Allow = append(l.Allow, p)
		case verb == "deny":
			l.Deny = append(l.Deny, p)
		default:
			return List{}
		}
	}
	return l
}

func parseHost(host string) (p Pattern, isHost bool) {
	addrs, err := netip.ParsePrefix(host)
	if err == nil || host == "*" {
		return Pattern{Addrs: addrs}, true
	}
	host, p.Children = strings.CutPrefix(host, "*.")
	p.Name, err = Normalize(host)
	return p, err == nil
}
