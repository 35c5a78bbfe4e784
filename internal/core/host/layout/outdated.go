package layout

import (
	"cmp"
	"path"
	"slices"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// watched is what a plan took from the host, for walls that last.
type watched struct {
	// places are mounted by their inodes, and files were read.
	places, files map[string]hostfs.Info
	index         hostfs.Info
}

func identity(name string) hostfs.Info {
	info := hostfs.Lstat(hostfs.Resolve(name).Path)
	return hostfs.Info{Device: info.Device, Inode: info.Inode}
}

// Watch must come before Outdated, and soon after the walls are up.
func (plan *Plan) Watch() {
	p := plan.planner
	p.watched = watched{places: map[string]hostfs.Info{p.Workspace: identity(p.Workspace)}, files: map[string]hostfs.Info{}}
	for _, entry := range slices.Concat(p.Policy.Entries(policy.Read), p.Policy.Entries(policy.Write), p.Policy.Entries(policy.Sockets)) {
		if name := entry.Path().Root; entry.Key == policy.Sockets || !p.isWritable(path.Dir(name)) {
			p.watched.places[name] = identity(name)
		}
	}
	for _, name := range p.userGit.Files {
		p.watched.files[name] = fileState(hostfs.Resolve(name))
	}
}

// Outdated says why a plan made now would differ, or returns "". If onlyLooser is set, it passes over
// what leaves this one no weaker. It is not safe for concurrent use.
func (plan *Plan) Outdated(onlyLooser bool) string {
	p := plan.planner
	p.fs = hostfs.Resolver{}
	for name, state := range p.watched.places {
		if !onlyLooser && identity(name) != state {
			return name + " has been replaced"
		}
	}
	for name, state := range p.watched.files {
		if fileState(p.fs.Resolve(name)) != state {
			return name + " has changed"
		}
	}
	if name := cmp.Or(p.changedDotenv(onlyLooser), p.newlyDenied()); name != "" {
		return name + " is new or changed, and may need hiding"
	}
	return ""
}

func (p *planner) changedDotenv(onlyShown bool) string {
	index := hostfs.Lstat(path.Join(p.gitDir, "index"))
	for _, base := range p.dotenvNames(p.Workspace) {
		name := path.Join(p.Workspace, base)
		place := p.fs.Resolve(name)
		_, isHidden := p.hidden[place.Path]
		switch state, known := p.dotenvs[base]; {
		case p.isAskedFor(name) || (onlyShown && isHidden) || place.Mode.IsDir():
		case !known || state != fileState(place):
			return name
		case !isHidden && index != p.watched.index && place.Mode.IsRegular() && !isCommitted(p.gitDir, p.Workspace, place.Path):
			return name
		}
	}
	p.watched.index = index
	return ""
}

func (p *planner) newlyDenied() string {
	var patterns []policy.Path
	for _, entry := range p.Policy.Entries(policy.DenyRead) {
		patterns = append(append(patterns, entry.Path()), p.mappedTwins(entry.Path())...)
	}
	if len(patterns) == 0 {
		return ""
	}
	for _, name := range slices.Concat(p.expandPatterns(patterns, true)...) {
		place := p.fs.Resolve(name)
		if place.Barrier != "" {
			place = hostfs.Place{Path: place.Barrier, Exists: true}
		}
		if _, known := p.hidden[place.Path]; place.Exists && !known {
			return name
		}
	}
	return ""
}

// fileState is the same for as long as a file's content is. A folder has none.
func fileState(place hostfs.Place) hostfs.Info {
	if place.Mode.IsDir() {
		return hostfs.Info{}
	}
	info := hostfs.Lstat(place.Path)
	return hostfs.Info{Inode: info.Inode, Size: info.Size, Modified: info.Modified, Changed: info.Changed}
}
