package layout

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// maxMounts stays under the kernel's default of 100,000 for a namespace.
const maxMounts = 50_000

// assemble turns the grants and restrictions into mounts. It visits each path that any of them names, parents first,
// and mounts there only if what shows through from above is not already right.
func (p *planner) assemble() error {
	if g, shared := p.grants["/tmp"]; shared && g.writable && p.tmpSize() != "" {
		const format = "%s cannot be enforced on the host's /tmp, which is shared (%s); drop one of the two"
		return fmt.Errorf(format, policy.TmpSize, g.origin)
	}
	pins := p.pinsByTop()
	var selfBound []string
	if p.shape.Scratch != "" && (p.shape.Guarded || !p.shape.Unmounted) {
		var err error
		if selfBound, err = p.pinWithoutPinMounts(); err != nil {
			return err
		}
		clear(pins)
	}
	placed := map[string]link.Mount{"/": {Op: link.Tmpfs}}
	var files, mounts []link.Mount
	for _, name := range p.namedPaths(selfBound) {
		_, above, _ := nearest(placed, path.Dir(name))
		mount, described, needed := p.mountAt(name, above)
		if !needed {
			_, isPin := slices.BinarySearch(selfBound, name)
			if !isPin || mount.Source != name || above.Op != link.Bind {
				continue
			}
			described = PathAccess{} // the mount only pins the folder, which is nothing to tell a person
		}
		mount.Path = name
		p.notePath(name, described)
		inHome, isKept := p.keptName(name, above)
		switch {
		case isKept:
			p.addMountPoint(inHome, mount)
		case above.Op == link.Tmpfs:
			mount.Flags |= link.Create
		case above.Op == link.Overlay:
			mount.Flags |= link.Optional
		}
		if isKept && mount.Op == link.Symlink {
			continue
		}
		if (mount.Op == link.File || mount.Op == link.Folder) && !p.home.holds(name) {
			files = append(files, mount)
			continue
		}
		placed[name] = mount
		if mount.Op == link.Bind && len(pins[name]) > 0 {
			// The kernel refuses to rename a mount point even where another mount covers it. So the pins go
			// between two mounts of the place, where they add no mount boundary for rename(2) to trip on.
			mounts = append(mounts, mount)
			mounts = append(mounts, pins[name]...)
		}
		mounts = append(mounts, mount)
	}
	p.markGuardWritten(mounts)
	p.plan.Walls.Mounts = slices.Concat(files, mounts)
	if len(mounts) > maxMounts {
		const format = "the path rules match %d places, over the limit of %d; name their folders instead"
		return fmt.Errorf(format, len(mounts), maxMounts)
	}
	return nil
}

// isScratch reports whether what is written to a mount stays the sandbox's own.
func (p *planner) isScratch(m link.Mount) bool { return m.Op != link.Bind || p.scratch[m.Path] }

// notePath records what a mount means, for `cordon policy` and for mounts that may have to be made again.
func (p *planner) notePath(name string, described PathAccess) {
	described.Path = name
	if described.Access != "" {
		p.plan.Paths = append(p.plan.Paths, described)
	}
	if described.Access == accessHidden {
		p.plan.Masks[name] = p.hidden[name].disguise
	} else if described.Access == accessProtected && !p.shape.Guarded {
		p.plan.Frozen[name] = link.Itself
	}
}

func (p *planner) namedPaths(more []string) []string {
	names := slices.AppendSeq(slices.Clone(more), maps.Keys(p.grants))
	names = slices.AppendSeq(names, maps.Keys(p.private))
	names = slices.AppendSeq(names, maps.Keys(p.links))
	names = slices.AppendSeq(names, maps.Keys(p.hidden))
	names = slices.AppendSeq(names, maps.Keys(p.frozen))
	names = append(names, p.reopened...)
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "/" })
}

// pinsByTop groups the pins by the writable grant that they lie in, deepest first.
func (p *planner) pinsByTop() map[string][]link.Mount {
	pins := map[string][]link.Mount{}
	for _, name := range slices.Backward(parentsFirst(p.pins)) {
		top := p.writableTop(name)
		pins[top] = append(pins[top], link.Mount{Op: link.Pin, Path: name})
	}
	return pins
}

// mountAt decides what goes at name, given the mount that holds its parent.
func (p *planner) mountAt(name string, above link.Mount) (mount link.Mount, described PathAccess, needed bool) {
	_, isKept := p.keptName(name, above)
	hostShows := (above.Op == link.Bind && !isKept) || above.Op == link.Overlay
	_, granted, visible := nearest(p.grants, name)
	by, hidden := covering(p.hidden, name)
	if own, ok := p.private[name]; ok && !p.replacesOwn(name) {
		return own, p.describeOwn(own), true
	}
	if target, isLink := p.links[name]; isLink && !p.holdsOthers(name) {
		return link.Mount{Op: link.Symlink, Source: target}, described, above.Op == link.Tmpfs || isKept
	}
	if !visible {
		return mount, described, false
	}
	mode, source := p.fs.Resolve(name).Mode, name
	for _, restrictions := range []map[string]restriction{p.hidden, p.frozen} {
		if r, ok := restrictions[name]; ok {
			mode, source = r.mode, cmp.Or(r.source, name)
		}
	}
	if g, ok := p.grants[name]; ok {
		mode = g.mode
	}
	if hidden {
		mount = link.Mount{Op: link.Tmpfs}
		if !mode.IsDir() {
			mount = link.Mount{Op: link.Copy, Flags: link.IsFile, Source: cmp.Or(by.disguise, link.EmptyFile)}
		}
		return mount, PathAccess{Access: accessHidden, Origin: by.origin}, hostShows
	}
	if o, isOverlay := p.tools.overlays[name]; isOverlay {
		return p.overlayAt(name, o), PathAccess{Access: accessCopy, Origin: granted.origin}, true
	}
	if above.Op == link.Overlay && !p.isWritable(name) {
		return mount, described, false
	}
	mount = link.Mount{Op: link.Bind, Flags: p.flagsFor(name, mode), Source: source}
	described = PathAccess{Access: accessRead, Origin: granted.origin}
	if frozen, isFrozen := covering(p.frozen, name); isFrozen && p.isWritable(name) {
		described = PathAccess{Access: accessProtected, Origin: frozen.origin}
	} else if p.isWritable(name) {
		mount.Flags |= link.Writable
		described.Access = accessWrite
	}
	const inherited = link.Writable | link.Device
	return mount, described, !hostShows || mount.Flags&inherited != above.Flags&inherited
}

// replacesOwn reports whether the policy puts something else at one of the sandbox's own paths.
func (p *planner) replacesOwn(name string) bool {
	_, hidden := covering(p.hidden, name)
	if p.private[name].Op == link.Copy {
		return hidden
	}
	_, granted := p.grants[name]
	return p.private[name].Op == link.Tmpfs && granted && !hidden
}

// holdsOthers reports whether a grant lies at or beneath one of the sandbox's own paths.
func (p *planner) holdsOthers(name string) bool {
	for granted := range p.grants {
		if paths.Within(granted, name) {
			return true
		}
	}
	return false
}

func (p *planner) flagsFor(name string, mode fs.FileMode) (flags link.Flags) {
	if !mode.IsDir() {
		flags |= link.IsFile
	}
	if _, named := p.grants[name]; named && paths.Within(name, "/dev") && !paths.Within(name, "/dev/shm") {
		flags |= link.Device
	}
	if name == "/tmp" || name == "/dev/shm" {
		flags |= p.tmpFlags()
	}
	return flags
}

func (p *planner) describeOwn(mount link.Mount) PathAccess {
	switch {
	case mount.Flags&link.Socket != 0:
		return PathAccess{Access: accessConnect, Origin: p.sockets[mount.Path]}
	case mount.Path == p.home.at && mount.Op == link.Bind:
		return PathAccess{Access: accessPrivate, Origin: "home, kept in " + mount.Source}
	case p.plan.Sweep.Copies[mount.Path] != "":
		return PathAccess{Access: accessProtected, Origin: "a private copy, which is judged after the run"}
	case mount.Path == link.InitPath, mount.Path == layersDir:
	case mount.Source == mount.Path && p.plan.Sweep.Copies[path.Dir(mount.Path)] != "":
	case p.scratch[mount.Path] && mount.Op == link.Bind && !p.isInScratchFolder(mount.Source):
		return PathAccess{Access: accessPrivate, Origin: "home"}
	case mount.Op == link.Tmpfs || p.scratch[mount.Path]:
		return PathAccess{Access: accessPrivate, Origin: "dropped after the run"}
	case mount.Op == link.Bind && mount.Flags&link.Writable != 0:
		return PathAccess{Access: accessWrite, Origin: "mapped from " + mount.Source}
	case mount.Op == link.Bind && mount.Flags&link.Device == 0:
		return PathAccess{Access: accessRead, Origin: "mapped from " + mount.Source}
	}
	return PathAccess{}
}
