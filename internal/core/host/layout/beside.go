package layout

import (
	"path"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// addSiblingFolders gives each file that has a write grant to itself a private folder for its locks and temporary
// files. The guard lets a command make only those there.
func (p *planner) addSiblingFolders() error {
	if !p.shape.Guarded || p.shape.Unmounted || p.shape.Copied {
		return nil
	}
	var files []string
	for name, g := range p.grants {
		if g.writable && g.mode.IsRegular() && p.writableTop(name) == name && p.canBePrivate(path.Dir(name)) {
			files = append(files, name)
		}
	}
	for _, name := range files {
		const flags = link.Writable | link.NoExec
		p.addOwn(link.Mount{Op: link.Tmpfs, Flags: flags, Path: path.Dir(name), Source: p.tmpSize()})
		p.addRule(link.Beside, name, "", "")
	}
	return nil
}

// canBePrivate is false for a folder that is private already, or that a new mount would hide something in.
func (p *planner) canBePrivate(dir string) bool {
	for name, own := range p.private {
		if paths.Within(dir, name) || (paths.Within(name, dir) && own.Flags&link.Socket == 0) {
			return false
		}
	}
	return !p.isVisible(dir)
}
