package presets

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/cordon/cordon/internal/core/host/policy"
)

// parsePipConf adds each key to found as SECTION.KEY. An indented line continues the value above it.
func parsePipConf(text, origin string, found settings) {
	var section, key string
	var depth int
	for line := range strings.Lines(text) {
		content := strings.TrimSpace(line)
		indent := len(line) - len(strings.TrimLeft(line, " \t"))
		cut := strings.IndexAny(content, "=:")
		switch {
		case content == "" || content[0] == '#' || content[0] == ';':
		case key != "" && indent > depth:
			found[key] = setting{strings.TrimSpace(found[key].value + " " + content), origin}
		case content[0] == '[':
			section, _, _ = strings.Cut(content[1:], "]")
			key = ""
		case cut > 0:
			name := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(content[:cut])), "_", "-")
			key = section + "." + strings.TrimPrefix(name, "--")
			depth = indent
			found[key] = setting{strings.TrimSpace(content[cut+1:]), origin}
		}
	}
}

// pipFiles lists pip's config files. A later file overrides an earlier one.
func (s *search) pipFiles() []string {
	shared := append(s.systemFiles("pip/pip.conf"), "/etc/pip.conf", "/"+macSettings+"pip/pip.conf")
	s.maskLogins(shared...)
	named := s.PathVariable("PIP_CONFIG_FILE", "")
	if named == "/dev/null" {
		return nil
	}
	if exists(named) {
		return append(shared, named)
	}
	own := firstExisting(s.PathVariable("", macSettings+"pip/pip.conf"), s.XDG("CONFIG", "pip/pip.conf"))
	return append(shared, s.PathVariable("", ".pip/pip.conf"), own)
}

func (s *search) pypi() {
	found := settings{}
	for _, name := range s.pipFiles() {
		parsePipConf(s.read(name), name, found)
	}
	pip := func(key string) setting {
		fromEnv := s.variable("PIP_" + strings.ToUpper(strings.ReplaceAll(key, "-", "_")))
		return cmp.Or(fromEnv, found["install."+key], found["global."+key])
	}
	uvIndex, uvExtra, uvPinned := s.uvIndexes()
	pipIndex := pip("index-url")
	if pipIndex.value == "" && uvIndex.value == "" {
		s.addDefaults("pypi.org")
	}
	// A tool with no mirror of its own gets the other's, as the default is then out of reach.
	s.setEnv(s.addURL(cmp.Or(pipIndex, uvIndex)), "PIP_INDEX_URL")
	s.setEnv(s.addURL(cmp.Or(uvIndex, pipIndex)), "UV_DEFAULT_INDEX")
	s.setEnv(strings.Join(s.addURLs(pip("extra-index-url")), " "), "PIP_EXTRA_INDEX_URL")
	s.setEnv(strings.Join(s.addURLs(uvExtra...), " "), "UV_INDEX")
	s.addURLs(uvPinned...)
	if slices.ContainsFunc(s.Sites, func(site policy.Site) bool { return site.Name == "pypi.org" }) {
		s.addDefaults("files.pythonhosted.org")
	}
	if hosts := pip("trusted-host").value; !strings.Contains(hosts, "@") {
		s.setEnv(hosts, "PIP_TRUSTED_HOST")
	}
}

// uvFiles lists uv's config files outside a project. An earlier file overrides a later one.
func (s *search) uvFiles() []string {
	shared := firstExisting(append(s.systemFiles("uv/uv.toml"), "/etc/uv/uv.toml")...)
	s.maskLogins(shared, "/etc/uv/uv.toml")
	if named := s.PathVariable("UV_CONFIG_FILE", ""); named != "" {
		return []string{named}
	}
	noConfig := strings.ToLower(s.variable("UV_NO_CONFIG").value)
	if slices.Contains([]string{"1", "true", "t", "yes", "y", "on"}, noConfig) {
		return nil
	}
	return []string{s.XDG("CONFIG", "uv/uv.toml"), shared}
}

type uvURLs struct {
	Main  string   `toml:"index-url"`
	Extra []string `toml:"extra-index-url"`
}

// uvIndexes returns uv's default index, the extra indexes that it searches for any package, in its order, and the
// pinned indexes, which it uses only for the packages that a project assigns to them.
func (s *search) uvIndexes() (main setting, extra, pinned []setting) {
	main = withoutNames(s.variable("UV_DEFAULT_INDEX", "UV_INDEX_URL"))
	extra = []setting{withoutNames(s.variable("UV_INDEX")), s.variable("UV_EXTRA_INDEX_URL")}
	// The older keys come after all that [[index]] lists, in any file.
	var olderMain setting
	var olderExtra []setting
	for _, name := range s.uvFiles() {
		var file struct {
			uvURLs
			Pip   uvURLs
			Index []struct {
				URL, Format       string
				Default, Explicit bool
			}
		}
		s.readTOML(name, &file)
		for _, index := range file.Index {
			given := setting{index.URL, name}
			switch {
			case index.Explicit || index.Format == "flat":
				pinned = append(pinned, given)
			case !index.Default:
				extra = append(extra, given)
			case main.value == "":
				main = given
			}
		}
		if address := cmp.Or(file.Main, file.Pip.Main); address != "" {
			olderMain = cmp.Or(olderMain, setting{address, name})
		}
		olderExtra = append(olderExtra, setting{strings.Join(append(file.Extra, file.Pip.Extra...), " "), name})
	}
	return cmp.Or(main, olderMain), append(extra, olderExtra...), pinned
}

// withoutNames turns each of uv's NAME=URL into the URL.
func withoutNames(given setting) setting {
	words := strings.Fields(given.value)
	for i, word := range words {
		if name, address, found := strings.Cut(word, "="); found && !strings.Contains(name, ":") {
			words[i] = address
		}
	}
	return setting{strings.Join(words, " "), given.origin}
}

func (s *search) readTOML(name string, into any) {
	if text := s.read(name); text != "" && toml.Unmarshal([]byte(text), into) != nil {
		s.warn("%s is not valid TOML of the shape that its tool reads; it is left out", name)
	}
}
