package gitconfig

import (
	"slices"
	"strings"
)

// This file finds where `git push` and `git pull` go when they are given no remote.

// NamesRemote reports whether a setting's value is the name of a remote, or an address in its place.
func (s Setting) NamesRemote() bool {
	pattern, _ := s.Split()
	return pattern == "branch.*.remote" || pattern == "branch.*.pushremote" || pattern == "remote.pushdefault"
}

// PushesWithoutUpstream reports whether a setting may make git push a branch that has no upstream.
func (s Setting) PushesWithoutUpstream() bool {
	switch pattern, _ := s.Split(); pattern {
	case "push.default":
		return !slices.Contains([]string{"simple", "upstream", "tracking", "nothing"}, s.Value)
	case "push.autosetupremote", "remote.*.mirror":
		return !slices.Contains([]string{"false", "no", "off", "0", ""}, strings.ToLower(s.Value))
	default:
		return pattern == "remote.*.push" && !s.IsStop()
	}
}

// PushSettings returns the settings that BareAddresses and Rewrites need from outside a repository. It leaves out the
// parts of addresses that may hold a token.
func PushSettings(settings []Setting) (kept []Setting) {
	for _, s := range settings {
		switch base, isRewrite := s.rewritesTo(); {
		case isRewrite && !hasPassword(s.Value):
			kept = append(kept, Setting{"url." + serverPart(base) + ".insteadof", s.Value})
		case s.PushesWithoutUpstream(), s.NamesRemote() && !strings.Contains(s.Value, ":"):
			kept = append(kept, s)
		}
	}
	return kept
}

// BareAddresses returns the addresses that a bare push may go to, or a bare pull may merge from, on any branch. own is
// a repository's config. Each of the other settings may or may not apply, so none overrides another.
func BareAddresses(own, others []Setting) (addresses []string) {
	all := slices.Concat(others, own)
	values, isUsed := ValuesOf(all), map[string]bool{}
	fallbacks := slices.DeleteFunc(FallbackRemotes(own), func(remote string) bool { return HasStop(all, remote) })
	if ValuesOf(own)["remote.pushdefault"] != nil {
		fallbacks = nil
	}
	for _, s := range all {
		switch _, remote := s.Split(); {
		case s.NamesRemote():
			isUsed[s.Value] = true
		case s.PushesWithoutUpstream():
			for _, fallback := range fallbacks {
				isUsed[fallback] = isUsed[fallback] || remote == "" || remote == fallback
			}
		}
	}
	for _, s := range all {
		_, remote := s.Split()
		isInPlaceOfRemote := s.NamesRemote() && values["remote."+s.Value+".url"] == nil
		if isInPlaceOfRemote || (s.IsRemoteAddress() && isUsed[remote]) {
			addresses = append(addresses, s.Value)
		}
	}
	return addresses
}

// IsRemoteAddress is IsAddress without submodules.
func (s Setting) IsRemoteAddress() bool { return s.IsAddress() && strings.HasPrefix(s.Key, "remote.") }

// FetchAddresses returns the addresses that a bare fetch may contact on a branch with no upstream.
func FetchAddresses(own []Setting) (addresses []string) {
	values := ValuesOf(own)
	for _, remote := range FallbackRemotes(own) {
		addresses = append(addresses, values["remote."+remote+".url"]...)
	}
	return addresses
}

// FallbackRemotes returns what git may use for a branch that names no remote: origin, or since git 2.37, the only
// remote that there is.
func FallbackRemotes(own []Setting) []string {
	var remotes []string
	for _, s := range own {
		if _, remote := s.Split(); s.IsRemoteAddress() {
			remotes = append(remotes, remote)
		}
	}
	if remotes = slices.Compact(remotes); len(remotes) == 1 {
		return append(remotes, "origin")
	}
	return []string{"origin"}
}
