// Package presets finds the servers that a preset such as @npm stands for, in the
// user's own settings, and what tools inside need to use them. No token is passed on.
package oldpresets

import (
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// Host gives the user's variables and folders.
type Host interface {
	Getenv(name string) (string, bool)
	PathVariable(name, inHome string) string
	XDG(kind, name string) string
	StateDir() string
}

// Finder looks at one host, for one workspace.
type Finder struct {
	Host
	Workspace string
	// IsHostile reports whether a repository or a command chose what is at a real path.
	IsHostile func(string) bool
}

// Preset is what one name comes to.
type Preset struct {
	Sites []policy.Site
	// Indexes are the URLs in the settings, with no login.
	Indexes []string
	// Env and Files, by their path, go inside.
	Env, Files map[string]string
	// Git holds settings for git inside.
	Git      []gitconfig.Setting
	Warnings []string
	// LacksTool means that the program which would name the registry is not installed.
	LacksTool bool
}

// Find takes one of policy.PresetNames.
func (f Finder) Find(name string) Preset {
	s := &search{f, Preset{Env: map[string]string{}, Files: map[string]string{}}}
	map[string]func(){"@npm": s.npm, "@go": s.golang, "@pypi": s.pypi, "@crates": s.crates, "@gems": s.gems, "@github": s.github}[name]()
	return s.Preset
}

type search struct {
	Finder
	Preset
}

// setting is a value, and where the user gave it.
type setting struct{ value, origin string }

// settings holds the last value of each key.
type settings map[string]setting

const (
	builtIn = "built in"
	// ownDir is where files go inside.
	ownDir = link.OwnDir + "/"
)

func (s *search) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(s.Warnings, warning) {
		s.Warnings = append(s.Warnings, warning)
	}
}

// variable returns the first of some variables that has a value.
func (s *search) variable(names ...string) setting {
	for _, name := range names {
		if value, _ := s.Getenv(name); strings.TrimSpace(value) != "" {
			return setting{strings.TrimSpace(value), "$" + name}
		}
	}
	return setting{}
}

// paths returns the absolute ones in a variable that lists some.
func (s *search) paths(name string) []string {
	return slices.DeleteFunc(strings.Split(s.variable(name).value, ":"), func(one string) bool { return !path.IsAbs(one) })
}

// systemFiles returns a file's path in each of XDG's folders for the system's settings.
func (s *search) systemFiles(name string) (names []string) {
	for _, dir := range s.paths("XDG_CONFIG_DIRS") {
		names = append(names, path.Join(dir, name))
	}
	if names == nil {
		return []string{"/etc/xdg/" + name}
	}
	return names
}

// macSettings is where pip and Go keep theirs on macOS, under the home and under the root.
const macSettings = "Library/Application Support/"

func exists(name string) bool { return name != "" && hostfs.Resolve(name).Exists }

// firstThere returns "" if none of the files exists.
func firstThere(names ...string) string {
	if i := slices.IndexFunc(names, exists); i >= 0 {
		return names[i]
	}
	return ""
}

// isTrusted is false for a place that a command could have written, or led elsewhere.
func (f Finder) isTrusted(place hostfs.Place) bool {
	return !f.IsHostile(place.Path) && !slices.ContainsFunc(place.Links, func(l hostfs.Link) bool { return f.IsHostile(l.Path) })
}

const maxFileSize = 1 << 20

// read returns a file's text with plain line ends, or "".
func (s *search) read(name string) string {
	if name == "" {
		return ""
	}
	place := hostfs.Resolve(name)
	if !place.Mode.IsRegular() || !place.Exists {
		return ""
	} else if !s.isTrusted(place) {
		s.warn("%s is ignored, as a sandboxed command can change it", name)
		return ""
	}
	data, err := hostfs.ReadFile(place.Path, maxFileSize)
	if err != nil {
		s.warn("cannot read %v", err)
	}
	return hostfs.PlainText(string(data))
}

// readProject returns a workspace's own settings. They never add a host.
func (s *search) readProject(name string) string {
	data, _ := hostfs.ReadBeneath(s.Workspace, name, maxFileSize)
	return hostfs.PlainText(string(data))
}

func (s *search) addDefaults(names ...string) {
	for _, name := range names {
		s.addSite(policy.Target{Name: name, Port: 443}, builtIn)
	}
}

func (s *search) addSite(target policy.Target, origin string) {
	if !slices.ContainsFunc(s.Sites, func(site policy.Site) bool { return site.Target == target }) {
		s.Sites = append(s.Sites, policy.Site{Target: target, Mirror: origin != builtIn, Origin: origin})
	}
}

// addURL allows a URL's server. It returns the URL as it may go inside, or "".
func (s *search) addURL(given setting) string {
	if given.value == "" {
		return ""
	}
	address, target, ok := parseURL(given.value)
	switch {
	case strings.HasPrefix(given.value, "file:"):
	case !ok:
		// The value may hold a password, so it is not quoted.
		s.warn("%s has an address that is not an http:// or https:// URL; it is left out", given.origin)
	case strings.Contains(address, secretMark):
		s.warn("%s has a URL with a variable that may be a secret; it is left out", given.origin)
	default:
		s.addSite(target, given.origin)
		s.Indexes = append(s.Indexes, address)
		return address
	}
	return ""
}

func (s *search) addURLs(lists ...setting) (addresses []string) {
	for _, given := range lists {
		for value := range strings.FieldsSeq(given.value) {
			if address := s.addURL(setting{value, given.origin}); address != "" {
				addresses = append(addresses, address)
			}
		}
	}
	return addresses
}

// parseURL leaves out the parts where tokens go.
func parseURL(text string) (cleaned string, target policy.Target, ok bool) {
	address, err := url.Parse(text)
	// In user:pass/word@host, the start of the password would pass for a port.
	if err != nil || (address.User == nil && strings.Contains(address.Host, ":") && strings.Contains(strings.ReplaceAll(text, "/@", ""), "@")) {
		return "", target, false
	}
	port := map[string]uint16{"http": 80, "https": 443}[address.Scheme]
	if target, err = policy.ParseAuthority(address.Host, port); err != nil || port == 0 {
		return "", target, false
	}
	return (&url.URL{Scheme: address.Scheme, Host: address.Host, Path: address.Path, RawPath: address.RawPath}).String(), target, true
}

func isSameServer(one, other string) bool {
	_, first, _ := parseURL(one)
	_, second, _ := parseURL(other)
	return first == second
}

// cleanShared covers the system's settings, which are readable inside, if they hold a login.
func (s *search) cleanShared(names ...string) {
	for _, name := range names {
		text := s.read(name)
		if clean := withoutLogins(text); clean != text {
			s.Files[name] = clean
		}
	}
}

func withoutLogins(text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		if strings.Contains(line, "_auth") || strings.Contains(line, "_password") {
			continue
		}
		for word := range strings.FieldsSeq(line) {
			if start, end := strings.Index(word, "://"), strings.LastIndexByte(word, '@'); start >= 0 && end > start {
				line = strings.Replace(line, word, word[:start]+"://"+word[end+1:], 1)
			}
		}
		out.WriteString(line)
	}
	return out.String()
}

func (s *search) setEnv(value string, names ...string) {
	for _, name := range names {
		if value != "" {
			s.Env[name] = value
		}
	}
}

func unquote(value string) string {
	if value = strings.TrimSpace(value); len(value) > 1 && value[0] == value[len(value)-1] && strings.ContainsAny(value[:1], `"'`) {
		return value[1 : len(value)-1]
	}
	return value
}
