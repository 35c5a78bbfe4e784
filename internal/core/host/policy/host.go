package policy

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"

	"github.com/cordon/cordon/internal/core/shared/hosts"
)

// Target is a normalised destination.
type Target = hosts.Target

// ParseTarget normalises a host as a client spelled it.
func ParseTarget(host string, port uint16) (Target, error) {
	if _, err := netip.ParseAddr(host); err == nil {
		return hosts.ParseTarget(host, port)
	}
	name, err := normalizeName(host)
	return Target{Name: name, Port: port}, err
}

// ParseAuthority is ParseTarget for HOST or HOST:PORT, as HTTP writes them.
func ParseAuthority(text string, defaultPort uint16) (Target, error) {
	host, portText, hasPort := splitPort(text)
	port := int(defaultPort)
	if hasPort && portText != "" {
		port, _ = parsePort(portText)
	}
	if port == 0 || strings.HasPrefix(text, "[") != strings.Contains(host, ":") {
		return Target{}, hosts.ErrName
	}
	return ParseTarget(host, uint16(port))
}

// normalizeName is hosts.Normalize for a name in any script.
func normalizeName(name string) (string, error) {
	if len(name) > 1024 || !utf8.ValidString(name) {
		return "", hosts.ErrName
	}
	if utf8.RuneCountInString(name) != len(name) {
		var err error
		if name, err = idna.Lookup.ToASCII(name); err != nil {
			return "", hosts.ErrName
		}
	}
	return hosts.Normalize(name)
}

// coversPattern reports whether e is a wildcard such as *.example.com that covers everything other does. A plain "*"
// does not count, because a host that is named gets more rights than "*" gives it.
func (e Entry) coversPattern(other Entry) bool {
	wide, _ := e.value.(hosts.Pattern)
	narrow, _ := other.value.(hosts.Pattern)
	return wide.Children && wide.HasPort(narrow.Port) && !narrow.Addrs.IsValid() &&
		strings.HasSuffix(narrow.Name, "."+wide.Name)
}

func parseAllow(_ Base, _, text string) (any, error) {
	if strings.HasPrefix(text, "@") {
		return parsePreset(text)
	}
	return parseHostPattern(text, hosts.WebPorts)
}

func parseDeny(_ Base, _, text string) (any, error) {
	if strings.HasPrefix(text, "@") {
		return parsePreset(text)
	}
	if addrs, err := parsePrefix(text); err == nil {
		return hosts.Pattern{Addrs: addrs, Port: hosts.AnyPort}, nil
	}
	return parseHostPattern(text, hosts.AnyPort)
}

func parseHostPattern(text string, defaultPort int) (hosts.Pattern, error) {
	pattern := hosts.Pattern{Port: defaultPort}
	host, port, hasPort := splitPort(strings.TrimSpace(text))
	var err error
	if port == "*" {
		pattern.Port = hosts.AnyPort
	} else if hasPort {
		pattern.Port, err = parsePort(port)
	}
	if err == nil && host != "*" {
		var target Target
		host, pattern.Children = strings.CutPrefix(host, "*.")
		target, err = ParseTarget(host, 0)
		pattern.Name = target.Name
		pattern.Addrs = netip.PrefixFrom(target.Addr, target.Addr.BitLen())
	}
	if err != nil || (pattern.Children && pattern.Addrs.IsValid()) {
		return hosts.Pattern{}, fmt.Errorf("%q is not a host pattern; "+
			"write it like example.com, *.example.com or example.com:22, with no scheme or path", text)
	}
	return pattern, nil
}

// HasPort reports whether a host pattern ends in a port.
func HasPort(pattern string) bool {
	_, _, hasPort := splitPort(pattern)
	return hasPort
}

// splitPort splits HOST, HOST:PORT, [V6] or [V6]:PORT.
func splitPort(text string) (host, port string, hasPort bool) {
	if colon := strings.LastIndexByte(text, ':'); colon >= 0 && !strings.HasSuffix(text, "]") {
		text, port, hasPort = text[:colon], text[colon+1:], true
	}
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		return text[1 : len(text)-1], port, hasPort
	}
	if strings.Contains(text, ":") {
		return "", port, hasPort // an IPv6 address without brackets is ambiguous
	}
	return text, port, hasPort
}

func parsePort(text string) (int, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%q is not a port from 1 to 65535", text)
	}
	return int(port), nil
}

func parsePortValue(_ Base, _, text string) (any, error) { return parsePort(text) }

func parseRange(_ Base, _, text string) (any, error) { return parsePrefix(text) }

func parsePrefix(text string) (netip.Prefix, error) {
	if addr, err := netip.ParseAddr(text); err == nil {
		return netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen()), nil
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil || prefix.Addr().Is4In6() {
		return netip.Prefix{}, fmt.Errorf("%q is not an address range; write it like 10.0.0.0/8", text)
	}
	return prefix.Masked(), nil
}

// redirect is one value of network.resolve. Port 0 keeps the client's port.
type redirect struct {
	name string
	to   netip.AddrPort
}

func parseResolve(_ Base, name, text string) (any, error) {
	normal, err := normalizeName(name)
	if err != nil {
		return nil, fmt.Errorf("%q is %w; write NAME=IP:PORT", name, err)
	}
	if addr, err := netip.ParseAddr(text); err == nil {
		return redirect{normal, netip.AddrPortFrom(addr.Unmap(), 0)}, nil
	}
	to, err := netip.ParseAddrPort(text)
	if err != nil || to.Port() == 0 {
		return nil, fmt.Errorf("%q is not an address; write it like 127.0.0.1:8080", text)
	}
	return redirect{normal, netip.AddrPortFrom(to.Addr().Unmap(), to.Port())}, nil
}
