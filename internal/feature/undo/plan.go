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

// Why a path is left.
const (
	changedSince    = "it has changed since the run"
	editedDuring    = "it was edited from outside during the run, and is back to that edit"
	unsavedFolder   = "what changes in a dependency or build folder is saved only with --undoable"
	unsavedFile     = "its old content was not saved; a file over 64 MiB that is rewritten in place is saved only with --undoable"
	stuckRepository = "its repository has changed since the run"
	holdsKept       = "it holds files that are kept"
)

// task is one path that is not as it was.
type task struct {
	name   string
	target *version
	// last is the step that left the path.
	last step
	part part
	// problem says why it cannot be restored. isFinal means that no later undo could.
	problem string
	isFinal bool
	// isQuiet is for git's own files, of which nobody needs to hear that they have moved on.
	isQuiet bool
	// remark says what is left even once it is restored.
	remark string
	// isBack means that there is only the remark to make.
	isBack bool
}

// plan returns the paths to restore as files, parents first.
func (set *Set) plan() (tasks []*task) {
	isCorrupt := map[string]bool{}
	for dir := range set.repos {
		isCorrupt[dir] = gitrepo.OpenRefs(dir).IsCorrupt()
	}
	for _, name := range set.withFolders(set.names) {
		var t *task
		repo, rel := set.understood(name)
		whole := set.wholeAround(name)
		if repo != nil {
			t = set.planInRepo(name, partOf(rel), isCorrupt[repo.dir])
		} else if whole == "" || set.isMade(whole) || !isNewObject(name, whole, set.paths[name][0]) {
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

// withFolders adds to some chosen paths the folders above them that the runs removed.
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

// understood returns the git directory around a path, if that is taken back ref by ref.
func (set *Set) understood(name string) (repo *repoChanges, rel string) {
	repo, rel = repoAround(set.repos, name)
	if repo == nil || set.isMade(repo.dir+"/HEAD") {
		return nil, ""
	}
	return repo, rel
}

// wholeAround returns the git directory around a path, if that is taken back as files, all or none:
// one that the runs made, or that is in a log of version 1.
func (set *Set) wholeAround(name string) string {
	repo, _ := repoAround(set.repos, name+"/")
	switch {
	case repo == nil:
		return dotGitAround(name)
	case set.isMade(repo.dir+"/HEAD") && (set.isMade(repo.dir) || path.Base(repo.dir) == ".git"):
		return repo.dir
	}
	return ""
}

// isNewObject finds what commits since the run may need. Git drops those that nothing does.
func isNewObject(name, gitDir string, first step) bool {
	above, _, isInStore := strings.Cut(name[len(gitDir):]+"/", "/objects/")
	return !first.before.exists() && isInStore && !strings.Contains(above, "/refs")
}

func (set *Set) planInRepo(name string, part part, isCorrupt bool) *task {
	steps := set.paths[name]
	first, last := steps[0].before, steps[len(steps)-1].after
	isFolder := (first.isDir() || !first.exists()) && (last.isDir() || !last.exists())
	isOdd := last.exists() && !last.isDir() && !last.isFile() // such as a FIFO, on which git would hang
	switch {
	case part == lockFile && first.exists() && !isFolder:
		return nil
	case isFolder, isOdd:
	case part == indexFile, part == objectFile && !first.exists() && !isForged(name):
		return nil
	case (part == refFile || part == reflogFile) && !isCorrupt:
		return nil
	}
	t := set.planFile(name)
	if t == nil {
		return nil
	}
	t.part, t.isQuiet = part, (isFolder && part != progressFile) || (part != plainFile && part != progressFile)
	if part == cacheFile && !isFolder && !isCorrupt {
		t.target = &version{name: name}
	}
	return t
}

// isForged reports whether a new file in the store is not the object that it is named for. Git would trust it, and
// never write that.
func isForged(name string) bool {
	return !strings.Contains(name, "/objects/pack/") && strings.Contains(name, "/objects/") && isForgedLoose(name)
}

// rewind returns the earliest of a path's steps that can be taken back: none before an edit from outside.
func (set *Set) rewind(name string) int {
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

// isListEdited reports whether a reftable goes back to a list of tables that the user's git wrote during the runs.
// That list may name tables which the runs made.
func (set *Set) isListEdited(dir string) bool {
	list := dir + "/tables.list"
	return set.paths[list] != nil && set.rewind(list) > 0
}

func (set *Set) planFile(name string) *task {
	steps, first := set.paths[name], set.rewind(name)
	last := steps[len(steps)-1]
	t := &task{name: name, target: set.before(name, steps[first]), last: last}
	now, err := current(name)
	after := set.after(name, last)
	isLost := t.target.hasContent() && t.target.source == ""
	if first > 0 {
		t.remark = editedDuring + set.whereFirst(name)
	}
	switch isBack := !isLost && now.sameAs(t.target); {
	case err != nil:
		t.problem = err.Error()
	case isBack && now.isFile() && now.Inode != t.target.Inode && t.target.Links > 1:
		// The content is right, but not the file's other names.
	case isBack && now.isFile() && now.Modified != t.target.Modified && now.Modified == after.Modified && !set.isGits(name):
		// Only its time is the run's.
	case isBack && now.isFile() && t.target.Links > 1:
		t.isQuiet = true // its other names are to be linked to it
	case isBack && t.remark != "":
		t.isBack = true
	case isBack, !isLost && last.ended && after.sameAs(t.target):
		return nil
	case isLost && !steps[first].log.rewritten[t.target.slot] && now.sameAs(t.target):
		return nil
	case isLost && (steps[first].log.rewritten[t.target.slot] || steps[first].log.scope != nil):
		t.problem, t.isFinal = unsavedFile, true
	case isLost:
		t.problem = "the only copy of its old content has changed since, or is gone"
	case !set.isAsLeft(name, now, first):
		t.problem = changedSince + set.whereFirst(name)
	}
	return t
}

// whereFirst says where to find a file as it was before the runs.
func (set *Set) whereFirst(name string) string {
	if v := set.before(name, set.paths[name][0]); v.isFile() && v.isSaved && !set.isGits(name) {
		return "; what it held before the run is in " + v.source
	}
	return ""
}

// isAsLeft reports whether a path holds nothing that the user has done since.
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
		return true
	}
	folder, _ := hostfs.Look(path.Dir(name))
	return !now.exists() && folder.Mode == 0
}

// planFolders deals with the derived folders: one that the runs made goes, and no other can be restored.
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

// holdsSaved reports whether anything is to be put back into a derived folder, as what was moved out of it.
func (set *Set) holdsSaved(folder string) bool { return len(set.under(folder+"/")) > 0 }

func (set *Set) planNewFolder(folder string) (tasks []*task, problem string) {
	end := int64(0)
	for _, log := range set.logs {
		end = max(end, log.lastAlive+int64(aliveSlack))
	}
	// What later runs have built there goes with it.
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

// keepTogether leaves all of a group alone if part of it must be. A group is a git
// directory that is taken back as files, or the files of a merge or a rebase.
func (set *Set) keepTogether(tasks []*task) {
	groupOf := func(t *task) string {
		if repo, _ := set.understood(t.name); repo != nil && t.part == progressFile {
			return repo.dir
		}
		return set.wholeAround(t.name)
	}
	isStuck := map[string]bool{}
	for _, t := range tasks {
		group := groupOf(t)
		if _, isKnown := isStuck[group]; !isKnown && group != "" && set.isMade(group) {
			isStuck[group] = set.hasGrown(group)
		}
		isStuck[group] = group != "" && (isStuck[group] || t.problem != "")
	}
	if !slices.Contains(slices.Collect(maps.Values(isStuck)), true) {
		return
	}
	told := map[string]bool{}
	for _, t := range tasks {
		group := groupOf(t)
		if !isStuck[group] {
			group = set.stuckAbove(t.name, isStuck)
		}
		if isStuck[group] {
			t.problem, t.isQuiet = cmp.Or(t.problem, stuckRepository), told[group]
			told[group] = true
		}
	}
}

// stuckAbove returns the git directory of a new clone that stays, if a path is in its work tree.
func (set *Set) stuckAbove(name string, isStuck map[string]bool) string {
	for _, top := range append(ancestors(name), name) {
		if isStuck[top+"/.git"] && set.isMade(top) {
			return top + "/.git"
		}
	}
	return ""
}

// hasGrown reports whether a folder holds something that the runs did not put there.
func (set *Set) hasGrown(dir string) (grown bool) {
	_ = hostfs.With(dir, false, func(top hostfs.Entry) error {
		return walk(top, dir, func(entry hostfs.Entry, name string, _ hostfs.Info) bool {
			grown = grown || (set.paths[name] == nil && entry.Name != set.tempName())
			return !grown
		})
	})
	return grown
}
