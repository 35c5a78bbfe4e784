package worktree

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"strconv"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// The branch's commits are a sandbox's, so they are checked out in a step of their own, in which the guard judges the
// protected files.
const (
	detachScript = `git -c core.hooksPath=/dev/null worktree add -q -f --detach "$1" "$3"`
	// $4 is the branch that the command was on. It is taken if it still has all of $3.
	switchScript = `cd "$1" && git -c core.hooksPath=/dev/null checkout -q -B "$2" "$3" || exit
if [ -n "$4" ] && git merge-base --is-ancestor HEAD "refs/heads/$4" 2>/dev/null; then
	git -c core.hooksPath=/dev/null switch -q --no-guess "$4" || true
fi`
)

// Return makes one of List's worktrees again, with the files that its last run left. One that has stayed is taken as it
// is. The warnings say how it differs.
func Return(sup *supervisor.Supervisor, c *config.Config, records, dir string) (*Worktree, []string, error) {
	w := newWorktree(sup, c, records, dir)
	w.isReturn = true
	if err := w.lock(); err != nil {
		return nil, nil, err
	}
	warnings, err := w.restore()
	if err != nil {
		w.release()
		return nil, nil, err
	}
	w.Config = c.MovedTo(w.dir)
	return w, warnings, nil
}

func (w *Worktree) restore() (warnings []string, err error) {
	last, err := w.readRecord()
	if err != nil {
		return nil, err
	}
	w.start, w.gitDir, w.Branch = last.Start, last.GitDir, cmp.Or(last.Branch, w.Branch)
	common := gitrepo.CommonDir(gitrepo.GitDir(w.origin.Workspace))
	w.hadWork = cmp.Or(gitrepo.OpenRefs(common).Get(heads+w.Branch), w.start) != w.start
	if hostfs.Lstat(w.dir).Mode != 0 {
		if w.hasStayed = gitrepo.GitDir(w.dir) == hostfs.Resolve(w.gitDir).Path; !w.hasStayed {
			return nil, fmt.Errorf("%s is no longer the session's worktree; move it away", w.dir)
		}
		return nil, nil
	}
	tip, warnings := w.chooseCommits(common, last)
	if err := w.checkOut(detachScript, w.start); err != nil {
		return nil, err
	}
	if _, err := w.git(switchScript, []string{tip, last.Head}, policy.Write); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot return to the branch %s: %w", w.Branch, err), w.remove())
	}
	if last.Head != "" && w.ownHead() != last.Head {
		const format = "the branch %.200s is checked out, gone or rewritten, so the session goes on in %s"
		warnings = append(warnings, fmt.Sprintf(format, printable.Line(last.Head), w.Branch))
	}
	return warnings, w.writeRecord(w.Branch, "")
}

// chooseCommits returns the commit to check out. It changes the start and the branch if the user has since taken them.
func (w *Worktree) chooseCommits(common string, last record) (tip string, warnings []string) {
	refs := gitrepo.OpenRefs(common)
	repo := gitrepo.Open(common)
	defer repo.Close()
	tip = refs.Get(heads + w.Branch)
	if own := refs.Get(heads + last.Head); tip == "" && last.Head != "" && repo.Has(own) {
		tip = own
	}
	if (tip == "" && last.Branch != "") || !repo.Has(w.start) {
		w.start = gitrepo.OpenRefs(gitrepo.GitDir(w.origin.Workspace)).HeadCommit()
	}
	if tip == "" && w.start != last.Start {
		warnings = append(warnings, "the branch "+w.Branch+" is gone, so the session goes on from HEAD")
	}
	if isCheckedOut(common, w.Branch) {
		taken := w.Branch
		for n := 2; w.Branch == taken || refs.Get(heads+w.Branch) != ""; n++ {
			w.Branch = branchPrefix + path.Base(w.dir) + "-" + strconv.Itoa(n)
		}
		warnings = append(warnings, "the branch "+taken+" is checked out, so the session goes on in "+w.Branch)
	}
	return cmp.Or(tip, w.start), warnings
}

// isCheckedOut reports whether a work tree that still exists has a branch.
func isCheckedOut(common, branch string) bool {
	gitDirs := []string{common}
	linked, _, _ := hostfs.List(common+"/worktrees", 0)
	for _, entry := range linked {
		if gitDir := common + "/worktrees/" + entry.Name(); gitrepo.WorkTreeOf(gitDir) != "" {
			gitDirs = append(gitDirs, gitDir)
		}
	}
	for _, gitDir := range gitDirs {
		if gitrepo.OpenRefs(gitDir).Get(gitrepo.Head) == gitrepo.Symbolic+heads+branch {
			return true
		}
	}
	return false
}
