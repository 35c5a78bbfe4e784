package undo

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// compareWithManifest finds the changes since a checkpoint. It begins a span for each path that differs from the
// manifest, and returns the changed files in derived folders.
func (s *Saver) compareWithManifest() (inFolders []string, err error) {
	listed, err := readManifest(manifestFile(s.run))
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil // the run was killed before it started
	}
	if err != nil {
		return nil, err
	}
	s.Scope = *s.scope
	s.Started = hostfs.Lstat(manifestFile(s.run)).Modified
	begin := func(name string, before state) {
		if before.isDir() {
			before.slot = ""
		}
		s.apply(before.format("before", before.slot), name)
	}
	s.eachPath(func(entry hostfs.Entry, name string, info hostfs.Info) bool {
		before, isListed := listed[name]
		delete(listed, name)
		isDir := info.Kind() == unix.S_IFDIR
		isSame := before.isUntouched(info) && (!before.hasContent() || before.Changed == info.Changed)
		isLogged := s.paths[name] != nil
		isMadeAfterRun := !isListed && info.Changed > s.until
		if !isSame && !isLogged && !isMadeAfterRun {
			begin(name, before)
		}
		if isDir && (before.slot == derivedMark || (!isListed && s.isDerived(name))) {
			inFolders = append(inFolders, s.compareDerived(entry, name, isListed)...)
			return false
		}
		if before.slot == derivedMark {
			s.folders[name] = true // something else has replaced the folder
		}
		return true
	})
	// The paths that the walk did not meet have been deleted.
	for name, before := range listed {
		begin(name, before)
		if before.slot == derivedMark {
			s.folders[name] = true
		}
	}
	return inFolders, nil
}

// compareDerived finds the changed files in a derived folder by their ctimes, as the manifest does not list them.
func (s *Saver) compareDerived(folder hostfs.Entry, name string, wasThere bool) (changed []string) {
	visit := func(_ hostfs.Entry, inner string, info hostfs.Info) bool {
		if info.Changed > s.Started && info.Changed <= s.until {
			s.folders[name] = wasThere
			if info.Kind() != unix.S_IFDIR {
				changed = append(changed, inner)
			}
		}
		return true
	}
	info, _ := folder.Stat()
	visit(folder, name, info)
	_ = walk(folder, name, visit)
	return changed
}
