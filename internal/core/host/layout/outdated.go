package layout

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/search"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// watched is what a plan took from the host, for a warm sandbox to compare with later.
type watched struct {
	// places have the inodes that were mounted, and files the state of each file that was read.
	places, files map[string]hostfs.Info
	// masks is nil if the sandbox has only the plan's masks. refreshed has the files for which they have stood in.
	masks     LiveMasks
	refreshed map[string]bool
}

// LiveMasks are the masks of a running sandbox.
type LiveMasks interface {
	// Refresh reports whether the sandbox now shows a current copy in place of the secret file at a real path.
	Refresh(name string) bool
	// CanMount reports whether masks come and go with their files, rather than staying at the plan's paths.
	CanMount() bool
}

// Follow makes WhyOutdated and WhyTooLoose pass over the changes that masks can take on. masks may be nil.
func (plan *Plan) Follow(masks LiveMasks) {
	plan.planner.watched.masks = masks
	plan.planner.watched.refreshed = map[string]bool{}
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
	if name := cmp.Or(p.changedIn(found, counts), p.newlyDenied()); name != "" {
		return name + " is new or changed, and may need hiding"
	}
	return ""
}

// changedIn returns a path whose mask would differ by later findings and cannot be brought up to date, or "".
func (p *planner) changedIn(later findings, counts change) string {
	for name := range later.closed {
		if p.findings.closed[name] == "" {
			return name
		}
	}
	for name, file := range later.byPath {
		old := p.findings.byPath[name]
		isChanged := old == nil || (counts == anyChange && contentState(old.info) != contentState(file.info))
		if isChanged && !p.refreshMask(file, later) {
			return name
		}
	}
	if counts != anyChange {
		return ""
	}
	masked := slices.AppendSeq(slices.Collect(maps.Keys(p.findings.byPath)), maps.Keys(p.watched.refreshed))
	for _, name := range masked {
		if later.byPath[name] != nil {
			continue
		}
		if !p.isGoneWithMask(name) {
			return name
		}
		delete(p.watched.refreshed, name)
	}
	return ""
}

// refreshMask has the running sandbox mask a new or changed file, and reports whether a new plan would do no better.
func (p *planner) refreshMask(file *secretFile, later findings) bool {
	masks := p.watched.masks
	if masks == nil || file.shown == nil || file.format != p.plan.Format(file.path) || p.isCredentialSource(file.path) {
		return false
	}
	// A live mask covers one path, and a map may show the file at another.
	if len(p.Policy.Entries(policy.Map)) > 0 || !later.hasFolder(path.Dir(file.path)) {
		return false
	}
	// Only a plan can pin a link, or give the guard a path to hide.
	if p.findings.byPath[file.path] == nil && (len(file.links) > 0 || !masks.CanMount()) {
		return false
	}
	p.watched.refreshed[file.path] = true
	return masks.Refresh(file.path)
}

// hasFolder reports whether a folder is among those of the workspace and its repository.
func (f *findings) hasFolder(dir string) bool {
	return slices.ContainsFunc(f.folders, func(tree []search.Folder) bool {
		return slices.ContainsFunc(tree, func(folder search.Folder) bool { return folder.Path == dir })
	})
}

// isGoneWithMask reports whether a file has been moved or deleted, and has left no mask behind.
func (p *planner) isGoneWithMask(name string) bool {
	masks := p.watched.masks
	return masks != nil && hostfs.Lstat(name).Mode == 0 && masks.CanMount() && !p.isCredentialSource(name)
}

// isCredentialSource reports whether a credential was read from a file. The gateway keeps the value that it got then.
func (p *planner) isCredentialSource(name string) bool {
	used, _ := p.Policy.UsedCredentials()
	return slices.ContainsFunc(used, func(c policy.Credential) bool {
		return c.Source.File != "" && p.fs.Resolve(path.Join(p.Workspace, c.Source.File)).Path == name
	})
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
