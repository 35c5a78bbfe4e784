package layout

import (
	"path"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// addLaunch adds what only a whole agent's sandbox has.
func (p *planner) addLaunch() error {
	if p.Launch == nil {
		return nil
	}
	p.addSetup()
	for name, text := range p.Launch.Files {
		if paths.Within(name, link.OwnDir) { // which has a place on every backend
			if p.shape.Scratch != "" {
				p.plan.Folders = append(p.plan.Folders, Folder{p.onHost(path.Dir(name)), 0o755})
			}
			p.addOwn(link.Mount{Op: link.File, Path: name, Source: text})
			continue
		}
		source := link.OwnDir + "/" + strings.ReplaceAll(name[1:], "/", "-")
		if p.shape.Unmounted { // its folders stand in for those that the host lacks
			source = link.OwnDir + name
			p.plan.Folders = append(p.plan.Folders, Folder{p.onHost(path.Dir(source)), 0o755})
		}
		p.addOwn(link.Mount{Op: link.File, Path: source, Source: text})
		// Nothing can be added to a folder of the host's, so the sandbox gets its own, with the same things in it.
		for !p.shape.Unmounted {
			dir, g, shown := nearest(p.grants, name)
			if !shown {
				break
			}
			delete(p.grants, dir)
			p.grantChildren(dir, g)
		}
		if _, own, _ := nearest(p.links, name); own != "" {
			p.warn("%s is left out, as the way to it leads through a link", name)
			continue
		}
		p.addOwn(link.Mount{Op: link.Copy, Flags: link.IsFile, Path: name, Source: source})
	}
	return nil
}
