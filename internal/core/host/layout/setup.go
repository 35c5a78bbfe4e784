package layout

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/home"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// A whole agent finds the user's own set-up in its home: as mounts, or as links and copies where there are none.
// The guard seals those names, also the ones at which the user has nothing.

// restrictSetup comes before the search for credential files, whose placeholders would open nothing.
func (p *planner) restrictSetup() {
	if p.Launch == nil {
		return
	}
	for _, name := range parentsFirst(p.Launch.Setup.Masks) {
		shown := p.Launch.Setup.Masks[name]
		p.mask(&secretFile{path: name, shown: []byte(shown)})
		if p.shape.Unmounted && strings.HasPrefix(shown, "#!") {
			p.warn("%s holds a token, so this backend cannot run it; move the token to a variable", name)
		}
	}
	for _, place := range p.Launch.Setup.Places {
		source := cmp.Or(place.Source, p.home.host+"/"+place.Name)
		if place.Open == "" && p.isWritable(source) && !paths.Within(p.Workspace, source) {
			p.addRule(link.Protected, source, "", "it is your agent's ~/"+place.Name)
		}
	}
}

func (p *planner) addSetup() {
	top := p.home.at
	if p.shape.Unmounted {
		top = p.home.kept
	}
	pinned, open := map[string]bool{}, map[string]bool{}
	for i, place := range p.Launch.Setup.Places {
		name := p.home.at + "/" + place.Name
		if p.isVisible(path.Dir(name)) {
			continue // a grant shows the user's own folder
		}
		for dir := path.Dir(place.Name); dir != "." && !pinned[dir]; dir = path.Dir(dir) {
			pinned[dir] = true
			p.keepPrivate(dir)
			p.addRule(link.Pinned, top+"/"+dir, "", "")
		}
		if !open[path.Dir(place.Name)] {
			p.addRule(link.Sealed, top+"/"+place.Name, "", place.Open)
			p.plan.Home.Sealed = append(p.plan.Home.Sealed, place.Name)
		}
		if open[place.Name] = place.Open != ""; open[place.Name] {
			pinned[place.Name] = true
			p.keepPrivate(place.Name)
			p.plan.Home.Fresh = append(p.plan.Home.Fresh, place.Name+"/"+place.Open)
		}
		p.showPlace(place, link.OwnDir+"/setup-"+strconv.Itoa(i))
		p.explainSealed(name, place.Source)
	}
}

// explainSealed says why a write fails where a mount is read-only. The usual advice, to grant the path, would not do.
func (p *planner) explainSealed(names ...string) {
	const origin = "your agent's set-up"
	for _, name := range names {
		_, isFrozen := p.frozen[name]
		_, isOwn := p.private[name]
		g, isGranted := p.grants[name]
		if !isFrozen && (isOwn || isGranted) && !p.isWritable(name) && !p.holdsWritable(name) {
			p.frozen[name] = restriction{mode: g.mode, origin: origin, hint: "it is " + origin + "; change it outside"}
		}
	}
}

func (p *planner) holdsWritable(dir string) bool {
	return slices.ContainsFunc(p.plan.Rules, func(rule link.Rule) bool {
		return rule.Kind == link.Guarded && paths.Within(rule.Path, dir)
	})
}

// keepPrivate makes a folder of the home its own, though the user's folder of that name may be a link.
func (p *planner) keepPrivate(dir string) {
	name := p.home.at + "/" + dir
	if _, isLink := p.links[name]; isLink && p.isVisible(p.fs.Resolve(name).Path) {
		delete(p.links, name) // narrowLinks sees to the others
	}
	delete(p.home.items, dir)
	p.home.add(home.Item{Kind: home.Folder, Name: dir})
}

// showPlace takes the path for the sandbox's own file, should the place need one.
func (p *planner) showPlace(place config.SetupPlace, own string) {
	name := p.home.at + "/" + place.Name
	delete(p.links, name)
	switch {
	case place.Text != "" && p.shape.Unmounted:
		p.addOwn(link.Mount{Op: link.File, Path: own, Source: place.Text})
		p.home.copies[place.Name] = own
	case place.Text != "":
		p.addOwn(link.Mount{Op: link.File, Path: own, Source: place.Text})
		p.addOwn(link.Mount{Op: link.Copy, Flags: link.IsFile, Path: name, Source: own})
	case place.Source == "", place.Source == name: // its grant is mounted there
	case p.holdsOthers(name):
		p.warn("%s is left out, as a grant lies at or beneath ~/%s", place.Source, place.Name)
	default:
		p.home.add(home.Item{Kind: home.Link, Name: place.Name, Content: place.Source})
	}
}

// fillCopies follows relocate, which changes the paths in the sandbox's own files.
func (p *planner) fillCopies() {
	for name, own := range p.home.copies {
		p.home.add(home.Item{Kind: home.Setting, Name: name, Content: p.private[own].Source})
	}
}

// guardSealedHome has the guard perform all writes in a home with sealed names. It follows assemble.
func (p *planner) guardSealedHome() {
	i := slices.IndexFunc(p.plan.Walls.Mounts, func(m link.Mount) bool { return m.Path == p.home.at })
	if len(p.plan.Home.Sealed) > 0 && p.plan.Guarded && i >= 0 {
		p.plan.Walls.Mounts[i].Flags |= link.GuardWritten
	}
}
