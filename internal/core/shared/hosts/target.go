// Package hosts normalises network destinations, and matches them against patterns. The gateway judges connections by
// it, and the guard judges the addresses of git's remotes.
//
// It takes only ASCII names, as init starts sooner without Unicode's tables. Package policy converts the others.
package hosts

import (
	"errors"
	"net/netip"
	"strconv"
	"strings"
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
	if t.IsWeb() && !t.Addr.Is6() {
		return t.Name
	}
	return t.String()
}

// IsWeb reports whether t is on a port of HTTP or HTTPS.
func (t Target) IsWeb() bool { return isWebPort(int(t.Port)) }

func isWebPort(port int) bool { return port == 80 || port == 443 }

// IsLocalhost reports whether t is localhost, by that name or by one of its two addresses.
func (t Target) IsLocalhost() bool {
	return t.Name == "localhost" || t.Addr == netip.AddrFrom4([4]byte{127, 0, 0, 1}) || t.Addr == netip.IPv6Loopback()
}

// ErrName is the error for any host that cannot be normalised.
var ErrName = errors.New("not a valid host name")

// ParseTarget normalises a name or an address.
func ParseTarget(host string, port uint16) (Target, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		if addr.Zone() != "" {
			return Target{}, ErrName
		}
		return Target{Name: addr.Unmap().String(), Addr: addr.Unmap(), Port: port}, nil
	}
	name, err := Normalize(host)
	return Target{Name: name, Port: port}, err
}

// Normalize returns the one spelling of a host name. It refuses a name that could be read as an address.
func Normalize(name string) (string, error) {
	const characters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"
	name = strings.TrimSuffix(name, ".")
	var label string
	for label = range strings.SplitSeq(name, ".") {
		if label == "" || len(label) > 63 || strings.Trim(label, characters) != "" {
			return "", ErrName
		}
	}
	// Resolvers read 2130706433, 0x7f.1 and 127.1 as addresses.
	hex, isHex := strings.CutPrefix(strings.ToLower(label), "0x")
	numeric := strings.Trim(label, "0123456789") == "" || (isHex && strings.Trim(hex, "0123456789abcdef") == "")
	if numeric || len(name) > 253 || name[0] == '-' {
		return "", ErrName
	}
	return strings.ToLower(name), nil
}
