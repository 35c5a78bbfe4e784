package undo

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// compare begins a span for each path that is not as the manifest has it. It returns the changed files in derived
// folders.
func (s *Saver) compare() (inFolders []string, err error) {
	listed, err := readManifest(manifestFile(s.run))
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil // the run was killed before it started
	} else if err != nil {
		return nil, err
	}
	s.Scope, s.Started = *s.scope, hostfs.Lstat(manifestFile(s.run)).Modified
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
		switch isSame := before.isUntouched(info) && (!before.hasContent() || before.Changed == info.Changed); {
		case isSame, s.paths[name] != nil:
		case isListed || info.Changed <= s.until:
			begin(name, before)
		}
		if isDir && (before.slot == derivedMark || (!isListed && s.isDerived(name))) {
			inFolders = append(inFolders, s.compareDerived(entry, name, isListed)...)
			return false
		} else if before.slot == derivedMark {
			s.folders[name] = true
		}
		return true
	})
	for name, before := range listed {
		begin(name, before)
		if before.slot == derivedMark {
			s.folders[name] = true
		}
	}
	return inFolders, nil
}

// compareDerived goes by times, as nothing is known of what the folder held.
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
