package sweep

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/protect"
	"github.com/cordon/cordon/internal/feature/landing"
)

// Git goes on with a checkout when it cannot write a file. The index then has the new version and the work tree the
// old one, which the next `git commit -a` would commit as a revert. So the sweep makes the write that git could not.

// maxLookups bounds the paths times the moves that are replayed.
const maxLookups = 200_000

// workTree is what a run has done to one work tree's index and HEAD.
type workTree struct {
	repo        *gitrepo.Repo
	top, gitDir string
	start       string // the commit that was checked out before the run
	moves       []move
	// before and after have the index entries at the refused paths.
	before, after map[string]gitrepo.Staged
}

// finishCheckouts lands or holds the files that git was kept from checking out. The index must have passed.
func (s *sweep) finishCheckouts(lander *landing.Lander, index changedIndex) {
	gitDir, isMain := strings.CutSuffix(index.name, "/index")
	if !isMain || s.heads[gitDir] == "" || s.dir == "" {
		return
	}
	tree := &workTree{repo: gitrepo.Open(gitrepo.CommonDir(gitDir)), top: s.rules.TopOf(gitDir), gitDir: gitDir}
	defer tree.repo.Close()
	tree.start, tree.moves = movesSince(gitDir, s.heads[gitDir])
	rels := slices.DeleteFunc(tree.changedPaths(index), func(rel string) bool { return !s.wasRefusedIn(tree, rel) })
	if len(rels) == 0 {
		return
	}
	if len(rels)*len(tree.moves) > maxLookups {
		tree.moves = nil
	}
	tree.before, tree.after = tree.entries(index.before, rels), tree.entries(index.after, rels)

	var reverted, unsure []string
	for _, rel := range rels {
		name, old, now := tree.top+"/"+rel, tree.before[rel], tree.after[rel]
		if !s.isUnedited(tree, rel) {
			continue
		}
		wanted, isReverted := tree.replay(rel)
		if isReverted {
			reverted = append(reverted, name)
		}
		isSparse := now.IsSkipped && hostfs.Lstat(name).Mode == 0 && s.rules.Held().Get(name) == nil
		isCheckedOut := now.Stage == 0 && now.Entry == wanted
		switch {
		case now.Entry == old.Entry || isSparse:
		case !isCheckedOut || !s.checkOut(lander, tree, name, wanted):
			unsure = append(unsure, name)
		}
	}
	if len(reverted) > 0 {
		s.report.Notice("a commit of this run reverts " + s.rules.SpellSome(reverted) + ", only because git could " +
			"not check out the new version in the sandbox; mend that commit before you push it")
	}
	if len(unsure) > 0 {
		s.report.Notice("git's index has changed at " + s.rules.SpellSome(unsure) + ", which the sandbox cannot " +
			"write; if the work tree was to follow, put it right before you commit")
	}
}

// changedPaths returns, sorted, where the index has changed, and where a commit may have changed it back.
func (t *workTree) changedPaths(index changedIndex) []string {
	rels := committedAfterCheckout(t.repo, t.moves)
	gained, _ := t.repo.IndexChanges(t.gitDir, index.before, index.after)
	lost, _ := t.repo.IndexChanges(t.gitDir, index.after, index.before)
	for _, change := range slices.Concat(gained, lost) {
		if isFile(change.Entry) {
			rels = append(rels, change.Path)
		}
	}
	slices.Sort(rels)
	return slices.Compact(rels)
}

func (t *workTree) entries(index []byte, rels []string) map[string]gitrepo.Staged {
	byPath := map[string]gitrepo.Staged{}
	found, _ := t.repo.IndexEntries(t.gitDir, index, rels)
	for _, entry := range found {
		byPath[entry.Path] = entry
	}
	return byPath
}

// wasRefusedIn reports whether one of git's paths is a protected file of that work tree, which no command could write.
func (s *sweep) wasRefusedIn(tree *workTree, rel string) bool {
	name := tree.top + "/" + rel
	if !filepath.IsLocal(rel) || path.Clean(rel) != rel || !s.wasRefused(name) {
		return false
	}
	s.rules.Approach(name)
	owner := s.rules.TreeOf(name)
	return owner != nil && owner.GitDir() == tree.gitDir && s.rules.Classify(name, unix.S_IFREG).Class != protect.Free
}

// wasRefused is for a protected path. Where the command could write, an old version may be its own edit.
func (s *sweep) wasRefused(name string) bool {
	for at := name; at != "/" && s.open[at] == "" && s.copies[at] == "" && !s.isWork(at); at = path.Dir(at) {
		if s.shielded[at] != "" {
			return true
		}
	}
	return s.isByName && !s.rules.MayWait(name)
}

// isUnedited reports whether a file, its old index entry and the old HEAD all agree. To replace it then loses no work.
func (s *sweep) isUnedited(tree *workTree, rel string) bool {
	name, old := tree.top+"/"+rel, tree.before[rel]
	file, err := held.ReadPath(name)
	if committed, isKnown := tree.repo.At(tree.start, rel); err != nil || !isKnown || committed != old.Entry {
		return false
	}
	if waiting := s.rules.Held().Get(name); waiting != nil && waiting.IsGits && waiting.Base == file.Digest() {
		file = waiting.File // git takes this for the file
	}
	return old.Stage == 0 && file.GitMode() == old.Mode && (!file.Exists() || tree.repo.IsBlob(old.ID, file.Data))
}

// replay returns the version that an unedited file would have now, had git been able to write it. It also reports
// whether a commit has taken the file that stayed for an edit.
func (t *workTree) replay(rel string) (wanted gitrepo.Entry, isReverted bool) {
	stayed := t.before[rel].Entry
	wanted = stayed
	from := stayed
	for _, m := range t.moves {
		to, isKnown := t.repo.At(m.to, rel)
		switch {
		case !isKnown:
			return stayed, isReverted
		case to == from:
		case m.isCheckout() && from == wanted:
			wanted = to
		case m.isCheckout():
			return stayed, isReverted // a reset has made the file an edit
		case m.isCommit() && to == stayed && wanted != stayed:
			wanted, isReverted = stayed, true
		}
		from = to
	}
	return wanted, isReverted
}

// checkOut lands, holds or refuses a version of git's. It returns false if the version cannot be read.
func (s *sweep) checkOut(lander *landing.Lander, tree *workTree, name string, entry gitrepo.Entry) bool {
	if entry.Mode == 0 {
		s.put(lander, name, landing.Version{})
		for dir := path.Dir(name); dir != tree.top && hostfs.With(dir, true, removeEmptyFolder) == nil; {
			dir = path.Dir(dir)
		}
		return true
	}
	kind, data := tree.repo.Object(entry.ID)
	if kind != "blob" || !isFile(entry) {
		return false
	}
	s.put(lander, name, landing.Version{File: held.File{Mode: entry.Mode, Data: data}})
	return true
}
