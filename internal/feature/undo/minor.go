package undo

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/feature/undo/derived"
)

// GitNotes describes what the runs did to git that neither a changed file nor Refs shows.
func (set *Set) GitNotes() (notes []string) {
	for _, dir := range sortedKeys(set.repos) {
		if !set.isChosen(dir) || set.wasCreated(dir+"/HEAD") {
			continue
		}
		place := ""
		if dir != set.Workspace+"/.git" {
			place = " in " + strings.TrimSuffix(set.relative(dir), "/.git")
		}
		remotes := slices.DeleteFunc(sortedKeys(set.repos[dir].moves), func(name string) bool {
			return !strings.HasPrefix(name, "refs/remotes/")
		})
		if set.paths[dir+"/index"] != nil {
			notes = append(notes, "changed what is staged"+place)
		}
		if len(remotes) == 1 {
			notes = append(notes, "changed the remote branch "+strings.TrimPrefix(remotes[0], "refs/remotes/")+place)
		} else if len(remotes) > 1 {
			notes = append(notes, fmt.Sprintf("changed %d remote branches%s", len(remotes), place))
		}
		if set.paths[dir+"/config"] != nil {
			notes = append(notes, "changed git's config"+place)
		}
		if deletes, repacks := set.objectChanges(dir); deletes && !repacks {
			notes = append(notes, "deleted or overwrote git's objects"+place)
		}
	}
	return notes
}

// objectChanges reports whether the runs deleted objects of a repository, and whether they made a pack, as a gc does.
func (set *Set) objectChanges(dir string) (deletes, repacks bool) {
	for _, name := range set.under(dir + "/objects/") {
		steps := set.paths[name]
		if !isObjectFile(name[len(dir)+1:]) {
			continue
		}
		deletes = deletes || steps[0].before.isFile()
		repacks = repacks || (strings.HasSuffix(name, ".pack") && steps[len(steps)-1].after.isFile())
	}
	return deletes, repacks
}

// isMinor reports whether a run only rebuilt, repacked, or rewrote files with the same content. A user who asks for
// the latest change then means an earlier run. what describes the minor change, if it is worth mentioning.
func (set *Set) isMinor() (isMinor bool, what string) {
	if len(set.Refs())+len(set.GitNotes())+len(set.released) > 0 {
		return false, ""
	}
	for _, folder := range set.unsavedFolders() {
		// If the run made or removed the folder itself, the loop over the paths finds that.
		if !derived.IsCache(folder) {
			what = "it changed only " + set.relative(folder) + ", which is not saved"
		}
	}
	for _, name := range set.names {
		if !set.isMinorAt(name) {
			return false, ""
		}
	}
	for dir := range set.repos {
		if gitrepo.OpenRefs(dir).IsCorrupt() {
			return false, ""
		}
		if _, repacks := set.objectChanges(dir); repacks {
			what = "it only repacked git's objects"
		}
	}
	return true, what
}

// isMinorAt reports whether the change to one path is minor.
func (set *Set) isMinorAt(name string) bool {
	steps := set.paths[name]
	first, last := steps[0], steps[len(steps)-1]
	repo, rel := set.repoByRefs(name)
	isFolder := !first.before.isFile() && !last.after.isFile()
	switch role := roleOf(rel); {
	case len(steps) > 1 || !last.ended:
		return false
	case derived.IsCache(name):
		return true
	case last.after.exists() && !last.after.isFile() && !last.after.isDir():
		return false // a link or a special file
	case role == lockFile:
		return !last.after.exists()
	case role == objectFile:
		return !last.after.exists() || !isForged(name)
	case repo != nil && role != progressFile && (role != plainFile || isFolder):
		return rel != "refs" && rel != "objects" // git cannot do without these two folders
	}
	before := set.before(name, first)
	isSameFile := before.isFile() && before.source != "" && (before.Links == 1 || before.Inode == last.after.Inode)
	return isSameFile && last.after.digest != "" && before.Mode == last.after.Mode && before.sum() == last.after.digest
}
