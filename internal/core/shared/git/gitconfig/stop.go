package gitconfig

import (
	"slices"
	"strings"
)

// A stop is a push refspec whose source can name no commit, as it has spaces. Git refuses a bare push to a remote that
// has one before it connects, and prints the source. A push that names a branch does not use it.
const (
	stopStart = "a command added the remote "
	stopEnd   = ".push:refs/cordon/held"
	// stopCharacters has none that git takes for part of a pattern or of a revision.
	stopCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 ._-/,?"
)

// Stop returns the stop for a remote. It names the addresses, for the person who removes it.
func Stop(own []Setting, remote string) Setting {
	const longest = 200
	text := remote
	for _, address := range RemoteAddresses(own, remote) {
		address = strings.Replace(WithoutLogin(address), "://", " ", 1)
		text += ", " + strings.NewReplacer(":", " ", "@", " at ").Replace(address[:min(len(address), longest)])
	}
	text += ". To push there, run cordon review, or git config --unset remote." + remote
	plain := func(c rune) rune {
		if strings.ContainsRune(stopCharacters, c) {
			return c
		}
		return '?'
	}
	return Setting{Key: "remote." + remote + ".push", Value: stopStart + strings.Map(plain, text) + stopEnd}
}

// IsStop reports whether a setting stops a bare push.
func (s Setting) IsStop() bool {
	text, hasStart := strings.CutPrefix(s.Value, stopStart)
	text, hasEnd := strings.CutSuffix(text, stopEnd)
	if !hasStart || !hasEnd {
		return false
	}
	pattern, _ := s.Split()
	return pattern == "remote.*.push" && strings.Trim(text, stopCharacters) == ""
}

// RemoteAddresses returns a remote's url and pushurl values.
func RemoteAddresses(own []Setting, remote string) (addresses []string) {
	for _, s := range own {
		if s.Section() == "remote."+remote && s.IsRemoteAddress() {
			addresses = append(addresses, s.Value)
		}
	}
	return addresses
}

// HasStop reports whether a bare push to a remote fails. A mirror uses no refspecs.
func HasStop(settings []Setting, remote string) bool {
	isStop := func(s Setting) bool { return s.Key == "remote."+remote+".push" && s.IsStop() }
	isMirror := func(s Setting) bool { return s.Key == "remote."+remote+".mirror" }
	return slices.ContainsFunc(settings, isStop) && !slices.ContainsFunc(settings, isMirror)
}

// WithStops returns a file in which each of the remotes has exactly the stops that are given for it, if any.
func WithStops(file []byte, remotes []string, stops []Setting) ([]byte, error) {
	var keys []string
	for _, remote := range remotes {
		keys = append(keys, "remote."+remote+".push")
	}
	return Set(file, keys, ValuesOf(append(slices.DeleteFunc(Parse(file), Setting.IsStop), stops...)))
}
