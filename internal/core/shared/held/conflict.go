package held

import "github.com/cordon/cordon/internal/core/shared/git/gitrepo"

// While a conflict is held, the file on the host shows none. `git add` or `git commit -a` there would resolve it with
// the user's side alone. So the index gets entries that make each commit fail, until the conflict is reviewed.

// stopCommits returns an index that has those entries just if it needs them. entries has what it lists of the held
// files, and of gitrepo.CommitStop.
func (s *Store) stopCommits(
	repo *gitrepo.Repo, checkout Checkout, index []byte, entries []gitrepo.Staged,
) ([]byte, error) {
	side := ""
	for _, entry := range entries {
		w := s.Get(checkout.Top + "/" + entry.Path)
		if w != nil && w.inIndex == Conflicted && entry.Mode != gitrepo.ModeModule {
			side = entry.ID
		}
	}
	if isNeeded := side != ""; isNeeded == lists(entries, gitrepo.CommitStop) {
		return index, nil
	}
	return repo.StopCommits(checkout.GitDir, index, side)
}

// isResolvedUnseen reports whether git on the host has since staged the file that stayed, as it was.
func (w *Write) isResolvedUnseen(repo *gitrepo.Repo, entries []gitrepo.Staged, entry gitrepo.Staged) bool {
	if w.inIndex != Conflicted || !lists(entries, gitrepo.CommitStop) {
		return false
	}
	onHost, _ := ReadPath(w.Path)
	return onHost.Digest() == w.Base && onHost.isVersion(repo, entry)
}
