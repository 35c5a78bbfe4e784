package layout

import (
	"cmp"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/home"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// toolState is what the planner knows of the table of tools.
type toolState struct {
	// words has those of the command, and names those in the folders that it works in.
	words, names []string
	// usesAll means that the command may start any tool.
	usesAll bool
	// wanted has the tools whose settings come along.
	wanted []*tool
	// pnpmStore is the store that pnpm is to use, or "".
	pnpmStore string
	// overlays has the copy-on-write grants, by their paths.
	overlays map[string]overlay
	// leftOut has the caches whose logins cannot be masked.
	leftOut map[string]bool
	// depths says how deep to search a grant for credential files.
	depths map[string]int
}

// addTools shows the caches and installs of the table of tools.
func (p *planner) addTools() error {
	if p.shape.Image {
		return nil // the host's are for another system
	}
	p.tools.overlays, p.tools.depths = map[string]overlay{}, map[string]int{}
	p.tools.leftOut = map[string]bool{}
	p.findUses()
	for i := range tools {
		t := &tools[i]
		isWanted := p.uses(t)
		for _, folder := range t.folders {
			if p.showFolder(t, folder, p.locate(folder)) {
				isWanted = true
			}
		}
		if isWanted {
			p.tools.wanted = append(p.tools.wanted, t)
			p.setAll(t.env)
		}
	}
	p.addGoModules()
	p.addGoBuildCache()
	p.addTerminfoDirs()
	p.addPnpmStore()
	return nil
}

func (p *planner) setAll(assignments string) {
	for assignment := range strings.FieldsSeq(assignments) {
		name, value, _ := strings.Cut(assignment, "=")
		p.plan.Env[name] = value
	}
}

// baseFolders are where a path of the table may start, and where those are in a home by default.
var baseFolders = [][2]string{
	{"~", "."}, {"$CACHE", ".cache"}, {"$CONFIG", ".config"}, {"$DATA", ".local/share"}, {"$STATE", ".local/state"},
}

// usualName returns where a path of the table is in a home with no variables set, as the private home is.
func usualName(usual string) string {
	base, rest, _ := strings.Cut(usual, "/")
	at := slices.IndexFunc(baseFolders, func(pair [2]string) bool { return pair[0] == base })
	return path.Join(baseFolders[at][1], rest)
}

// onHostFor returns where a path of the table is for this user, or "".
func (p *planner) onHostFor(usual string) string {
	base, rest, _ := strings.Cut(usual, "/")
	dir := p.Host.PathVariable("XDG_"+base[1:]+"_HOME", usualName(base))
	if dir == "" {
		return ""
	}
	return path.Join(dir, rest)
}

// variablePath returns the path that a variable holds, or "". npm's variables may be in capitals too.
func (p *planner) variablePath(name string) string {
	return cmp.Or(p.Host.PathVariable(name, ""), p.Host.PathVariable(strings.ToUpper(name), ""))
}

func (p *planner) locate(f toolFolder) string {
	named := p.variablePath(f.variable)
	if named == "" && f.npmKey != "" && p.uses(&node) {
		named = p.npmPath(p.usersNpmrc(), f.npmKey)
	}
	return cmp.Or(named, p.onHostFor(f.usual))
}

// isUsersOwn reports whether a place is for Cordon to show: the user made it, and the policy says nothing against it.
func (p *planner) isUsersOwn(place hostfs.Place) bool {
	return place.Exists && isGrantable(place) && !p.isHostile(place.Path) && p.plantedLink(place, nil) == "" &&
		!p.isReadDenied(place.Path)
}

// holdsMuchMore is true for a folder such as ~/.cache, which a variable may name by mistake.
func (p *planner) holdsMuchMore(dir string) bool {
	return p.isTooWide(dir) || slices.ContainsFunc(baseFolders, func(pair [2]string) bool {
		return paths.Within(p.fs.Resolve(p.onHostFor(pair[0])).Path, dir)
	})
}

// matches returns the names beneath a real folder that fit any of the globs.
func matches(dir, globs string) (names []string) {
	for glob := range strings.FieldsSeq(globs) {
		found, _ := filepath.Glob(paths.Spell(dir, "/") + "/" + glob) // the table's globs are well-formed
		for _, name := range found {
			names = append(names, strings.TrimPrefix(name, dir+"/"))
		}
	}
	return names
}

// toolPart is one part of a toolFolder, as it is on this host.
type toolPart struct {
	toolFolder
	tool *tool
	// root and path are the real paths of the folder and the part.
	root, path string
	// name is where the tool looks for the part in the private home, if no variable tells it otherwise.
	name string
	// isMovable means that the variable can lead the tool to the part.
	isMovable bool
}

// showFolder reports whether any part of a folder is visible. dir is where the folder is on the host.
func (p *planner) showFolder(t *tool, f toolFolder, dir string) (isShown bool) {
	root := p.fs.Resolve(dir)
	if dir == "" || !root.Mode.IsDir() {
		return false
	}
	names := []string{"."}
	if f.parts != "" {
		names = matches(root.Path, f.parts)
	}
	for _, name := range names {
		place := p.fs.Resolve(dir + "/" + name)
		if !place.Mode.IsDir() || !p.isUsersOwn(place) || p.holdsMuchMore(place.Path) {
			continue
		}
		part := toolPart{
			toolFolder: f, tool: t, root: root.Path, path: place.Path, name: path.Join(usualName(f.usual), name),
			isMovable: f.variable != "" && place.Path == path.Join(root.Path, name),
		}
		if p.showMasked(part) {
			isShown = true
			if part.kind == installs && p.home.isAtHost() {
				p.addLinks(place) // scripts and environments name it by the path that the tool used
			}
		}
	}
	if isShown {
		p.copyIndexes(f, root.Path)
	}
	return isShown
}

// showMasked shows a part less its secrets, and reports whether it is visible.
func (p *planner) showMasked(part toolPart) bool {
	// A cache is shown only as an overlay, and the search is not worth its time otherwise.
	isNeeded := p.usesPart(part) || (part.kind == cache && p.isVisible(part.path) && p.hasOwnFiles(part))
	var withLogins []string
	if part.kind == cache && isNeeded && p.canOverlay(part) && !p.isListedAbove(part.path) {
		withLogins = p.findLogins(part)
		if !p.canMaskLogins(part, withLogins) {
			return false
		}
	}
	if !p.showPart(part) {
		return false
	}
	if part.kind != cache {
		withLogins = p.findLogins(part)
	}
	p.maskLogins(part, withLogins)
	p.maskIn(part)
	return true
}

// isListedAbove reports whether the policy grants a folder that holds a path.
func (p *planner) isListedAbove(name string) bool {
	_, g, isVisible := nearest(p.grants, path.Dir(name))
	return isVisible && g.isListed
}

// showPart reports whether the part is visible.
func (p *planner) showPart(part toolPart) bool {
	wasVisible := p.isVisible(part.path)
	isUsed := p.usesPart(part)
	isOffline := part.kind == offlineCache && !p.reachesRegistry(part.tool)
	readOnly := wasVisible
	switch part.kind {
	case programs:
		if _, isOnPath := p.grants[part.path]; !isOnPath {
			return false
		}
	case installs, versions:
		readOnly = readOnly || isUsed || part.isAlwaysShown
	case offlineCache:
		readOnly = isOffline && (isUsed || p.isOnPath(part.tool))
	case cache:
	}
	isUsed = isUsed || (readOnly && p.hasOwnFiles(part))
	switch {
	case isUsed && part.kind != versions && p.canOverlay(part):
		p.addOverlay(part, readOnly || wasVisible)
		p.leadTo(part)
	case readOnly:
		p.addGrant(part.path, grant{mode: fs.ModeDir, origin: part.origin()})
		if part.kind != cache && part.kind != programs {
			p.leadTo(part)
		}
	default:
		return false
	}
	if isOffline {
		p.setAll(part.tool.offlineEnv)
	}
	return true
}

func (part toolPart) origin() string { return "your files of " + part.tool.name }

func (p *planner) isOnPath(t *tool) bool {
	program, _, _ := strings.Cut(t.words, " ")
	return p.findProgram(program) != ""
}

func (p *planner) reachesRegistry(t *tool) bool {
	if t.registry == "" {
		return p.hasNetwork()
	}
	_, hasPreset := p.Presets[t.preset]
	return hasPreset || p.Policy.Reaches(policy.Target{Name: t.registry, Port: 443})
}

// hasOwnFiles reports whether an earlier run has installed something over a part, which must not vanish in this one.
func (p *planner) hasOwnFiles(part toolPart) bool {
	return p.home.kept != "" && home.HasWritten(p.home.kept, p.upperName(part))
}

// isInPlace reports whether the tool finds a part where it looks by itself.
func (p *planner) isInPlace(part toolPart) bool {
	return p.home.isAtHost() && part.path == p.home.host+"/"+part.name
}

// leadTo has the tool find a part that is shown at the host's path.
func (p *planner) leadTo(part toolPart) {
	switch {
	case p.isInPlace(part):
	case part.isMovable && p.home.isAtHost():
		p.plan.Env[part.variable] = part.root
		if part.parts != "" && !p.home.holds(part.root) && !p.holdsMuchMore(part.root) && p.uses(part.tool) {
			p.keepOwn(part.root, usualName(part.usual)) // the tool writes beside the parts
		}
	case part.isMovable && (p.home.at == "" || part.parts == "" || part.kind == offlineCache):
		p.plan.Env[part.variable] = part.root
	default:
		p.home.add(home.Item{Kind: home.Shortcut, Name: part.name, Content: part.path})
	}
}

func (p *planner) maskIn(part toolPart) {
	_, isOverlay := p.tools.overlays[part.path]
	for name := range strings.FieldsSeq(part.keepsOwn) {
		if isOverlay {
			p.keepOwn(part.path+"/"+name, p.upperName(part)+"/"+name)
		} else {
			p.deny(p.hidden, part.path+"/"+name, restriction{origin: "it may hold tokens"})
		}
	}
	if part.searchDepth > 0 {
		p.tools.depths[part.path] = part.searchDepth
	}
}
