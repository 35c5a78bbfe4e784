package undo

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/feature/undo/gitedit"
)

// planRefs takes back the last of a ref's moves. Any before it were followed by one of the user's.
func (r *repoUndo) planRefs() {
	store := gitrepo.OpenRefs(r.dir)
	for _, name := range sortedKeys(r.moves) {
		moves := r.moves[name]
		first, last := moves[0], moves[len(moves)-1]
		if strings.HasPrefix(name, gitrepo.Stash) {
			continue
		}
		now := store.Get(name)
		switch {
		case now == first.from:
			continue
		case now != last.to && now != last.from && strings.HasPrefix(name, "refs/remotes/"):
			continue // a fetch has brought it up to date
		case now != last.to && now != last.from:
			r.leaveRef(name, "it has moved since the run"+r.rescue(name, first.from, now), false)
			continue
		case len(moves) > 1:
			why := "it was moved from outside during the run, so it is back to that, which has the run's earlier changes"
			r.leaveRef(name, why+r.rescue(name, first.from, last.from), true)
		}
		if now != last.from {
			r.edits = append(r.edits, gitedit.Edit{Name: name, From: now, To: last.from})
		}
	}
}

// rescue gives a name to the commits that a ref had, if it cannot have them again. It returns a clause that says so.
func (r *repoUndo) rescue(name, was, stays string) string {
	const mostRead = 10_000
	commit, repo := gitrepo.Ref{Name: name, Value: was}.Target(), r.open()
	if commit == "" || !repo.Has(commit) || descends(repo, stays, commit, mostRead) {
		return ""
	}
	editor := r.editor
	editor.Dir = gitrepo.CommonDir(r.dir)
	kept := "refs/cordon/" + r.Runs[0].ID + "/" + strings.TrimPrefix(name, "refs/")
	if gitrepo.OpenRefs(editor.Dir).Get(kept) != commit && editor.SetRefs([]gitedit.Edit{{Name: kept, To: commit}})[0] != nil {
		return "; before the run it was at " + commit
	}
	return "; what it had before the run is now at " + strings.TrimPrefix(kept, "refs/")
}

// moveRefs makes the edits that nothing stands in the way of, and reports whether there were any. In the last
// round, it gives up the rest.
func (r *repoUndo) moveRefs(isLast bool) bool {
	if len(r.edits) == 0 {
		return false
	}
	view := r.look()
	var ready, waiting []gitedit.Edit
	for _, edit := range r.edits {
		if why := r.obstacle(edit, view); why == "" {
			ready = append(ready, edit)
		} else if isLast {
			r.leaveRef(edit.Name, why+r.rescue(edit.Name, edit.To, edit.From), false)
		} else {
			waiting = append(waiting, edit)
		}
	}
	r.edits = waiting
	if len(ready) == 0 {
		return false
	}
	for i, err := range r.editor.SetRefs(ready) {
		if edit := ready[i]; err != nil {
			r.leaveRef(edit.Name, err.Error(), false)
		} else {
			r.noteMoved(edit)
		}
	}
	return true
}

func (r *repoUndo) noteMoved(edit gitedit.Edit) {
	change, isMoved := r.refChange(r.dir, edit.Name, edit.From, edit.To)
	if isMoved && !strings.HasPrefix(edit.Name, "refs/remotes/") {
		r.Outcome.Refs = append(r.Outcome.Refs, change)
	}
}

// refView is a repository's refs at one moment.
type refView struct {
	repo   *gitrepo.Repo
	values map[string]string
	// folders has those that hold a ref, and users, for each ref, the git directory of a symbolic one that names it.
	folders map[string]bool
	users   map[string]string
}

func (r *repoUndo) look() refView {
	common := gitrepo.CommonDir(r.dir)
	view := refView{r.open(), map[string]string{}, map[string]bool{}, map[string]string{}}
	for _, ref := range gitrepo.OpenRefs(common).All() {
		view.values[ref.Name] = ref.Value
		for dir := path.Dir(ref.Name); dir != "."; dir = path.Dir(dir) {
			view.folders[dir] = true
		}
		if target, isSymbolic := strings.CutPrefix(ref.Value, gitrepo.Symbolic); isSymbolic {
			view.users[target] = common
		}
	}
	trees, _, _ := hostfs.List(common+"/worktrees", 0)
	for _, tree := range trees {
		dir := common + "/worktrees/" + tree.Name()
		if target, isSymbolic := strings.CutPrefix(gitrepo.OpenRefs(dir).Get(gitrepo.Head), gitrepo.Symbolic); isSymbolic {
			view.users[target] = dir
		}
	}
	return view
}

// obstacle says why an edit would leave a broken ref, or take the user off their own work. It returns "" if it
// would not.
func (r *repoUndo) obstacle(edit gitedit.Edit, view refView) string {
	target, isSymbolic := strings.CutPrefix(edit.To, gitrepo.Symbolic)
	switch {
	case edit.Name == gitrepo.Head && r.hasGoneOn(edit.From, view):
		return "you have gone on from the commit that the run checked out"
	case edit.To == "" && edit.Name != gitrepo.Head:
		wasUnborn := view.users[edit.Name] == r.dir && r.head == "" && r.moves[gitrepo.Head] == nil
		if view.users[edit.Name] != "" && !wasUnborn {
			return "it is checked out"
		}
		return ""
	case isSymbolic:
		isComing := slices.ContainsFunc(r.edits, func(other gitedit.Edit) bool {
			return other.Name == target && view.repo.Has(other.To)
		})
		if view.values[target] == "" && !isComing && (edit.Name != gitrepo.Head || r.head != "") {
			return "it was on " + refTitle(target) + ", which is gone"
		}
	case !view.repo.Has(edit.To):
		return "the repository no longer has " + cmp.Or(edit.To, "it")
	}
	for dir := path.Dir(edit.Name); dir != "."; dir = path.Dir(dir) {
		if view.values[dir] != "" {
			return refTitle(dir) + " is in the way"
		}
	}
	if view.folders[edit.Name] {
		return "refs beneath that name are in the way"
	}
	return ""
}

// hasGoneOn reports whether the branch that the runs left HEAD on has moved since, other than by this undo.
func (r *repoUndo) hasGoneOn(head string, view refView) bool {
	branch, isSymbolic := strings.CutPrefix(head, gitrepo.Symbolic)
	common := r.repos[gitrepo.CommonDir(r.dir)]
	if !isSymbolic || common == nil {
		return false
	}
	now := view.values[branch]
	if moves := common.moves[branch]; moves != nil {
		return now != moves[len(moves)-1].to && now != moves[len(moves)-1].from
	}
	return now != common.known[branch]
}

// restoreStashes keeps one that the run made if the files are not all back, as it may hold the user's work.
func (r *repoUndo) restoreStashes(filesAreBack bool) {
	now, repo := gitrepo.OpenRefs(r.dir).Stashes(), r.open()
	wanted := slices.Clone(now)
	var edits []gitedit.Edit
	for _, name := range r.order {
		moves := r.moves[name]
		if moves == nil || !strings.HasPrefix(name, gitrepo.Stash) {
			continue
		}
		was := gitrepo.Ref{Name: name, Value: moves[len(moves)-1].from}
		at := slices.IndexFunc(wanted, func(stash gitrepo.Ref) bool { return stash.Name == name })
		switch {
		case was.Value == "" && at >= 0 && !filesAreBack:
			r.leaveRef(name, "it may hold work that could not be put back", false)
		case was.Value == "" && at >= 0:
			edits = append(edits, gitedit.Edit{Name: name, From: wanted[at].Value})
			wanted = slices.Delete(wanted, at, at+1)
		case was.Value == "":
		case at >= 0:
			wanted[at] = was
		case !repo.Has(was.Target()):
			r.leaveRef(name, "the repository no longer has its commit", false)
		default:
			edits = append(edits, gitedit.Edit{Name: name, To: was.Value})
			wanted = append(wanted, was)
		}
	}
	if slices.Equal(wanted, now) {
		return
	}
	// Those that the runs never saw are the newest.
	age := func(stash gitrepo.Ref) uint { return uint(slices.Index(r.order, stash.Name)) }
	slices.SortStableFunc(wanted, func(a, b gitrepo.Ref) int { return cmp.Compare(age(a), age(b)) })
	if err := r.editor.SetStashes(now, wanted); err != nil {
		r.leaveRef("the stashes", err.Error(), false)
		return
	}
	for _, edit := range edits {
		r.noteMoved(edit)
	}
}
