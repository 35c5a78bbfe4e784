package registry

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/cordon/cordon/internal/policy"
)

// parsePipConf adds each key as SECTION.KEY. An indented line goes on with the value above it.
func parsePipConf(text, origin string, found settings) {
	var section, key string
	var depth int
	for line := range strings.Lines(text) {
		content := strings.TrimSpace(line)
		indent := len(line) - len(strings.TrimLeft(line, " \t"))
		switch cut := strings.IndexAny(content, "=:"); {
		case content == "" || content[0] == '#' || content[0] == ';':
		case key != "" && indent > depth:
			found[key] = setting{strings.TrimSpace(found[key].value + " " + content), origin}
		case content[0] == '[':
			section, _, _ = strings.Cut(content[1:], "]")
			key = ""
		case cut > 0:
			name := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(content[:cut])), "_", "-")
			key, depth = section+"."+strings.TrimPrefix(name, "--"), indent
			found[key] = setting{strings.TrimSpace(content[cut+1:]), origin}
		}
	}
}

func (s *search) pypi() {
	found := settings{}
	shared, named := []string{"/etc/xdg/pip/pip.conf", "/etc/pip.conf"}, s.PathVariable("PIP_CONFIG_FILE", "")
	s.cleanShared(append(shared, "/etc/uv/uv.toml")...)
	for _, name := range append(shared, s.PathVariable("", ".pip/pip.conf"), s.XDG("CONFIG", "pip/pip.conf"), named) {
		if named != "/dev/null" {
			parsePipConf(s.read(name), name, found)
		}
	}
	pip := func(key string) setting {
		return cmp.Or(s.variable("PIP_"+strings.ToUpper(strings.ReplaceAll(key, "-", "_"))), found["install."+key], found["global."+key])
	}
	uvIndex, uvExtra := s.uvIndexes()
	pipIndex := pip("index-url")
	if pipIndex.value == "" && uvIndex.value == "" {
		s.addDefaults("pypi.org")
	}
	// A tool with no mirror of its own gets the other's, as the default is then out of reach.
	s.setEnv(s.addURL(cmp.Or(pipIndex, uvIndex)), "PIP_INDEX_URL")
	s.setEnv(s.addURL(cmp.Or(uvIndex, pipIndex)), "UV_DEFAULT_INDEX")
	s.setEnv(strings.Join(s.addURLs(pip("extra-index-url")), " "), "PIP_EXTRA_INDEX_URL")
	s.setEnv(strings.Join(s.addURLs(uvExtra), " "), "UV_INDEX")
	if slices.ContainsFunc(s.Sites, func(site policy.Site) bool { return site.Name == "pypi.org" }) {
		s.addDefaults("files.pythonhosted.org")
	}
	if hosts := pip("trusted-host").value; !strings.Contains(hosts, "@") {
		s.setEnv(hosts, "PIP_TRUSTED_HOST")
	}
}

func (s *search) uvIndexes() (main, extra setting) {
	var file struct {
		IndexURL string `toml:"index-url"`
		Pip      struct {
			IndexURL string `toml:"index-url"`
		}
		Index []struct {
			URL     string
			Default bool
		}
	}
	name := cmp.Or(s.PathVariable("UV_CONFIG_FILE", ""), s.XDG("CONFIG", "uv/uv.toml"))
	s.readTOML(name, &file)
	address := cmp.Or(file.IndexURL, file.Pip.IndexURL)
	for _, index := range file.Index {
		if index.Default {
			address = index.URL
		} else {
			extra = setting{extra.value + " " + index.URL, name}
		}
	}
	if address != "" {
		main = setting{address, name}
	}
	main, extra = cmp.Or(s.variable("UV_DEFAULT_INDEX", "UV_INDEX_URL"), main), cmp.Or(s.variable("UV_INDEX", "UV_EXTRA_INDEX_URL"), extra)
	return withoutNames(main), withoutNames(extra)
}

// withoutNames takes uv's NAME=URL for the URL.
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
