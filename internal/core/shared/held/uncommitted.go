package held

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// A held write that git's index does not have is uncommitted work, such as the result of `git stash pop`. Git cannot
// see it, so it neither commits it nor refuses to overwrite it. This file keeps such work from being lost unnoticed.

// IndexState is what git's index has of a write. The values are stored.
type IndexState string

// The states.
const (
	Unstaged   IndexState = ""
	Staged     IndexState = "staged"
	Conflicted IndexState = "conflicted"
)

func (w *Write) stateAmong(repo *gitrepo.Repo, entries []gitrepo.Staged, rel string) IndexState {
	for _, entry := range entries {
		switch {
		case entry.Path != rel:
		case entry.Stage != 0, w.isResolvedUnseen(repo, entries, entry):
			return Conflicted
		case w.isVersion(repo, entry):
			return Staged
		}
	}
	return Unstaged
}

// inWorkTree returns a checkout's path as git spells it. If its folder has moved out of the work tree, the path stays
// absolute, and git has nothing there.
func (w *Write) inWorkTree() string { return strings.TrimPrefix(w.Path, w.Checkout.Top+"/") }

// InIndex reads what git's index has of a checkout now.
func (w *Write) InIndex() IndexState {
	gitDir, rel := w.Checkout.GitDir, w.inWorkTree()
	repo := gitrepo.Open(gitrepo.CommonDir(gitDir))
	defer repo.Close()
	index, _ := hostfs.ReadFile(gitDir+"/index", gitrepo.MaxIndex)
	entries, _ := repo.IndexEntries(gitDir, index, []string{rel, gitrepo.CommitStop})
	return w.stateAmong(repo, entries, rel)
}

// noteIndex stores what a git directory's new index has of each write. It is news if one has lost its place there.
func (s *Store) noteIndex(repo *gitrepo.Repo, entries []gitrepo.Staged, top string, rels []string) {
	for _, rel := range rels {
		w := s.Get(top + "/" + rel)
		if w == nil {
			continue
		}
		state, wasListed := w.stateAmong(repo, entries, rel), w.wasListed || lists(entries, rel)
		if state == w.inIndex && wasListed == w.wasListed {
			continue
		}
		if state == Unstaged && w.inIndex != Unstaged {
			s.news = append(s.news, w.Path)
		}
		w.inIndex, w.wasListed = state, wasListed
		_ = s.Put(w) // without the note, the write only stays held for longer
	}
}

// isInRecentCommit reports whether a commit near the tip of some ref has a checkout's content at its path.
func (w *Write) isInRecentCommit() bool {
	const mostCommits = 1000
	repo, rel := gitrepo.Open(gitrepo.CommonDir(w.Checkout.GitDir)), w.inWorkTree()
	defer repo.Close()
	var queue []string
	for _, ref := range gitrepo.Tips(repo.Dir()) {
		queue = append(queue, gitrepo.FromHex(ref.Target()))
	}
	blobs, visited := repo.BlobIDs(w.Data), map[string]bool{}
	for ; len(queue) > 0 && len(visited) < mostCommits; queue = queue[1:] {
		if visited[queue[0]] {
			continue
		}
		visited[queue[0]] = true
		if entry, _ := repo.At(hex.EncodeToString([]byte(queue[0])), rel); slices.Contains(blobs, entry.ID) {
			return true
		}
		commit, _ := repo.Commit(queue[0])
		queue = append(queue, commit.Parents...)
	}
	return false
}

// IsStaleConflict reports whether git wrote conflict markers, and the conflict has since been resolved or aborted.
func (w *Write) IsStaleConflict() bool {
	hasMarkers := bytes.Contains(w.Data, []byte("<<<<<<< ")) && bytes.Contains(w.Data, []byte("\n>>>>>>> "))
	return w.IsGits && hasMarkers && w.InIndex() == Unstaged
}

// KeepUncommitted must precede the replacing of a path by next. If git is on either side, and the write that is held
// there is uncommitted work, it holds a copy of that under a name of its own.
func (s *Store) KeepUncommitted(name string, next File, isByGit bool) error {
	w := s.Get(name)
	if w == nil || !w.Exists() || w.IsConfig || w.inIndex != Unstaged || w.Equal(next) || (!w.IsGits && !isByGit) {
		return nil
	}
	if w.IsGits && w.isInRecentCommit() {
		return nil
	}
	kept := &Write{
		Path: name + ".uncommitted", File: w.File, IsRefused: w.IsRefused, Run: w.Run,
		Reason: "it is a held version that no commit had when its file was replaced",
	}
	for number := 2; s.Get(kept.Path) != nil || hostfs.Lstat(kept.Path).Mode != 0; number++ {
		if earlier := s.Get(kept.Path); earlier != nil && earlier.Equal(w.File) {
			return nil
		}
		kept.Path = fmt.Sprintf("%s.uncommitted-%d", name, number)
	}
	s.news = append(s.news, kept.Path)
	return s.Put(kept)
}
