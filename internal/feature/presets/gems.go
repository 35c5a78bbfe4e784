package presets

import (
	"cmp"
	"strconv"
	"strings"
)

// parseGemSources reads the list under the key sources, in either of YAML's styles.
func parseGemSources(text string) (sources []string) {
	inList := false
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, " #")
		content := strings.TrimSpace(line)
		item, isItem := strings.CutPrefix(content, "- ")
		rest, isKey := strings.CutPrefix(strings.TrimPrefix(line, ":"), "sources:")
		switch {
		case content == "" || content[0] == '#':
		case isItem && inList:
			sources = append(sources, unquote(item))
		case isKey:
			inList = true
			sources = nil
			isSeparator := func(r rune) bool { return strings.ContainsRune("[], \t\n", r) }
			for _, item := range strings.FieldsFunc(rest, isSeparator) {
				sources = append(sources, unquote(item))
			}
		default:
			inList = false
		}
	}
	return sources
}

// bundlerKeys are Bundler's spellings of a mirror of the default source, in order of precedence.
var bundlerKeys = []string{
	"BUNDLE_MIRROR__ALL", "BUNDLE_MIRROR__HTTPS://RUBYGEMS__ORG/", "BUNDLE_MIRROR__RUBYGEMS__ORG",
}

func (s *search) bundlerMirror() setting {
	name := cmp.Or(s.PathVariable("BUNDLE_CONFIG", ""), s.PathVariable("BUNDLE_USER_CONFIG", ""))
	if home := s.PathVariable("BUNDLE_USER_HOME", ".bundle"); name == "" && home != "" {
		name = home + "/config"
	}
	found := settings{}
	for line := range strings.Lines(s.read(name)) {
		key, value, _ := strings.Cut(line, ": ")
		found[unquote(key)] = setting{unquote(value), name}
	}
	return cmp.Or(s.variable(bundlerKeys...), found[bundlerKeys[0]], found[bundlerKeys[1]], found[bundlerKeys[2]])
}

func (s *search) gems() {
	var listed setting
	own := firstExisting(s.PathVariable("", ".gemrc"), s.XDG("CONFIG", "gem/gemrc"))
	for _, name := range append([]string{"/etc/gemrc", own}, s.paths("GEMRC")...) {
		if sources := parseGemSources(s.read(name)); sources != nil {
			listed = setting{strings.Join(sources, " "), name}
		}
	}
	s.maskLogins("/etc/gemrc")
	mirror := s.bundlerMirror()
	sources := s.addURLs(cmp.Or(listed, mirror))
	if len(sources) == 0 || strings.Contains(strings.Join(sources, " "), "://rubygems.org") {
		s.addDefaults("rubygems.org", "index.rubygems.org")
	} else if mirror.value == "" {
		mirror = setting{sources[0], listed.origin}
	}
	s.setEnv(s.addURL(mirror), bundlerKeys[2])
	if len(sources) > 0 {
		gemrc := ":sources:\n"
		for _, source := range sources {
			gemrc += "- " + strconv.Quote(source) + "\n"
		}
		s.Files[sandboxDir+"gemrc"] = gemrc
		s.Env["GEMRC"] = sandboxDir + "gemrc"
	}
}
