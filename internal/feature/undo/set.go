package undo

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Set is the changes of one run, or of several in a row, taken together.
type Set struct {
	Workspace string
	// Runs has the runs that changed something, oldest first.
	Runs []journal.Run
	// Gaps names the selected runs that may have changed more than the set has, and says why.
	Gaps []Left
	// Passed names the runs that are not in the set, though the user might have meant them, and says why.
	Passed []Left

	logs []*changeLog
	// paths has the steps of each changed path, oldest first.
	paths map[string][]step
	// names has the chosen paths, parents first.
	names []string
	repos map[string]*repoChanges
	// held has the runs' writes that wait for review, and released those that the runs took out of the store.
	held, released []*held.Write
	// selected has the IDs of all the runs that were asked for.
	selected []string
	// only has the paths that the user chose, or is nil for all.
	only []string

	// pathsByInode has, for each file, the paths at which the runs left it. It is built on first use.
	pathsByInode map[inode][]string
	// temp caches tempName.
	temp string
	// hadNoSandbox means that a run had no sandbox, and so could change protected paths.
	hadNoSandbox bool
	// later returns the logs of the runs that came after the set's first run.
	later func() []*changeLog
	// release unlocks the runs.
	release []func()
}

// step is a span, with the log that it is in.
type step struct {
	*span
	log *changeLog
}

// newSet merges the logs of runs, which must be oldest first.
func newSet(workspace string, logs []*changeLog) *Set {
	set := &Set{Workspace: workspace, logs: logs, paths: map[string][]step{}, repos: map[string]*repoChanges{}}
	set.later = func() []*changeLog { return nil }
	repos := map[string][]*repoChanges{}
	for _, log := range logs {
		for name, spans := range log.paths {
			for _, s := range spans {
				set.paths[name] = append(set.paths[name], step{s, log})
			}
		}
		for dir, repo := range log.repos {
			repos[dir] = append(repos[dir], repo)
		}
	}
	for _, steps := range set.paths {
		slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })
	}
	for dir, parts := range repos {
		set.repos[dir] = mergeRepos(parts)
	}
	set.names = sortedKeys(set.paths)
	// A log of version 1 has no refs. If such a log changed a file of refs, the repository is restored as files.
	for _, name := range set.names {
		repo, rel := repoAround(set.repos, name)
		lacksRefs := func(s step) bool { return len(s.log.repos) == 0 }
		if roleOf(rel) == refFile && slices.ContainsFunc(set.paths[name], lacksRefs) {
			delete(set.repos, repo.dir)
		}
	}
	return set
}

// narrow keeps the changes at and beneath some paths.
func (set *Set) narrow(only []string) {
	if len(only) == 0 {
		return
	}
	all := set.countPaths()
	set.only = only
	set.names = slices.DeleteFunc(set.names, func(name string) bool { return !set.isChosen(name) })
	isOther := func(write *held.Write) bool { return !set.isChosen(write.Path) }
	set.held = slices.DeleteFunc(set.held, isOther)
	set.released = slices.DeleteFunc(set.released, isOther)
	if set.countPaths() == all {
		set.only = nil // the paths cover everything, so this is a whole undo
	}
}

func (set *Set) countPaths() int {
	return len(set.names) + len(set.unsavedFolders()) + len(set.held) + len(set.released)
}

func (set *Set) isChosen(name string) bool {
	holdsName := func(chosen string) bool { return paths.Within(name, chosen) }
	return set.only == nil || slices.ContainsFunc(set.only, holdsName)
}

// unsavedFolders returns the chosen derived folders in which changes went unsaved.
func (set *Set) unsavedFolders() []string {
	folders := map[string]bool{}
	for _, log := range set.logs {
		for folder := range log.folders {
			isInFolder := func(chosen string) bool { return paths.Within(chosen, folder) }
			if slices.ContainsFunc(set.only, isInFolder) || set.isChosen(folder) {
				folders[folder] = true
			}
		}
	}
	return sortedKeys(folders)
}

// IsEmpty reports whether the runs changed nothing that was chosen.
func (set *Set) IsEmpty() bool { return set.countPaths()+len(set.Refs()) == 0 }

// RunNames returns the IDs of the runs.
func (set *Set) RunNames() (names []string) {
	for _, run := range set.Runs {
		names = append(names, run.ID)
	}
	return names
}

// Close unlocks the runs, so that others can undo or delete them.
func (set *Set) Close() {
	for _, release := range set.release {
		release()
	}
	set.release = nil
}

// relative makes a path relative to the workspace, if it lies there.
func (set *Set) relative(name string) string { return strings.TrimPrefix(name, set.Workspace+"/") }

// isNewFolder reports whether the runs changed a path that was not a folder before them.
func (set *Set) isNewFolder(name string) bool {
	steps := set.paths[name]
	return len(steps) > 0 && !steps[0].before.isDir()
}

// wasCreated reports whether the runs changed a path that was absent before them.
func (set *Set) wasCreated(name string) bool {
	steps := set.paths[name]
	return len(steps) > 0 && !steps[0].before.exists()
}

// isGitInternal reports whether a path is one of git's own files, which are not shown as changed files.
func (set *Set) isGitInternal(name string) bool {
	_, rel := repoAround(set.repos, name)
	gitDir := dotGitAround(name)
	if gitDir == "" || gitDir == name {
		return roleOf(rel) != plainFile
	}
	return set.paths[gitDir+"/HEAD"] != nil || hostfs.Lstat(gitDir+"/HEAD").Mode != 0
}

// isListed reports whether a path counts as a changed file.
func (set *Set) isListed(name string) bool {
	steps := set.paths[name]
	isFile := func(s state) bool { return s.exists() && !s.isDir() }
	return (isFile(steps[0].before) || isFile(steps[len(steps)-1].after)) && !set.isGitInternal(name)
}

var errNotSaved = errors.New("its content was not saved")

// before returns a path as a step found it. It looks for the content among the saved files, then in the workspace,
// and then among the files that later runs saved.
func (set *Set) before(name string, s step) *version {
	v := s.log.saved(name, s.before)
	if v.source != "" || !v.isFile() || v.Size == unknownSize || s.log.rewritten[v.slot] {
		return v
	}
	// A file that was only moved, or only had its mode changed, is not saved until something harms it.
	isOriginal := func(info hostfs.Info) bool {
		return info.Kind() == v.Kind() && info.Size == v.Size && info.Modified == v.Modified
	}
	places := append([]string{name}, set.pathsOfFile(v.Info)...)
	for _, place := range places {
		if info, _ := hostfs.Look(place); isOriginal(info) && !set.holdsOtherFile(place, v.Info) {
			v.source = place
			return v
		}
	}
	if found := set.findLater(places, func(other *version) bool { return isOriginal(other.Info) }); found != nil {
		v.source, v.isSaved = found.source, true
	}
	return v
}

// holdsOtherFile reports whether the runs put a different file than the sought one at a path, as when two files are
// swapped.
func (set *Set) holdsOtherFile(name string, sought hostfs.Info) bool {
	now, _ := hostfs.Look(name)
	return inodeOf(now) != inodeOf(sought) && slices.Contains(set.pathsOfFile(now), name)
}

// pathsOfFile returns the paths at which the runs left a file.
func (set *Set) pathsOfFile(info hostfs.Info) []string {
	if set.pathsByInode == nil {
		set.pathsByInode = map[inode][]string{}
		for name, steps := range set.paths {
			for _, s := range steps {
				if s.after.isFile() {
					id := inodeOf(s.after.Info)
					set.pathsByInode[id] = append(set.pathsByInode[id], name)
				}
			}
		}
	}
	return set.pathsByInode[inodeOf(info)]
}

// tempName is the name under which an undo writes a file before renaming it into place. It is the same for every
// attempt, so that leftovers can be removed, and no command can guess it.
func (set *Set) tempName() string {
	if set.temp == "" {
		dir := savedDir(set.logs[0].run)
		sum := sha256.Sum256(fmt.Append(nil, dir, hostfs.Identity(dir)))
		set.temp = fmt.Sprintf(".cordon-%x", sum[:8])
	}
	return set.temp
}

// findLater returns the first version that fits among those which later runs saved of some paths, or nil.
func (set *Set) findLater(names []string, fits func(*version) bool) *version {
	for _, log := range set.later() {
		for _, name := range names {
			for _, s := range log.paths[name] {
				if v := log.saved(name, s.before); v.source != "" && fits(v) {
					return v
				}
			}
		}
	}
	return nil
}

// after returns a path as a step left it.
func (set *Set) after(name string, s step) *version { return s.log.saved(name, s.after) }

// isLost reports whether a step destroyed content of which there is no copy.
func (set *Set) isLost(name string, s step) bool {
	return s.before.isFile() && !set.isGitInternal(name) && set.before(name, s).source == ""
}

// ancestors returns the folders above a path, outermost first.
func ancestors(name string) (dirs []string) {
	for dir := path.Dir(name); len(dir) > 1; dir = path.Dir(dir) {
		dirs = append(dirs, dir)
	}
	slices.Reverse(dirs)
	return dirs
}
