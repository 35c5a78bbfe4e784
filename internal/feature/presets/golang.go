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

// goSettings reads the settings from the places where the go command at a real path would read them.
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
		usual := firstExisting(s.PathVariable("", macSettings+"go/env"), s.XDG("CONFIG", "go/env"))
		userFile := cmp.Or(s.PathVariable("GOENV", ""), usual)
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

// cleanProxies returns a GOPROXY list without its passwords, and the URLs of its proxies.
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
			cleaned += address + separator
			proxies = append(proxies, address)
		} else if proxy == "direct" || proxy == "off" || isLocalProxy(proxy) {
			cleaned += proxy + separator
		}
	}
	return cleaned, proxies
}

func isLocalProxy(proxy string) bool {
	address, err := url.Parse(proxy)
	return err == nil && address.Scheme == "file" && address.User == nil
}

func (s *search) golang() {
	program, _ := s.findTool("go")
	if program != "" {
		program = hostfs.Resolve(program).Path
	}
	found := s.goSettings(program)
	if found["GOPROXY"].value == "" || (found["GOSUMDB"].value == "" && program != "") {
		answer := s.ask([]string{"go", "env", "GOPROXY", "GOSUMDB"}, "GOENV=off", "GOTOOLCHAIN=local")
		proxy, database, _ := strings.Cut(answer, "\n")
		found["GOPROXY"] = cmp.Or(found["GOPROXY"], setting{proxy, builtIn})
		found["GOSUMDB"] = cmp.Or(found["GOSUMDB"], setting{strings.TrimSpace(database), builtIn})
	}
	_, proxies := cleanProxies(found["GOPROXY"].value)
	s.addURLs(setting{strings.Join(proxies, " "), found["GOPROXY"].origin})
	if len(proxies) == 0 && found["GOPROXY"].value != "" {
		s.warn("GOPROXY names no proxy, so each module comes from its own host; allow those")
	}
	indexes := s.Indexes
	s.addChecksumDatabase(found["GOSUMDB"])
	s.Indexes = indexes // the checksum database serves no module
}

// addChecksumDatabase takes GOSUMDB, which is NAME, NAME+KEY or NAME+KEY URL. The key is public.
func (s *search) addChecksumDatabase(database setting) {
	key, address, hasURL := strings.Cut(database.value, " ")
	if name, _, _ := strings.Cut(key, "+"); !hasURL && name != "off" && name != "" {
		address = "https://" + name
	}
	address = s.addURL(setting{strings.TrimSpace(address), database.origin})
	if hasURL {
		key += " " + address
	}
	if database.origin != builtIn {
		s.setEnv(strings.TrimSpace(key), "GOSUMDB")
	}
}
