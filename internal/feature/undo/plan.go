package undo

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/feature/undo/derived"
)

// The reasons why a path is not restored.
const (
	changedSince  = "it has changed since the run"
	editedDuring  = "it was edited from outside during the run, and is back to that edit"
	unsavedFolder = "what changes in a dependency or build folder is saved only with --undoable"
	unsavedFile   = "its old content was not saved; " +
		"a file over 64 MiB that is rewritten in place is saved only with --undoable"
	stuckRepository = "its repository has changed since the run"
	holdsKept       = "it holds files that are kept"
)

// task is the work of restoring one path.
type task struct {
	name string
	// target is what the path should hold after the undo.
	target *version
	// last is the latest step that changed the path.
	last step
	role gitRole
	// problem says why the path cannot be restored. isFinal means that no later undo could restore it either.
	problem string
	isFinal bool
	// isQuiet keeps the path out of the outcome, unless something unexpected goes wrong. It is mostly for git's files.
	isQuiet bool
	// remark names earlier changes that stay even once the path is restored.
	remark string
	// isBack means that the path already holds the target, and only the remark is to be reported.
	isBack bool
}

// plan decides what to do with each changed path, and changes nothing. Parents come first in the result.
func (set *Set) plan() (tasks []*task) {
	isCorrupt := map[string]bool{}
	for dir := range set.repos {
		isCorrupt[dir] = gitrepo.OpenRefs(dir).IsCorrupt()
	}
	for _, name := range set.withFolders(set.names) {
		var t *task
		repo, rel := set.repoByRefs(name)
		whole := set.repoByFiles(name)
		if repo != nil {
			t = set.planInRepo(name, roleOf(rel), isCorrupt[repo.dir])
		} else if whole == "" || set.wasCreated(whole) || !isNewObject(name, whole, set.paths[name][0]) {
			t = set.planFile(name)
		}
		if t != nil {
			tasks = append(tasks, t)
		}
	}
	tasks = set.planFolders(tasks)
	slices.SortFunc(tasks, func(a, b *task) int { return strings.Compare(a.name, b.name) })
	set.keepTogether(tasks)
	return tasks
}

// withFolders adds to names the folders that the runs removed, and that the chosen paths need as parents.
func (set *Set) withFolders(names []string) []string {
	names = slices.Clone(names)
	for _, chosen := range set.only {
		for _, dir := range ancestors(chosen) {
			if steps := set.paths[dir]; steps != nil && steps[0].before.isDir() && !steps[len(steps)-1].after.isDir() {
				names = append(names, dir)
			}
		}
	}
	return distinct(names)
}

// repoByRefs returns the git directory around a path, if it is restored ref by ref. That holds unless the runs made it.
func (set *Set) repoByRefs(name string) (repo *repoChanges, rel string) {
	repo, rel = repoAround(set.repos, name)
	if repo == nil || set.wasCreated(repo.dir+"/HEAD") {
		return nil, ""
	}
	return repo, rel
}

// repoByFiles returns the git directory around a path, if it is restored as files, all or none. That holds if the
// runs made it, or if it is in a log of version 1.
func (set *Set) repoByFiles(name string) string {
	repo, _ := repoAround(set.repos, name+"/")
	switch {
	case repo == nil:
		return dotGitAround(name)
	case set.wasCreated(repo.dir+"/HEAD") && (set.wasCreated(repo.dir) || path.Base(repo.dir) == ".git"):
		return repo.dir
	}
	return ""
}

// isNewObject reports whether the runs added a path to an object store. Such a path stays, as later commits may need
// it. Git itself deletes the objects that nothing needs.
func isNewObject(name, gitDir string, first step) bool {
	above, _, isInStore := strings.Cut(name[len(gitDir):]+"/", "/objects/")
	return !first.before.exists() && isInStore && !strings.Contains(above, "/refs")
}

// planInRepo plans a path in a git directory that is restored ref by ref. It returns nil for a path that must stay,
// or that restoreRepos deals with. If git cannot open the repository, refs and reflogs are restored as files too.
func (set *Set) planInRepo(name string, role gitRole, isCorrupt bool) *task {
	steps := set.paths[name]
	first, last := steps[0].before, steps[len(steps)-1].after
	isFolder := (first.isDir() || !first.exists()) && (last.isDir() || !last.exists())
	isSpecial := last.exists() && !last.isDir() && !last.isFile() // such as a FIFO, on which git would hang
	switch {
	case role == lockFile && first.exists() && !isFolder:
		return nil
	case isFolder, isSpecial:
		// These are restored like any other path, whatever their name.
	case role == indexFile, role == objectFile && !first.exists() && !isForged(name) && !isForgedIndex(name):
		return nil
	case (role == refFile || role == reflogFile) && !isCorrupt:
		return nil
	}
	t := set.planFile(name)
	if t == nil {
		return nil
	}
	t.role = role
	t.isQuiet = (isFolder && role != progressFile) || (role != plainFile && role != progressFile)
	if role == cacheFile && !isFolder && !isCorrupt {
		t.target = &version{name: name} // remove it, as an old cache may not fit the objects
	}
	return t
}

// earliestUndoable returns the index of the earliest step of a path that can be taken back. An undo does not go back
// past an outside edit, as that would lose the edit.
func (set *Set) earliestUndoable(name string) int {
	steps := set.paths[name]
	first := len(steps) - 1
	if steps[first].log.isTable(name) && steps[first].before.exists() && set.isListEdited(path.Dir(name)) {
		return first
	}
	for first > 0 && steps[first-1].ended && set.after(name, steps[first-1]).sameAs(set.before(name, steps[first])) {
		first--
	}
	return first
}

// isListEdited reports whether the undo will restore a tables.list that the user's git wrote during the runs. That
// list may name reftables which the runs made, so those must be restored too.
func (set *Set) isListEdited(dir string) bool {
	list := dir + "/tables.list"
	return set.paths[list] != nil && set.earliestUndoable(list) > 0
}

// planFile plans an ordinary path. It returns nil if there is nothing to do and nothing to report.
func (set *Set) planFile(name string) *task {
	steps := set.paths[name]
	first := set.earliestUndoable(name)
	last := steps[len(steps)-1]
	t := &task{name: name, target: set.before(name, steps[first]), last: last}
	now, err := current(name)
	after := set.after(name, last)
	isLost := t.target.hasContent() && t.target.source == ""
	if first > 0 {
		t.remark = editedDuring + set.whereOriginalIs(name)
	}
	isBack := !isLost && now.sameAs(t.target)
	hasRunsMtime := now.Modified != t.target.Modified && now.Modified == after.Modified
	switch {
	case err != nil:
		t.problem = err.Error()
	case isBack && now.isFile() && now.Inode != t.target.Inode && t.target.Links > 1:
		// The content is right, but the file must be linked to its other names again.
	case isBack && now.isFile() && hasRunsMtime && !set.isGitInternal(name):
		// The content is right, but the mtime is the one that the run set.
	case isBack && now.isFile() && t.target.Links > 1:
		t.isQuiet = true // its other names are to be linked to it
	case isBack && t.remark != "":
		t.isBack = true
	case isBack, !isLost && last.ended && after.sameAs(t.target):
		return nil // it is back already, or the runs left it as they found it
	case isLost && !steps[first].log.rewritten[t.target.slot] && now.sameAs(t.target):
		return nil // there is no copy, but the file's size and mtime show no change
	case isLost && (steps[first].log.rewritten[t.target.slot] || steps[first].log.scope != nil):
		t.problem, t.isFinal = unsavedFile, true
	case isLost:
		t.problem = "the only copy of its old content has changed since, or is gone"
	case !set.isAsLeft(name, now, first):
		t.problem = changedSince + set.whereOriginalIs(name)
	}
	return t
}

// whereOriginalIs returns a clause that says where a file's content from before the runs is saved, or "".
func (set *Set) whereOriginalIs(name string) string {
	if v := set.before(name, set.paths[name][0]); v.isFile() && v.isSaved && !set.isGitInternal(name) {
		return "; what it held before the run is in " + v.source
	}
	return ""
}

// isAsLeft reports whether a path can be overwritten, because it holds nothing that the user has done since the runs.
func (set *Set) isAsLeft(name string, now *version, first int) bool {
	steps := set.paths[name]
	last := steps[len(steps)-1]
	if last.ended && now.sameAs(set.after(name, last)) {
		return true
	}
	for _, s := range steps[first+1:] {
		if now.sameAs(set.before(name, s)) {
			return true // the later runs are undone already
		}
	}
	if last.restoring && (!now.exists() || now.isDir() || now.Inode == steps[first].before.Inode) {
		return true // an undo was killed halfway through this path
	}
	folder, _ := hostfs.Look(path.Dir(name))
	return !now.exists() && folder.Mode == 0 // the path has gone along with its folder
}

// planFolders plans the derived folders. A folder that the runs made is removed. Any other cannot be restored.
func (set *Set) planFolders(tasks []*task) []*task {
	for _, folder := range set.unsavedFolders() {
		isNew := set.isNewFolder(folder) && set.isChosen(folder)
		var inner []*task
		problem := unsavedFolder
		if isNew {
			inner, problem = set.planNewFolder(folder)
		}
		if problem == "" {
			tasks = append(tasks, inner...)
			continue
		}
		tasks = slices.DeleteFunc(tasks, func(t *task) bool { return t.name == folder && !set.holdsSaved(folder) })
		if !derived.IsCache(folder) {
			tasks = append(tasks, &task{name: folder, problem: problem, isFinal: !isNew})
		}
	}
	return tasks
}

// holdsSaved reports whether any path in a derived folder was saved, as happens to a file that is moved out of it.
func (set *Set) holdsSaved(folder string) bool { return len(set.under(folder+"/")) > 0 }

// planNewFolder plans the removal of a derived folder that the runs made. It fails if a file there is newer than them.
func (set *Set) planNewFolder(folder string) (tasks []*task, problem string) {
	end := int64(0)
	for _, log := range set.logs {
		end = max(end, log.lastAlive+int64(aliveSlack))
	}
	// What later runs have built in the folder is removed with it.
	for _, log := range set.later() {
		if _, isRebuilt := log.folders[folder]; isRebuilt {
			end = max(end, log.lastAlive+int64(aliveSlack))
		}
	}
	_ = hostfs.With(folder, false, func(top hostfs.Entry) error {
		return walk(top, folder, func(_ hostfs.Entry, name string, info hostfs.Info) bool {
			isLater := min(info.Modified, info.Changed) > end && !(state{Info: info}).isDir()
			if isLater && !derived.IsCache(folder) && !derived.IsCache(path.Dir(name)) {
				problem = changedSince
			} else if set.paths[name] == nil {
				tasks = append(tasks, &task{name: name, target: &version{name: name}, isQuiet: true})
			}
			return problem == ""
		})
	})
	return tasks, problem
}

// keepTogether skips all tasks of a group if any of them has a problem. A group is a git directory that is restored
// as files, or the files of a merge or a rebase. Half of either would be worse than none.
func (set *Set) keepTogether(tasks []*task) {
	groupOf := func(t *task) string {
		if repo, _ := set.repoByRefs(t.name); repo != nil && t.role == progressFile {
			return repo.dir
		}
		return set.repoByFiles(t.name)
	}
	isStuck := map[string]bool{}
	for _, t := range tasks {
		group := groupOf(t)
		if _, isKnown := isStuck[group]; !isKnown && group != "" && set.wasCreated(group) {
			isStuck[group] = set.hasOutsideFiles(group)
		}
		isStuck[group] = group != "" && (isStuck[group] || t.problem != "")
	}
	if !slices.Contains(slices.Collect(maps.Values(isStuck)), true) {
		return
	}
	isReported := map[string]bool{} // only the first task of each group is reported
	for _, t := range tasks {
		group := groupOf(t)
		if !isStuck[group] {
			group = set.stuckAbove(t.name, isStuck)
		}
		if isStuck[group] {
			t.problem, t.isQuiet = cmp.Or(t.problem, stuckRepository), isReported[group]
			isReported[group] = true
		}
	}
}

// stuckAbove returns the git directory of a new clone that must stay, if a path is in that clone's work tree.
func (set *Set) stuckAbove(name string, isStuck map[string]bool) string {
	for _, top := range append(ancestors(name), name) {
		if isStuck[top+"/.git"] && set.wasCreated(top) {
			return top + "/.git"
		}
	}
	return ""
}

// hasOutsideFiles reports whether a folder holds something that the runs did not put there.
func (set *Set) hasOutsideFiles(dir string) (grown bool) {
	_ = hostfs.With(dir, false, func(top hostfs.Entry) error {
		return walk(top, dir, func(entry hostfs.Entry, name string, _ hostfs.Info) bool {
			grown = grown || (set.paths[name] == nil && entry.Name != set.tempName())
			return !grown
		})
	})
	return grown
}
