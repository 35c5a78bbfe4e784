package layout

import (
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/host/search"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

const ownerOnlyOrigin = "only its owner may read it"

// closeOwnerOnly adds what only its owner may read, among the files and folders that were found. Under umask 077 that
// is true of a whole toolchain, so an owner-only folder with programs in it is left open, with all that it holds.
func (p *planner) closeOwnerOnly(found search.Found, closed map[string]string) {
	decided := map[string]bool{}
	for i, folder := range found.Folders {
		if _, _, isDecided := nearest(decided, folder.Path); isDecided || !search.IsOwnerOnly(folder.Info) {
			continue
		}
		decided[folder.Path] = true
		if i > 0 && unix.Access(folder.Path, unix.X_OK) == nil && !p.isNeeded(folder.Path) &&
			!p.holdsPrograms(folder.Path, found.Folders) {
			closed[folder.Path] = ownerOnlyOrigin
		}
	}
	for _, name := range found.OwnerOnly {
		if _, _, isDecided := nearest(decided, name); !isDecided && isReadable(name) && !p.isNeeded(name) {
			closed[name] = ownerOnlyOrigin
		}
	}
}

// versionFiles tell a version manager what to run. They are written later than it is installed, under any umask.
var versionFiles = []string{"version", "pyvenv.cfg"}

// isNeeded reports whether a path is, or holds, something that the user has pointed a command at.
func (p *planner) isNeeded(name string) bool {
	for granted := range p.scope.shown {
		if paths.Within(granted, name) {
			return true
		}
	}
	isNamedBy := func(variable string) bool {
		value := p.Host.PathVariable(variable, "")
		return value != "" && paths.Within(hostfs.Resolve(value).Path, name)
	}
	return slices.Contains(versionFiles, path.Base(name)) || slices.ContainsFunc(pointerVariables, isNamedBy)
}

// holdsPrograms reports whether there is a bin in a folder, or something that is on PATH.
func (p *planner) holdsPrograms(dir string, searched []search.Folder) bool {
	hasBin := func(folder search.Folder) bool {
		return paths.Within(folder.Path, dir) && (folder.HasFolder("bin") || path.Base(folder.Path) == "bin")
	}
	if slices.ContainsFunc(searched, hasBin) {
		return true
	}
	var resolver hostfs.Resolver
	leadsIn := func(name string) bool { return paths.Within(resolver.Resolve(name).Path, dir) }
	for _, bin := range p.searchPath() {
		if leadsIn(bin) {
			return true
		}
		isLinked := func(base string) bool { return leadsIn(bin + "/" + base) }
		// A distribution's links lead to nothing that a user has installed.
		if !isPackaged(bin) && slices.ContainsFunc(hostfs.LinksIn(bin), isLinked) {
			return true
		}
	}
	return false
}
