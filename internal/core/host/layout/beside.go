package layout

import (
	"path"
	"slices"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// addSiblingFolders gives each file that has a write grant to itself a private folder for its locks and temporary
// files. The guard lets a command make only those there.
func (p *planner) addSiblingFolders() error {
	if !p.shape.Guarded || p.shape.Copied {
		return nil
	}
	var files []string
	for name, g := range p.grants {
		if g.writable && g.mode.IsRegular() && p.writableTop(name) == name {
			files = append(append(files, name), p.addLinksToFile(name)...)
		}
	}
	files = slices.DeleteFunc(files, func(name string) bool { return !p.canBePrivate(path.Dir(name)) })
	for _, name := range files {
		const flags = link.Writable | link.NoExec
		p.addOwn(link.Mount{Op: link.Tmpfs, Flags: flags, Path: path.Dir(name), Source: p.tmpSize()})
		p.addRule(link.Beside, name, "", "")
	}
	return nil
}

// addLinksToFile tells the guard of the sandbox's own links to a granted file, and returns them. A rename that replaced
// one would never reach the host.
func (p *planner) addLinksToFile(file string) (links []string) {
	for name := range p.links {
		if !p.isVisible(name) && p.fs.Resolve(name).Path == file {
			links = append(links, name)
		}
	}
	home := p.home.at
	if p.shape.Unmounted {
		home = p.home.kept
	}
	for name, item := range p.home.items {
		if item.Kind.IsLink() && item.Content == file {
			links = append(links, home+"/"+name)
		}
	}
	for _, name := range links {
		p.addRule(link.LinkToFile, name, "", file)
	}
	return links
}

// canBePrivate is false for a folder that is private already, or that a new mount would hide something in.
func (p *planner) canBePrivate(dir string) bool {
	for name, own := range p.private {
		if paths.Within(dir, name) || (paths.Within(name, dir) && own.Flags&link.Socket == 0) {
			return false
		}
	}
	return !p.shape.Unmounted && !p.isVisible(dir)
}
