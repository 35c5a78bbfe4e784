package landing

import (
	"slices"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

// indexChange has a git directory's index as it was before a run, and as the run left it.
type indexChange struct{ before, after []byte }

// NoteIndex must precede the writes to a work tree whose index the run has changed.
func (l *Lander) NoteIndex(gitDir string, before, after []byte) {
	l.indexes[gitDir] = &indexChange{before, after}
}

func (l *Lander) indexOf(gitDir string) *indexChange {
	if l.indexes[gitDir] == nil {
		index, _ := hostfs.ReadFile(gitDir+"/index", gitrepo.MaxIndex)
		l.NoteIndex(gitDir, index, index)
	}
	return l.indexes[gitDir]
}

// witness answers for one write, from the end state of a run.
type witness struct {
	lander *Lander
	write  protect.Write
}

// HasCreated is false, since a file that a run makes and removes again leaves no write.
func (witness) HasCreated(string) bool { return false }

// IsGit takes a write for git's if the index lists that version, or if the run has changed what it lists at the path.
func (w witness) IsGit() bool {
	tree := w.lander.rules.TreeOf(w.write.Path)
	if tree == nil || w.lander.isForCaller {
		return false
	}
	gitDir, rels := tree.GitDir(), []string{w.write.Path[len(tree.Top)+1:]}
	repo := gitrepo.Open(gitrepo.CommonDir(gitDir))
	defer repo.Close()
	index := w.lander.indexOf(gitDir)
	before, _ := repo.IndexEntries(gitDir, index.before, rels)
	after, _ := repo.IndexEntries(gitDir, index.after, rels)
	isSame := func(a, b gitrepo.Staged) bool { return a.Entry == b.Entry && a.Stage == b.Stage }
	if !slices.EqualFunc(before, after, isSame) {
		return true
	}
	if w.write.Act != protect.Install || len(after) == 0 {
		return false
	}
	file := held.File{Mode: w.write.Kind | w.write.Mode, Data: []byte(w.write.Target)}
	if !file.IsLink() {
		file.Data, _ = w.write.Content(held.MaxFile)
	}
	return after[0].Mode == file.GitMode() && repo.IsBlob(after[0].ID, file.Data)
}
