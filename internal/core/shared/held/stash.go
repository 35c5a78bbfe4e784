package held

import (
	"slices"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
)

// `git stash -u` deletes the untracked files, and one that restricts a tool stays, as its deletion is held. The pop
// checks them out of a temporary index, and fails on a file that is in the way, unless it has the cached status.

// Unstash takes such an index. If it lists an untracked file just as that has stayed, it gets the file's status, and
// the held deletion is dropped. restored has the paths of those files. Settle must follow.
func (s *Store) Unstash(gitDir string, index []byte) (_ []byte, restored []string, err error) {
	s.Refresh()
	top, rels := s.checkouts(gitDir)
	rels = slices.DeleteFunc(rels, func(rel string) bool {
		w := s.Get(top + "/" + rel)
		return w == nil || w.Exists()
	})
	if len(rels) == 0 {
		return index, nil, nil
	}
	repo := gitrepo.Open(gitrepo.CommonDir(gitDir))
	defer repo.Close()
	head := gitrepo.OpenRefs(gitDir).HeadCommit()
	index, err = recache(repo, gitDir, index, top, rels, func(entry gitrepo.Staged, onHost File) bool {
		// `git stash -p` fills that index from HEAD, and restores nothing.
		committed, _ := repo.At(head, entry.Path)
		isSame := committed.ID == "" && onHost.isVersion(repo, entry)
		if isSame {
			restored = append(restored, top+"/"+entry.Path)
		}
		return isSame
	})
	for i := 0; err == nil && i < len(restored); i++ {
		err = s.Drop(restored[i])
	}
	if err == nil {
		_ = s.Exclude(gitDir) // Settle tries again, and tells of an error
	}
	return index, restored, err
}
