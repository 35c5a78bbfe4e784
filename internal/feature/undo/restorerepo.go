package undo

import (
	"bytes"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/feature/undo/gitedit"
)

// repoUndo takes back the changes to one git directory.
type repoUndo struct {
	*attempt
	*repoChanges
	editor gitedit.Editor
	// edits has the refs that are still to be moved back.
	edits []gitedit.Edit
}

// restoreRepos runs after the files are restored. Objects come first, as refs need them. The index comes last, as it
// depends on HEAD.
func (u *attempt) restoreRepos() {
	filesAreBack := u.hasNothingToRetry()
	var repos []*repoUndo
	for _, dir := range sortedKeys(u.repos) {
		if repo, _ := u.repoByRefs(dir + "/HEAD"); repo != nil && u.isChosen(dir) {
			editor := gitedit.Editor{Dir: dir, Message: "cordon undo " + u.Runs[0].ID, WrapChange: u.logGitChange}
			repos = append(repos, &repoUndo{attempt: u, repoChanges: repo, editor: editor})
		}
	}
	repos = slices.DeleteFunc(repos, func(r *repoUndo) bool {
		isGone := gitrepo.OpenRefs(r.dir).IsCorrupt()
		if isGone && len(r.moves) > 0 {
			u.leave(r.dir, "it is no longer a repository that git could open")
		}
		return isGone
	})
	if len(repos) > 0 {
		u.restoreObjects()
	}
	for _, r := range repos {
		r.restoreReflogs()
		r.planRefs()
	}
	// One ref may have to wait for another. For example, a branch cannot be deleted while a HEAD is on it.
	for isMoving := true; isMoving; {
		isMoving = false
		for _, r := range repos {
			isMoving = r.moveRefs(keepWaiting) || isMoving
		}
	}
	for _, r := range repos {
		r.moveRefs(giveUp)
		r.restoreStashes(filesAreBack)
		r.restoreIndex()
	}
}

// logGitChange saves a file of git's in the undo's own log, and calls act. It continues even if the log has no room, as
// only the run's own refs and staged entries are replaced.
func (u *attempt) logGitChange(name string, act func() error) error {
	info, _ := hostfs.Look(name)
	_ = u.save(name, info, Remove)
	err := act()
	u.saver.After(err != nil)
	return err
}

// restoreObjects brings back the saved objects that a gc has deleted since. Extra objects harm no repository.
func (u *attempt) restoreObjects() {
	for _, log := range u.logs {
		// Git finds a pack by its .idx file, so the .pack file must be there first.
		names := sortedKeys(log.objects)
		slices.Reverse(names)
		for _, name := range names {
			repo, _ := u.repoByRefs(name)
			if info, _ := hostfs.Look(name); info.Mode != 0 || (repo != nil && !u.isChosen(repo.dir)) {
				continue
			}
			if store, _, _ := strings.Cut(name, "/objects/"); !isGitDir(store) && repo == nil {
				continue
			}
			if err := u.restoreObject(log.savedFile(log.objects[name]), name); err != nil {
				u.leave(name, "it cannot be brought back: "+err.Error())
				return
			}
		}
	}
}

func (u *attempt) restoreObject(saved, name string) error {
	if err := hostfs.MakeDir(path.Dir(name), 0o777); err != nil {
		return err
	}
	return hostfs.With(name, true, func(entry hostfs.Entry) error {
		temp := entry.Sibling(u.tempName())
		defer func() { _ = temp.Remove() }()
		_ = temp.Remove() // a killed undo may have left it
		if hostfs.Own(saved).LinkTo(temp) != nil {
			if err := errors.Join(hostfs.Own(saved).CopyTo(temp), temp.Chmod(0o444)); err != nil {
				return err
			}
		}
		return temp.MoveTo(entry)
	})
}

// restoreReflogs puts back the entries that the runs removed, and keeps all that have come since.
func (r *repoUndo) restoreReflogs() {
	for _, name := range r.under(r.dir + "/logs/") {
		rel := name[len(r.dir)+1:]
		if roleOf(rel) != reflogFile {
			continue
		}
		var old []byte
		for _, s := range r.paths[name] {
			data, _ := r.before(name, s).read(gitrepo.MaxIndex)
			old = mergeLines(old, data)
		}
		now, _ := current(name)
		data, _ := now.read(gitrepo.MaxIndex)
		if bytes.Equal(r.mergeReflog(old, data), data) {
			continue
		}
		err := r.editor.Rewrite(rel, 0, func(now []byte) ([]byte, error) { return r.mergeReflog(old, now), nil })
		if err != nil && r.moves[strings.TrimPrefix(rel, "logs/")] == nil {
			r.leave(name, err.Error())
		}
	}
}

// under returns the chosen paths that start with a prefix.
func (set *Set) under(prefix string) []string {
	from, _ := slices.BinarySearch(set.names, prefix)
	to := from
	for to < len(set.names) && strings.HasPrefix(set.names[to], prefix) {
		to++
	}
	return set.names[from:to]
}

// mergeLines returns the lines of old, followed by the lines of now that old lacks.
func mergeLines(old, now []byte) []byte {
	merged := slices.Clone(old)
	count := map[string]int{}
	for line := range strings.Lines(string(old)) {
		count[line]++
	}
	for line := range strings.Lines(string(now)) {
		if count[line] > 0 {
			count[line]--
		} else {
			merged = append(merged, line...)
		}
	}
	return merged
}

// mergeReflog merges two versions of a reflog. It drops a line that only one version has, if the line names a commit
// that is gone, as git would take it for damage.
func (r *repoUndo) mergeReflog(old, now []byte) (merged []byte) {
	repo := r.open()
	sides := map[string]int{} // bit 0 is set for a line of old, and bit 1 for a line of now
	for side, text := range [][]byte{old, now} {
		for line := range strings.Lines(string(text)) {
			sides[line] |= 1 << side
		}
	}
	isGone := func(id string) bool { return strings.Trim(id, "0") != "" && !repo.Has(id) }
	for line := range strings.Lines(string(mergeLines(old, now))) {
		const both = 3
		fields := strings.Fields(line)
		if sides[line] == both || (len(fields) > 2 && !slices.ContainsFunc(fields[:2], isGone)) {
			merged = append(merged, line...)
		}
	}
	if merged == nil && now != nil {
		return []byte{} // nil would remove the file
	}
	return merged
}

func (r *repoUndo) open() *gitrepo.Repo { return gitrepo.Open(gitrepo.CommonDir(r.dir)) }

// describeRef names a ref for the outcome, with its repository unless that is the workspace's own.
func (r *repoUndo) describeRef(name string) string {
	what := refTitle(name)
	if r.dir != r.Workspace+"/.git" {
		what += " in " + strings.TrimSuffix(r.relative(r.dir), "/.git")
	}
	return what
}

// leaveRef reports that a ref was not restored, though a later undo might restore it.
func (r *repoUndo) leaveRef(name, why string) {
	r.Left = append(r.Left, Left{What: r.describeRef(name), Why: why})
}

// restoreProgress restores the files of a merge or a rebase, but only if HEAD is at the commit that they were for.
func (u *attempt) restoreProgress(tasks []*task) {
	for _, t := range tasks {
		repo, _ := u.repoByRefs(t.name)
		if t.problem == "" && t.target.exists() && gitrepo.OpenRefs(repo.dir).HeadCommit() != repo.head {
			t.problem = stuckRepository
		}
	}
	u.keepTogether(tasks)
	u.restoreFiles(tasks)
}
