package layout

import (
	"cmp"
	"path"
	"slices"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// watched is what a plan took from the host, for a warm sandbox to compare with later.
type watched struct {
	// places have the inodes that were mounted, and files the state of each file that was read.
	places, files map[string]hostfs.Info
}

func identity(name string) hostfs.Info {
	info := hostfs.Lstat(hostfs.Resolve(name).Path)
	return hostfs.Info{Device: info.Device, Inode: info.Inode}
}

// Watch notes the state of the host for WhyOutdated. Call it soon after the walls are up.
func (plan *Plan) Watch() {
	p := plan.planner
	p.watched.places = map[string]hostfs.Info{p.Workspace: identity(p.Workspace)}
	p.watched.files = map[string]hostfs.Info{}
	entries := p.Policy.Entries
	for _, entry := range slices.Concat(entries(policy.Read), entries(policy.Write), entries(policy.Sockets)) {
		if name := entry.Path().Root; entry.Key == policy.Sockets || !p.isWritable(path.Dir(name)) {
			p.watched.places[name] = identity(name)
		}
	}
	for _, name := range p.gitFiles {
		p.watched.files[name] = fileState(hostfs.Resolve(name))
	}
}

// change says which changes on the host make a plan outdated.
type change uint8

const (
	anyChange change = iota
	onlyLoosening
)

// WhyOutdated says why a plan made now would differ, or returns "". It is not safe for concurrent use.
func (plan *Plan) WhyOutdated() string {
	for name, state := range plan.planner.watched.places {
		if identity(name) != state {
			return name + " has been replaced"
		}
	}
	return plan.planner.whyChanged(anyChange)
}

// WhyTooLoose is WhyOutdated, but only for a change that leaves this plan looser than a new one would be.
func (plan *Plan) WhyTooLoose() string { return plan.planner.whyChanged(onlyLoosening) }

func (p *planner) whyChanged(counts change) string {
	p.fs = hostfs.Resolver{}
	for name, state := range p.watched.files {
		if fileState(p.fs.Resolve(name)) != state {
			return name + " has changed"
		}
	}
	found, err := p.survey()
	if err != nil {
		return err.Error()
	}
	if name := cmp.Or(p.findings.changedIn(found, counts), p.newlyDenied()); name != "" {
		return name + " is new or changed, and may need hiding"
	}
	return ""
}

// changedIn returns a path whose mask would differ by later findings, or "".
func (f *findings) changedIn(later findings, counts change) string {
	for name := range later.closed {
		if f.closed[name] == "" {
			return name
		}
	}
	for name, file := range later.byPath {
		old := f.byPath[name]
		if old == nil || (counts == anyChange && contentState(old.info) != contentState(file.info)) {
			return name
		}
	}
	for name := range f.byPath {
		if counts == anyChange && later.byPath[name] == nil {
			return name
		}
	}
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
	for _, name := range slices.Concat(p.expandPatterns(patterns, forDenial)...) {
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

// fileState stays the same for as long as a file's content does. It is zero for a folder.
func fileState(place hostfs.Place) hostfs.Info {
	if place.Mode.IsDir() {
		return hostfs.Info{}
	}
	return contentState(hostfs.Lstat(place.Path))
}

func contentState(info hostfs.Info) hostfs.Info {
	return hostfs.Info{Inode: info.Inode, Size: info.Size, Modified: info.Modified, Changed: info.Changed}
}
