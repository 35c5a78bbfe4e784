package undo

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Set is the changes of one run, or of several in a row, taken together.
type Set struct {
	Workspace string
	// Runs has those that changed something, oldest first.
	Runs []journal.Run
	// Gaps says, for each of them that may have changed more than the set has, why.
	Gaps []Left
	// Passed says the same of runs that are not in the set, though they might have been meant.
	Passed []Left

	logs  []*changes
	paths map[string][]step
	// names has the chosen paths, parents first.
	names []string
	repos map[string]*repoChanges
	// only has the paths that were chosen, or is nil for all.
	only []string

	// holders has, for a file that the runs left, the paths that they left it at.
	holders map[inode][]string
	temp    string
	// isUnwalled means that a run had no sandbox, and so could change what is protected.
	isUnwalled bool
	// later returns the logs of the runs that came after.
	later   func() []*changes
	release []func()
}

// step is a span, with the log that it is in.
type step struct {
	*span
	log *changes
}

func newSet(workspace string, logs []*changes) *Set {
	set := &Set{Workspace: workspace, logs: logs, paths: map[string][]step{}, repos: map[string]*repoChanges{}}
	set.later = func() []*changes { return nil }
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
	// A log of version 1 has a repository only as files.
	for _, name := range set.names {
		repo, rel := repoAround(set.repos, name)
		if partOf(rel) == refFile && slices.ContainsFunc(set.paths[name], func(s step) bool { return len(s.log.repos) == 0 }) {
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
	all := len(set.names) + len(set.unsavedFolders())
	set.only = only
	set.names = slices.DeleteFunc(set.names, func(name string) bool { return !set.isChosen(name) })
	if len(set.names)+len(set.unsavedFolders()) == all {
		set.only = nil
	}
}

func (set *Set) isChosen(name string) bool {
	return set.only == nil || slices.ContainsFunc(set.only, func(chosen string) bool { return paths.Within(name, chosen) })
}

// unsavedFolders returns the chosen derived folders in which changes went unsaved.
func (set *Set) unsavedFolders() []string {
	folders := map[string]bool{}
	for _, log := range set.logs {
		for folder := range log.folders {
			holdsChosen := slices.ContainsFunc(set.only, func(chosen string) bool { return paths.Within(chosen, folder) })
			if holdsChosen || set.isChosen(folder) {
				folders[folder] = true
			}
		}
	}
	return sortedKeys(folders)
}

// IsEmpty reports whether the runs changed nothing that was chosen.
func (set *Set) IsEmpty() bool { return len(set.names)+len(set.unsavedFolders())+len(set.Refs()) == 0 }

// RunNames returns the names of the runs.
func (set *Set) RunNames() (names []string) {
	for _, run := range set.Runs {
		names = append(names, run.ID)
	}
	return names
}

// Close lets others undo or drop the runs.
func (set *Set) Close() {
	for _, release := range set.release {
		release()
	}
	set.release = nil
}

// short returns a path from the workspace, if it lies in that.
func (set *Set) short(name string) string { return strings.TrimPrefix(name, set.Workspace+"/") }

func (set *Set) isNewFolder(name string) bool {
	steps := set.paths[name]
	return len(steps) > 0 && !steps[0].before.isDir()
}

func (set *Set) isMade(name string) bool {
	steps := set.paths[name]
	return len(steps) > 0 && !steps[0].before.exists()
}

// isGits reports whether a path is one of git's own files, which nobody reads.
func (set *Set) isGits(name string) bool {
	_, rel := repoAround(set.repos, name)
	gitDir := dotGitAround(name)
	if gitDir == "" || gitDir == name {
		return partOf(rel) != plainFile
	}
	return set.paths[gitDir+"/HEAD"] != nil || hostfs.Lstat(gitDir+"/HEAD").Mode != 0
}

// isListed reports whether a path counts as a changed file.
func (set *Set) isListed(name string) bool {
	steps := set.paths[name]
	isFile := func(s state) bool { return s.exists() && !s.isDir() }
	return (isFile(steps[0].before) || isFile(steps[len(steps)-1].after)) && !set.isGits(name)
}

var errNotSaved = errors.New("its content was not saved")

// before returns a path as a step found it, with its content wherever that is now.
func (set *Set) before(name string, s step) *version {
	v := s.log.saved(name, s.before)
	if v.source != "" || !v.isFile() || v.Size == unknownSize || s.log.rewritten[v.slot] {
		return v
	}
	// A file that was only moved, or only had its mode changed, is not saved until something harms it.
	isIt := func(info hostfs.Info) bool {
		return info.Kind() == v.Kind() && info.Size == v.Size && info.Modified == v.Modified
	}
	places := append([]string{name}, set.holdersOf(v.Info)...)
	for _, place := range places {
		if info, _ := hostfs.Look(place); isIt(info) && !set.isAnother(place, v.Info) {
			v.source = place
			return v
		}
	}
	if found := set.findLater(places, func(other *version) bool { return isIt(other.Info) }); found != nil {
		v.source, v.isSaved = found.source, true
	}
	return v
}

// isAnother reports whether the runs have put another of their files at a path, as when two swap places.
func (set *Set) isAnother(name string, sought hostfs.Info) bool {
	now, _ := hostfs.Look(name)
	return inodeOf(now) != inodeOf(sought) && slices.Contains(set.holdersOf(now), name)
}

func (set *Set) holdersOf(info hostfs.Info) []string {
	if set.holders == nil {
		set.holders = map[inode][]string{}
		for name, steps := range set.paths {
			for _, s := range steps {
				if id := inodeOf(s.after.Info); s.after.isFile() {
					set.holders[id] = append(set.holders[id], name)
				}
			}
		}
	}
	return set.holders[inodeOf(info)]
}

// tempName is where an undo makes a file before that takes its place. It is the same for each attempt, and no
// command can know it.
func (set *Set) tempName() string {
	if set.temp == "" {
		dir := savedDir(set.logs[0].run)
		sum := sha256.Sum256(fmt.Append(nil, dir, hostfs.Identity(dir)))
		set.temp = fmt.Sprintf(".cordon-%x", sum[:8])
	}
	return set.temp
}

// findLater looks among what later runs saved of some paths.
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
	return s.before.isFile() && !set.isGits(name) && set.before(name, s).source == ""
}

// ancestors returns the folders above a path, outermost first.
func ancestors(name string) (dirs []string) {
	for dir := path.Dir(name); len(dir) > 1; dir = path.Dir(dir) {
		dirs = append(dirs, dir)
	}
	slices.Reverse(dirs)
	return dirs
}
