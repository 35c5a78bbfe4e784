package layout

import (
	"net/url"
	"path"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

const cacheOrigin = "module cache"

// grantGoCache offers the host's module cache as a file proxy. The command fills its own cache from the proxy, and the
// host's cache stays read-only.
func (p *planner) grantGoCache() {
	program := p.findProgram("go")
	if program == "" {
		return
	}
	found, known := p.GoSettings(program)
	if !known {
		return
	}
	settings := found.Variables
	cache := settings["GOMODCACHE"]
	if goPath, _, _ := strings.Cut(settings["GOPATH"], ":"); cache == "" && goPath != "" {
		cache = goPath + "/pkg/mod"
	} else if cache == "" {
		cache = p.Host.PathVariable("", "go/pkg/mod")
	}
	proxies := settings["GOPROXY"]
	reachable := (found.FirstProxy.Name != "" && p.Policy.Reaches(found.FirstProxy)) ||
		(proxies == "" && p.hasNetwork())
	cached := path.IsAbs(cache) && p.fs.Exists(cache+"/cache/download") && p.grantPath(cache, cacheOrigin)
	if cached {
		p.deny(p.hidden, cache+"/cache/vcs", restriction{origin: "its clones may hold tokens"})
	}
	if cached && !reachable {
		// The cache is a proxy only if no other is reachable, as its stale version lists would answer @latest.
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

// grantCargoCache shows the host's crates. Cargo can use only one cache, so it gets the host's, read-only, only if it
// could not fill one of its own.
func (p *planner) grantCargoCache() {
	home := p.Host.PathVariable("CARGO_HOME", ".cargo")
	if home == "" || !p.fs.Exists(home+"/registry") || p.findProgram("cargo") == "" {
		return
	}
	shown := p.grantPath(home+"/registry", cacheOrigin)
	if p.grantPath(home+"/git", cacheOrigin) {
		clones, _, _ := hostfs.List(home+"/git/db", 0)
		for _, clone := range clones {
			fetchHead := path.Join(home, "git/db", clone.Name(), "FETCH_HEAD")
			p.deny(p.hidden, fetchHead, restriction{origin: "its URLs may hold tokens"})
		}
	}
	_, hasPreset := p.Presets["@crates"]
	if shown && !hasPreset && !p.Policy.Reaches(policy.Target{Name: "index.crates.io", Port: 443}) {
		p.plan.Env["CARGO_HOME"] = home
		p.plan.Env["CARGO_NET_OFFLINE"] = "true"
	}
}
