package gitrepo

import (
	"maps"
	"slices"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

const maxWorktrees = 10_000

// Tips returns every ref whose Target is an object: those of any namespace, each stash, and each worktree's HEAD and
// own refs. The names of a linked worktree's refs start with "worktrees/NAME/".
func Tips(commonDir string) (tips []Ref) {
	stores := refStores(commonDir)
	for _, store := range stores {
		prefix := (store.dir + "/")[len(commonDir)+1:]
		values := store.under("refs/")
		for _, name := range slices.Sorted(maps.Keys(values)) {
			isAmongStashes := prefix+name == StashRef
			if IsHexID(values[name]) && !isAmongStashes {
				tips = append(tips, Ref{prefix + name, values[name]})
			}
		}
	}
	return append(tips, stores[0].Stashes()...)
}

// RefFiles returns the paths of the files that Tips reads, as far as they exist. The config is one of them, as it
// says how the refs are stored.
func RefFiles(commonDir string) []string {
	files := []string{commonDir + "/config"}
	stores := refStores(commonDir)
	if !stores[0].IsReftable {
		files = append(files, commonDir+"/"+StashLog)
	}
	for _, store := range stores {
		if store.IsReftable {
			tables, _ := store.tableFiles()
			files = append(append(files, store.dir+"/"+TableList), tables...)
		} else {
			files = append(append(files, store.dir+"/"+PackedRefs), store.looseFiles("refs/")...)
		}
	}
	return slices.DeleteFunc(files, func(file string) bool { return hostfs.Lstat(file).Mode == 0 })
}

// refStores returns the repository's own store, and then that of each linked worktree.
func refStores(commonDir string) []*RefStore {
	common := OpenRefs(commonDir)
	entries, _, _ := hostfs.List(commonDir+"/worktrees", maxWorktrees)
	var dirs []string
	for _, entry := range entries {
		dirs = append(dirs, commonDir+"/worktrees/"+entry.Name())
	}
	slices.Sort(dirs)
	stores := []*RefStore{common}
	for _, dir := range dirs {
		linked := *common
		linked.dir, linked.maxBytes = dir, maxSmallFile
		stores = append(stores, &linked)
	}
	return stores
}
