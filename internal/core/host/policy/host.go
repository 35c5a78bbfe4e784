package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

// Target is a normalised destination. The gateway matches and dials the same value.
type Target struct {
	Name string     // lower-case ASCII with no trailing dot, or Addr's text
	Addr netip.Addr // valid only if the client gave an address
	Port uint16
}

func (t Target) String() string {
	if t.Addr.IsValid() {
		return netip.AddrPortFrom(t.Addr, t.Port).String()
	}
	return t.Name + ":" + strconv.Itoa(int(t.Port))
}

// Pattern returns the narrowest network.allow value that covers t.
func (t Target) Pattern() string {
	if isWebPort(t.Port) && !t.Addr.Is6() {
		return t.Name
	}
	return t.String()
}

// IsWeb reports whether t is on a port of HTTP or HTTPS.
func (t Target) IsWeb() bool { return isWebPort(t.Port) }

var errHostName = errors.New("not a valid host name")

// ParseTarget normalises a host as a client spelled it.
func ParseTarget(host string, port uint16) (Target, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		if addr.Zone() != "" {
			return Target{}, errHostName
		}
		return Target{Name: addr.Unmap().String(), Addr: addr.Unmap(), Port: port}, nil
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
		return Target{}, errHostName
	}
	return ParseTarget(host, uint16(port))
}

// normalizeName returns the one spelling of a host name. It refuses a name that could be read as an address.
func normalizeName(name string) (string, error) {
	if len(name) > 1024 || !utf8.ValidString(name) {
		return "", errHostName
	}
	if utf8.RuneCountInString(name) != len(name) {
		var err error
		if name, err = idna.Lookup.ToASCII(name); err != nil {
			return "", errHostName
		}
	}
	name = strings.ToLower(strings.TrimSuffix(name, "."))
	var label string
	for label = range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > 63 || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return "", errHostName
		}
	}
	// Resolvers read 2130706433, 0x7f.1 and 127.1 as addresses.
	hex, isHex := strings.CutPrefix(label, "0x")
	numeric := strings.Trim(label, "0123456789") == "" || (isHex && strings.Trim(hex, "0123456789abcdef") == "")
	if numeric || len(name) > 253 || name[0] == '-' {
		return "", errHostName
	}
	return name, nil
}

// hostPattern is one value of network.allow or network.deny.
type hostPattern struct {
	name     string // "" for every name
	children bool   // name's subdomains, and not name itself
	addrs    netip.Prefix
	port     int
}

// The values of hostPattern.port that stand for several ports.
const (
	webPorts = 0
	anyPort  = -1
)

func isWebPort(port uint16) bool { return port == 80 || port == 443 }

func (h hostPattern) matches(t Target) bool {
	if h.port != anyPort && h.port != int(t.Port) && (h.port != webPorts || !isWebPort(t.Port)) {
		return false
	}
	switch {
	case h.addrs.IsValid() || t.Addr.IsValid():
		return h.addrs.Contains(t.Addr)
	case h.children:
		return strings.HasSuffix(t.Name, "."+h.name)
	}
	return h.name == "" || h.name == t.Name
}

// coversPattern reports whether e is a wildcard such as *.example.com that covers everything other does. A plain "*"
// does not count, because a host that is named gets more rights than "*" gives it.
func (e Entry) coversPattern(other Entry) bool {
	wide, _ := e.value.(hostPattern)
	narrow, _ := other.value.(hostPattern)
	isWeb := narrow.port > 0 && isWebPort(uint16(narrow.port))
	hasPort := wide.port == anyPort || wide.port == narrow.port || (wide.port == webPorts && isWeb)
	return wide.children && hasPort && !narrow.addrs.IsValid() && strings.HasSuffix(narrow.name, "."+wide.name)
}

func parseAllow(_ Base, _, text string) (any, error) {
	if strings.HasPrefix(text, "@") {
		return parsePreset(text)
	}
	return parseHostPattern(text, webPorts)
}

func parseDeny(_ Base, _, text string) (any, error) {
	if strings.HasPrefix(text, "@") {
		return parsePreset(text)
	}
	if addrs, err := parsePrefix(text); err == nil {
		return hostPattern{addrs: addrs, port: anyPort}, nil
	}
	return parseHostPattern(text, anyPort)
}

func parseHostPattern(text string, defaultPort int) (hostPattern, error) {
	pattern := hostPattern{port: defaultPort}
	host, port, hasPort := splitPort(strings.TrimSpace(text))
	var err error
	if port == "*" {
		pattern.port = anyPort
	} else if hasPort {
		pattern.port, err = parsePort(port)
	}
	if err == nil && host != "*" {
		var target Target
		host, pattern.children = strings.CutPrefix(host, "*.")
		target, err = ParseTarget(host, 0)
		pattern.name = target.Name
		pattern.addrs = netip.PrefixFrom(target.Addr, target.Addr.BitLen())
	}
	if err != nil || (pattern.children && pattern.addrs.IsValid()) {
		return hostPattern{}, fmt.Errorf("%q is not a host pattern; "+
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
