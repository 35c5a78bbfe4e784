package layout

import (
	"cmp"
	"net/url"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/host/home"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// goModules keeps the clones of private modules to itself, as their URLs may hold tokens.
var goModules = toolFolder{usual: "~/go/pkg/mod", variable: "GOMODCACHE", keepsOwn: "cache/vcs"}

// addGoModules shows the module cache, and passes on where Go finds modules.
func (p *planner) addGoModules() {
	program := p.findProgram("go")
	if program == "" {
		return
	}
	found, known := p.GoSettings(program)
	if !known {
		return
	}
	settings := found.Variables
	dir := settings["GOMODCACHE"]
	if goPath, _, _ := strings.Cut(settings["GOPATH"], ":"); dir == "" && goPath != "" {
		dir = goPath + "/pkg/mod"
	} else if dir == "" {
		dir = p.onHostFor(goModules.usual)
	}
	if path.IsAbs(dir) {
		p.showFolder(&golang, goModules, dir)
	}
	// The cache is a proxy only if no other is reachable, as its stale version lists would answer @latest.
	reachable := (found.FirstProxy.Name != "" && p.Policy.Reaches(found.FirstProxy)) ||
		(settings["GOPROXY"] == "" && p.hasNetwork())
	if downloads := p.fs.Resolve(dir + "/cache/download"); !reachable && path.IsAbs(dir) && p.isUsersOwn(downloads) {
		local := url.URL{Scheme: "file", Path: p.showGoProxy(downloads.Path)}
		first := strings.ReplaceAll(local.String(), ",", "%2C")
		settings["GOPROXY"] = strings.TrimSuffix(first+","+settings["GOPROXY"], ",")
		settings["GONOPROXY"] = "none"
	}
	for _, name := range []string{"GOPROXY", "GOPRIVATE", "GONOPROXY", "GONOSUMDB"} {
		if settings[name] != "" {
			p.plan.Env[name] = settings[name]
		}
	}
}

// addGoBuildCache moves Go's build cache if a read grant covers its place, as Go does nothing without one.
func (p *planner) addGoBuildCache() {
	usual := p.home.host + "/.cache/go-build"
	if p.home.isAtHost() && p.isVisible(usual) && !p.isWritable(usual) {
		p.plan.Env["GOCACHE"] = p.home.at + "/.go-build"
	}
}

// addTerminfoDirs shows the folders of descriptions that Nix and some terminals add to the search.
func (p *planner) addTerminfoDirs() {
	const variable = "TERMINFO_DIRS"
	list, _ := p.Host.Getenv(variable)
	for dir := range strings.SplitSeq(list, ":") {
		if path.IsAbs(dir) && path.Base(dir) == "terminfo" && p.isUsersOwn(p.fs.Resolve(dir)) {
			p.grantPath(dir, "your files of terminfo")
			p.pass(variable)
		}
	}
}

// showGoProxy shows the host's downloads read-only, away from the cache that Go fills from them, and returns where.
func (p *planner) showGoProxy(downloads string) string {
	if !p.home.isAtHost() {
		p.grantPath(downloads, "your files of Go")
		return downloads
	}
	const at = link.OwnDir + "/goproxy"
	p.addOwn(link.Mount{Op: link.Bind, Path: at, Source: downloads})
	return at
}

// addPnpmStore has pnpm use the store's path that it uses outside. It refuses a node_modules from any other, and would
// choose another, as no hard link can lead from the home into the workspace.
func (p *planner) addPnpmStore() {
	isLikely := p.uses(&pnpm) || hasAny(p.tools.names, nodeMarkers)
	if p.home.at == "" || p.shape.Unmounted || !isLikely {
		return
	}
	dir := p.findPnpmStore()
	store := p.fs.Resolve(dir)
	if dir == "" || p.isHostile(store.Path) || p.holdsMuchMore(store.Path) || strings.Contains(dir, "\n") {
		return
	}
	folder := toolFolder{
		usual: "$DATA/pnpm/store", variable: "pnpm_config_store_dir",
		urlNames: "v*/*+++*", urlDatabases: "v*/index.db*",
	}
	_, _, isInOverlay := nearest(p.tools.overlays, store.Path)
	if !isInOverlay {
		p.showFolder(&pnpm, folder, dir)
		_, isInOverlay = p.tools.overlays[store.Path]
	}
	switch isVisible := p.isVisible(store.Path); {
	case isInOverlay, !isVisible && p.home.holds(store.Path):
	case isVisible && !store.Exists:
		return // there is nothing to mount on
	default:
		p.keepOwn(store.Path, usualName(folder.usual))
	}
	if !p.home.holds(store.Path) || len(store.Links) > 0 {
		p.addLinks(store)
	}
	p.plan.Env[folder.variable] = dir
	p.tools.pnpmStore = dir
}

// namePnpmStore adds the store to pnpm's settings. Before version 11 it reads only npm's variables, which npm warns of.
func (p *planner) namePnpmStore() {
	if p.tools.pnpmStore == "" {
		return
	}
	name := usualName(pnpmSettings)
	text := p.home.items[name].Content + "\nstore-dir=" + p.tools.pnpmStore + "\n"
	p.home.add(home.Item{Kind: home.Setting, Name: name, Content: text})
}

// findPnpmStore returns the store that pnpm uses for the workspace, or "".
func (p *planner) findPnpmStore() string {
	named := cmp.Or(
		p.variablePath("pnpm_config_store_dir"), p.variablePath("npm_config_store_dir"),
		p.npmPath(p.usersNpmrc(), "store-dir"), p.npmPath(p.onHostFor(pnpmSettings), "store-dir"),
	)
	if named != "" {
		return named
	}
	device := hostfs.Lstat(p.Workspace).Device
	if hostfs.Lstat(p.home.host).Device == device {
		return p.locate(pnpm.folders[0]) + "/store"
	}
	// On another disk, the store is in the highest folder that pnpm may write to.
	top := ""
	for dir := p.Workspace; dir != "/" && hostfs.Lstat(dir).Device == device; dir = path.Dir(dir) {
		if unix.Access(dir, unix.W_OK) == nil {
			top = dir + "/.pnpm-store"
		}
	}
	return top
}

func (p *planner) usersNpmrc() string {
	return cmp.Or(p.variablePath("npm_config_userconfig"), p.onHostFor("~/.npmrc"))
}

// npmPath returns the path that a key has in one of the user's files of npm's format, or "".
func (p *planner) npmPath(file, key string) (name string) {
	data, _ := p.readUsersFile(file)
	for line := range strings.Lines(hostfs.PlainText(string(data))) {
		if k, value, _ := strings.Cut(line, "="); strings.TrimSpace(k) == key {
			name = strings.Trim(strings.TrimSpace(value), `"'`)
		}
	}
	name = strings.NewReplacer("${HOME}", p.Host.Home).Replace(name)
	if rest, isInHome := strings.CutPrefix(name, "~/"); isInHome {
		name = p.Host.Home + "/" + rest
	}
	if !path.IsAbs(name) {
		return ""
	}
	return path.Clean(name)
}
