package layout

import (
	"io/fs"
	"maps"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/host/home"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// overlay makes a read grant copy-on-write.
type overlay struct {
	// upper is the name in the private home of the folder that takes the writes.
	upper string
	// orReadOnly says to show the grant read-only if the kernel refuses the overlay, and not the private folder.
	orReadOnly bool
}

const (
	// mostOverlays bounds the cost of a start.
	mostOverlays = 48
	// layersDir takes the writes to the overlays of a home that ends with the run.
	layersDir = link.OwnDir + "/layers"
)

func (p *planner) canOverlay(part toolPart) bool {
	if !p.shape.Overlays || !p.home.isAtHost() || len(p.tools.overlays) == mostOverlays {
		return false
	}
	// What the policy grants there keeps the access that it was given.
	for name, g := range p.grants {
		_, isOverlay := p.tools.overlays[name]
		isNested := paths.Within(name, part.path) || paths.Within(part.path, name)
		// A tool must still work if a read grant shows all of ~/.cache.
		isWiderRead := !paths.Within(name, part.path) && !g.writable
		if isNested && ((g.isListed && !isWiderRead) || isOverlay || p.isHostile(name)) {
			return false
		}
	}
	return p.isInPlace(part) || part.isMovable || p.hasRoomForLink(part.name)
}

// hasRoomForLink is false if a command has made a folder of its own at a name in the private home.
func (p *planner) hasRoomForLink(name string) bool {
	if p.home.kept == "" {
		return true
	}
	info, _ := hostfs.Peek(p.home.kept + "/" + name)
	return info.Mode == 0 || info.Kind() == unix.S_IFLNK
}

// upperName returns the name of a part's own folder in the private home.
func (p *planner) upperName(part toolPart) string {
	if name, isInHome := p.home.nameOf(part.path); isInHome {
		return name
	}
	return ".elsewhere" + part.path
}

func (p *planner) addOverlay(part toolPart, orReadOnly bool) {
	maps.DeleteFunc(p.grants, func(name string, _ grant) bool {
		return name != part.path && paths.Within(name, part.path)
	})
	p.addGrant(part.path, grant{mode: fs.ModeDir, origin: part.origin()})
	p.tools.overlays[part.path] = overlay{p.upperName(part), orReadOnly}
	if p.home.kept == "" {
		p.addOwn(link.Mount{Op: link.Tmpfs, Flags: link.Writable, Path: layersDir, Source: p.tmpSize()})
	}
}

// overlayAt returns an overlay's mount. For a lasting home, Plan.UseLayers completes it.
func (p *planner) overlayAt(name string, o overlay) link.Mount {
	mount := link.Mount{Op: link.Overlay, Flags: link.Writable, Source: name}
	if o.orReadOnly {
		mount.Flags |= link.OrReadOnly
	}
	if p.home.kept == "" {
		layer := layersDir + "/" + strconv.Itoa(len(p.plan.Home.Overlays))
		mount.Upper, mount.Work = layer+"/upper", layer+"/work"
	} else {
		mount.Middle = p.home.kept + "/" + o.upper
		p.home.add(home.Item{Kind: home.Folder, Name: o.upper})
	}
	p.plan.Home.Overlays = append(p.plan.Home.Overlays, o.upper)
	return mount
}

// UseLayers takes what package home has chosen for each of Home.Overlays.
func (plan *Plan) UseLayers(layers []home.Layer) {
	for i := range plan.Walls.Mounts {
		if m := &plan.Walls.Mounts[i]; m.Op == link.Overlay && len(layers) > 0 {
			m.Upper, m.Work = layers[0].Upper, layers[0].Work
			layers = layers[1:]
		}
	}
}

// keepOwn shows a folder of the private home at a path that would otherwise be the host's, or absent.
func (p *planner) keepOwn(at, name string) {
	p.scratch[at] = true
	if p.home.kept == "" {
		p.addOwn(link.Mount{Op: link.Tmpfs, Flags: link.Writable | link.Personal, Path: at, Source: p.tmpSize()})
		return
	}
	p.home.add(home.Item{Kind: home.Folder, Name: name})
	p.addOwn(link.Mount{Op: link.Bind, Flags: link.Writable, Path: at, Source: p.home.kept + "/" + name})
}
