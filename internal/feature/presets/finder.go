package presets

import (
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// Finder looks at one host, for one workspace.
type Finder struct {
	config.Host
	Workspace string
	// IsHostile reports whether a repository or a command may have chosen what is at a real path.
	IsHostile func(string) bool
}

// NewFinder returns a Finder that believes nothing which a command under c could have written.
func NewFinder(c *config.Config) Finder {
	return Finder{Host: c.Host, Workspace: c.Workspace, IsHostile: c.HostileTest()}
}

// Found is what one preset stands for on this host.
type Found struct {
	config.Preset
	Sites    []policy.Site
	Warnings []string
	// LacksTool means that the program which would name the registry is not installed.
	LacksTool bool
}

// Find looks up one of policy.PresetNames.
func (f Finder) Find(name string) Found {
	s := f.newSearch()
	finders := map[string]func(){
		"@npm": s.npm, "@go": s.golang, "@pypi": s.pypi, "@crates": s.crates, "@gems": s.gems, "@github": s.github,
		"@maven": s.maven, "@gradle": s.gradle, "@nuget": s.nuget,
	}
	finders[name]()
	return s.Found
}

// search is one call of Find.
type search struct {
	Finder
	Found
}

func (f Finder) newSearch() *search {
	s := &search{Finder: f}
	s.Env = map[string]string{}
	s.Files = map[string]string{}
	s.Preset.Home = map[string]string{}
	return s
}

// setting is a value, and where the user gave it.
type setting struct{ value, origin string }

// settings holds the last value of each key.
type settings map[string]setting

const (
	// builtIn is the origin of a registry that the user has not chosen.
	builtIn = "built in"
	// sandboxDir holds the config files that are made for the sandbox.
	sandboxDir = link.OwnDir + "/"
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

// paths returns the absolute paths in a variable that lists them with colons.
func (s *search) paths(name string) []string {
	isRelative := func(item string) bool { return !path.IsAbs(item) }
	return slices.DeleteFunc(strings.Split(s.variable(name).value, ":"), isRelative)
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

// macSettings is where pip and Go keep their settings on macOS, under the home and under the root.
const macSettings = "Library/Application Support/"

func exists(name string) bool { return name != "" && hostfs.Resolve(name).Exists }

// firstExisting returns the first of the files that exists, or "".
func firstExisting(names ...string) string {
	if i := slices.IndexFunc(names, exists); i >= 0 {
		return names[i]
	}
	return ""
}

// isTrusted is false for a place that a command could have written, or redirected with a link.
func (f Finder) isTrusted(place hostfs.Place) bool {
	isHostile := func(l hostfs.Link) bool { return f.IsHostile(l.Path) }
	return !f.IsHostile(place.Path) && !slices.ContainsFunc(place.Links, isHostile)
}

const maxFileSize = 1 << 20

// read returns the text of one of the user's config files, with plain line ends. It returns "" for a file that
// is absent or not trusted.
func (s *search) read(name string) string {
	if name == "" {
		return ""
	}
	place := hostfs.Resolve(name)
	if !place.Mode.IsRegular() || !place.Exists {
		return ""
	}
	if !s.isTrusted(place) {
		s.warn("%s is ignored, as a sandboxed command can change it", name)
		return ""
	}
	data, err := hostfs.ReadFile(place.Path, maxFileSize)
	if err != nil {
		s.warn("cannot read %v", err)
	}
	return hostfs.PlainText(string(data))
}

// readProject returns the text of a file in the workspace. Such a file must never add a host.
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

// addURL adds a URL's server to the preset. It returns the URL without its login, for the sandbox, or "".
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

// parseURL returns a URL without its login, query and fragment, where tokens go.
func parseURL(text string) (cleaned string, target policy.Target, ok bool) {
	address, err := url.Parse(text)
	if err != nil {
		return "", target, false
	}
	// In user:pass/word@host, the start of the password would be taken for a port.
	hasStrayAt := strings.Contains(strings.ReplaceAll(text, "/@", ""), "@")
	if address.User == nil && strings.Contains(address.Host, ":") && hasStrayAt {
		return "", target, false
	}
	port := map[string]uint16{"http": 80, "https": 443}[address.Scheme]
	if target, err = policy.ParseAuthority(address.Host, port); err != nil || port == 0 {
		return "", target, false
	}
	plain := url.URL{Scheme: address.Scheme, Host: address.Host, Path: address.Path, RawPath: address.RawPath}
	return plain.String(), target, true
}

func isSameServer(one, other string) bool {
	_, first, _ := parseURL(one)
	_, second, _ := parseURL(other)
	return first == second
}

// maskLogins gives the sandbox a clean copy of each system-wide config file that holds a login. The real file would
// be readable there.
func (s *search) maskLogins(names ...string) {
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
	value = strings.TrimSpace(value)
	if len(value) > 1 && value[0] == value[len(value)-1] && strings.ContainsAny(value[:1], `"'`) {
		return value[1 : len(value)-1]
	}
	return value
}
