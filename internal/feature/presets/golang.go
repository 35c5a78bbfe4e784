package presets

import (
	"cmp"
	"net/url"
	"path"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

var goVariables = []string{"GOPATH", "GOMODCACHE", "GOPROXY", "GOSUMDB", "GOPRIVATE", "GONOPROXY", "GONOSUMDB"}

// goSettings takes them from where the go command at a real path would.
func (s *search) goSettings(program string) settings {
	found := settings{}
	add := func(text, origin string) {
		for line := range strings.Lines(text) {
			if name, value, _ := strings.Cut(strings.TrimSpace(line), "="); value != "" {
				found[name] = setting{value, origin}
			}
		}
	}
	if program != "" {
		add(s.read(path.Dir(path.Dir(program))+"/go.env"), builtIn)
	}
	if s.variable("GOENV").value != "off" {
		userFile := cmp.Or(s.PathVariable("GOENV", ""), firstThere(s.PathVariable("", macSettings+"go/env"), s.XDG("CONFIG", "go/env")))
		add(s.read(userFile), userFile)
	}
	for _, name := range goVariables {
		found[name] = cmp.Or(s.variable(name), found[name])
	}
	return found
}

// GoSettings reads the user's settings for the go command at a real path. It runs nothing.
func GoSettings(c *config.Config, program string) config.GoSettings {
	found := (&search{Finder: NewFinder(c)}).goSettings(program)
	result := config.GoSettings{Variables: map[string]string{}}
	for _, name := range goVariables {
		result.Variables[name] = found[name].value
	}
	cleaned, proxies := cleanProxies(found["GOPROXY"].value)
	result.Variables["GOPROXY"] = cleaned
	if len(proxies) > 0 {
		_, result.FirstProxy, _ = parseURL(proxies[0])
	}
	return result
}

// cleanProxies returns a GOPROXY list without its passwords, and the URLs in that.
func cleanProxies(list string) (cleaned string, proxies []string) {
	for list != "" {
		proxy, separator := list, ""
		if end := strings.IndexAny(list, ",|"); end >= 0 {
			proxy, separator = list[:end], list[end:end+1]
		}
		list = list[len(proxy)+len(separator):]
		if proxy = strings.TrimSpace(proxy); strings.ContainsAny(proxy, ".:") && !strings.Contains(proxy, ":/") {
			proxy = "https://" + proxy
		}
		if address, _, ok := parseURL(proxy); ok {
			cleaned, proxies = cleaned+address+separator, append(proxies, address)
		} else if local, err := url.Parse(proxy); proxy == "direct" || proxy == "off" || (err == nil && local.Scheme == "file" && local.User == nil) {
			cleaned += proxy + separator
		}
	}
	return cleaned, proxies
}

func (s *search) golang() {
	program, _ := s.tool("go")
	if program != "" {
		program = hostfs.Resolve(program).Path
	}
	found := s.goSettings(program)
	if found["GOPROXY"].value == "" || (found["GOSUMDB"].value == "" && program != "") {
		proxy, database, _ := strings.Cut(s.ask([]string{"go", "env", "GOPROXY", "GOSUMDB"}, "GOENV=off", "GOTOOLCHAIN=local"), "\n")
		found["GOPROXY"] = cmp.Or(found["GOPROXY"], setting{proxy, builtIn})
		found["GOSUMDB"] = cmp.Or(found["GOSUMDB"], setting{strings.TrimSpace(database), builtIn})
	}
	_, proxies := cleanProxies(found["GOPROXY"].value)
	s.addURLs(setting{strings.Join(proxies, " "), found["GOPROXY"].origin})
	if len(proxies) == 0 && found["GOPROXY"].value != "" {
		s.warn("GOPROXY names no proxy, so each module comes from its own host; allow those")
	}
	defer func(proxies []string) { s.Indexes = proxies }(s.Indexes) // the checksum database serves no module
	// It is NAME, NAME+KEY or NAME+KEY URL. The key is a public one.
	database := found["GOSUMDB"]
	key, address, hasURL := strings.Cut(database.value, " ")
	if name, _, _ := strings.Cut(key, "+"); !hasURL && name != "off" && name != "" {
		address = "https://" + name
	}
	if address = s.addURL(setting{strings.TrimSpace(address), database.origin}); hasURL {
		key += " " + address
	}
	if database.origin != builtIn {
		s.setEnv(strings.TrimSpace(key), "GOSUMDB")
	}
}
