package layout

import (
	"net/url"
	"path"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/hostfs"
	"github.com/cordon/cordon/internal/policy"
)

const cacheOrigin = "module cache"

// goSettings returns the user's Go settings, from where the go command would take them.
func (p *planner) goSettings(goRoot string) map[string]string {
	settings := map[string]string{}
	userFile := p.Host.PathVariable("GOENV", "")
	if userFile == "" {
		userFile = p.Host.XDG("CONFIG", "go/env")
	}
	for _, file := range []string{goRoot + "/go.env", userFile} {
		data, _ := hostfs.ReadFile(file, 1<<20)
		for line := range strings.Lines(string(data)) {
			if name, value, ok := strings.Cut(strings.TrimSpace(line), "="); ok {
				settings[name] = value
			}
		}
	}
	for _, name := range []string{"GOPATH", "GOMODCACHE", "GOPROXY", "GOPRIVATE", "GONOPROXY", "GONOSUMDB"} {
		if value, _ := p.Host.Getenv(name); value != "" {
			settings[name] = value
		}
	}
	return settings
}

// grantGoCache offers the host's module cache as a file proxy. The command
// fills its own cache from that, and the host's stays read-only.
func (p *planner) grantGoCache() {
	program := p.findProgram("go")
	if program == "" {
		return
	}
	settings := p.goSettings(path.Dir(path.Dir(program)))
	cache := settings["GOMODCACHE"]
	if goPath, _, _ := strings.Cut(settings["GOPATH"], ":"); cache == "" && goPath != "" {
		cache = goPath + "/pkg/mod"
	} else if cache == "" {
		cache = p.Host.PathVariable("", "go/pkg/mod")
	}
	proxies, reachable := p.goProxies(settings["GOPROXY"])
	cached := path.IsAbs(cache) && p.fs.Exists(cache+"/cache/download") && p.grantPath(cache, cacheOrigin)
	if cached {
		p.deny(p.hidden, cache+"/cache/vcs", restriction{origin: "its clones may hold tokens"})
	}
	if cached && !reachable {
		// Only here: the cache's version lists are stale, and would answer @latest.
		local := url.URL{Scheme: "file", Path: cache + "/cache/download"}
		proxies = strings.TrimSuffix(strings.ReplaceAll(local.String(), ",", "%2C")+","+proxies, ",")
		settings["GONOPROXY"] = "none"
	}
	settings["GOPROXY"] = proxies
	for _, name := range []string{"GOPROXY", "GOPRIVATE", "GONOPROXY", "GONOSUMDB"} {
		if settings[name] != "" {
			p.plan.Env[name] = settings[name]
		}
	}
}

// goProxies returns a GOPROXY list without its passwords, and whether the policy allows its first host.
func (p *planner) goProxies(list string) (cleaned string, reachable bool) {
	if list == "" {
		return "", len(p.Policy.Entries(policy.Allow)) > 0 && !p.Policy.On(policy.Offline)
	}
	for first := true; list != ""; first = false {
		proxy, separator := list, ""
		if end := strings.IndexAny(list, ",|"); end >= 0 {
			proxy, separator = list[:end], list[end:end+1]
		}
		list = list[len(proxy)+len(separator):]
		if strings.ContainsAny(proxy, ".:") && !strings.Contains(proxy, ":/") {
			proxy = "https://" + proxy
		}
		address, err := url.Parse(proxy)
		if err != nil {
			continue
		}
		address.User = nil
		cleaned += address.String() + separator
		if first {
			reachable = p.reaches(address.Hostname(), address.Port())
		}
	}
	return cleaned, reachable
}

func (p *planner) reaches(host, port string) bool {
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil {
		number = 443
	}
	target, err := policy.ParseTarget(host, uint16(number))
	return err == nil && p.Policy.Reaches(target)
}

// grantCargoCache shows the host's crates. Cargo has one cache only, so it
// gets the host's, read-only, just when it could not fill one of its own.
func (p *planner) grantCargoCache() {
	home := p.Host.PathVariable("CARGO_HOME", ".cargo")
	if home == "" || !p.fs.Exists(home+"/registry") || p.findProgram("cargo") == "" {
		return
	}
	shown := p.grantPath(home+"/registry", cacheOrigin)
	if p.grantPath(home+"/git", cacheOrigin) {
		clones, _, _ := hostfs.List(home+"/git/db", 0)
		for _, clone := range clones {
			p.deny(p.hidden, path.Join(home, "git/db", clone.Name(), "FETCH_HEAD"), restriction{origin: "its URLs may hold tokens"})
		}
	}
	if shown && !p.reaches("index.crates.io", "") {
		p.plan.Env["CARGO_HOME"], p.plan.Env["CARGO_NET_OFFLINE"] = home, "true"
	}
}
