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

// planRefs plans to take back the last move of each ref. Any earlier move was followed by a move of the user's,
// which must stay.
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
			r.leaveRef(name, "it has moved since the run"+r.rescueCommits(name, first.from, now))
			continue
		case len(moves) > 1:
			why := "it was moved from outside during the run, " +
				"so it is back to that, which has the run's earlier changes"
			why += r.rescueCommits(name, first.from, last.from)
			r.Left = append(r.Left, Left{What: r.describeRef(name), Why: why, isFinal: true})
		}
		if now != last.from {
			r.edits = append(r.edits, gitedit.Edit{Name: name, From: now, To: last.from})
		}
	}
}

// rescueCommits is for a ref that cannot go back to its old value, was, and keeps the value stays. If that would lose
// commits, rescue puts them on a ref under refs/cordon/, and returns a clause that says where they are.
func (r *repoUndo) rescueCommits(name, was, stays string) string {
	const maxCommits = 10_000
	commit := gitrepo.Ref{Name: name, Value: was}.Target()
	repo := r.open()
	if commit == "" || !repo.Has(commit) || descends(repo, stays, commit, maxCommits) {
		return ""
	}
	editor := r.editor
	editor.Dir = gitrepo.CommonDir(r.dir)
	kept := "refs/cordon/" + r.Runs[0].ID + "/" + strings.TrimPrefix(name, "refs/")
	isKept := gitrepo.OpenRefs(editor.Dir).Get(kept) == commit
	if !isKept && editor.SetRefs([]gitedit.Edit{{Name: kept, To: commit}})[0] != nil {
		return "; before the run it was at " + commit
	}
	return "; what it had before the run is now at " + strings.TrimPrefix(kept, "refs/")
}

// onObstacle says what becomes of an edit that cannot be made yet.
type onObstacle uint8

const (
	keepWaiting onObstacle = iota
	giveUp
)

// moveRefs makes the edits that have no obstacle, and reports whether there were any.
func (r *repoUndo) moveRefs(otherwise onObstacle) bool {
	if len(r.edits) == 0 {
		return false
	}
	view := r.viewRefs()
	var ready, waiting []gitedit.Edit
	for _, edit := range r.edits {
		why := r.obstacle(edit, view)
		switch {
		case why == "":
			ready = append(ready, edit)
		case otherwise == giveUp:
			r.leaveRef(edit.Name, why+r.rescueCommits(edit.Name, edit.To, edit.From))
		default:
			waiting = append(waiting, edit)
		}
	}
	r.edits = waiting
	if len(ready) == 0 {
		return false
	}
	for i, err := range r.editor.SetRefs(ready) {
		edit := ready[i]
		if err != nil {
			r.leaveRef(edit.Name, err.Error())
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
	// folders has each name that is a folder of refs, and so cannot be a ref.
	folders map[string]bool
	// checkedOutIn has, for each ref that a symbolic ref points to, the git directory of that symbolic ref.
	checkedOutIn map[string]string
}

func (r *repoUndo) viewRefs() refView {
	common := gitrepo.CommonDir(r.dir)
	view := refView{r.open(), map[string]string{}, map[string]bool{}, map[string]string{}}
	for _, ref := range gitrepo.OpenRefs(common).All() {
		view.values[ref.Name] = ref.Value
		for dir := path.Dir(ref.Name); dir != "."; dir = path.Dir(dir) {
			view.folders[dir] = true
		}
		if target, isSymbolic := strings.CutPrefix(ref.Value, gitrepo.Symbolic); isSymbolic {
			view.checkedOutIn[target] = common
		}
	}
	trees, _, _ := hostfs.List(common+"/worktrees", 0)
	for _, tree := range trees {
		dir := common + "/worktrees/" + tree.Name()
		head := gitrepo.OpenRefs(dir).Get(gitrepo.Head)
		if target, isSymbolic := strings.CutPrefix(head, gitrepo.Symbolic); isSymbolic {
			view.checkedOutIn[target] = dir
		}
	}
	return view
}

// obstacle says why an edit would leave a broken ref, or take the user off their own work. Otherwise it returns "".
func (r *repoUndo) obstacle(edit gitedit.Edit, view refView) string {
	target, isSymbolic := strings.CutPrefix(edit.To, gitrepo.Symbolic)
	switch {
	case edit.Name == gitrepo.Head && r.branchMovedSince(edit.From, view):
		return "you have gone on from the commit that the run checked out"
	case edit.To == "" && edit.Name != gitrepo.Head:
		wasUnborn := view.checkedOutIn[edit.Name] == r.dir && r.head == "" && r.moves[gitrepo.Head] == nil
		if view.checkedOutIn[edit.Name] != "" && !wasUnborn {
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

// branchMovedSince reports whether the branch that the runs left HEAD on has moved since, other than by this undo.
func (r *repoUndo) branchMovedSince(head string, view refView) bool {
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

// restoreStashes drops the stashes that the runs made, and brings back those that they dropped. If the files are not
// all back, a stash that the runs made stays, as it may hold the user's work.
func (r *repoUndo) restoreStashes(filesAreBack bool) {
	now := gitrepo.OpenRefs(r.dir).Stashes()
	repo := r.open()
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
			r.leaveRef(name, "it may hold work that could not be put back")
		case was.Value == "" && at >= 0:
			edits = append(edits, gitedit.Edit{Name: name, From: wanted[at].Value})
			wanted = slices.Delete(wanted, at, at+1)
		case was.Value == "":
			// The runs made it, and it is gone already.
		case at >= 0:
			wanted[at] = was
		case !repo.Has(was.Target()):
			r.leaveRef(name, "the repository no longer has its commit")
		default:
			edits = append(edits, gitedit.Edit{Name: name, To: was.Value})
			wanted = append(wanted, was)
		}
	}
	if slices.Equal(wanted, now) {
		return
	}
	// A stash that the runs never saw has the index -1, which as a uint sorts last, among the newest.
	age := func(stash gitrepo.Ref) uint { return uint(slices.Index(r.order, stash.Name)) }
	slices.SortStableFunc(wanted, func(a, b gitrepo.Ref) int { return cmp.Compare(age(a), age(b)) })
	if err := r.editor.SetStashes(now, wanted); err != nil {
		r.leaveRef("the stashes", err.Error())
		return
	}
	for _, edit := range edits {
		r.noteMoved(edit)
	}
}
