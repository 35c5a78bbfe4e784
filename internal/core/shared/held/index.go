package held

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// When git checks out a file and the write is held, the index has the new version and the work tree keeps the old one.
// Git would take that for an edit, and `git commit -a` would revert the change. So the index entry carries git's
// skip-worktree bit for as long as the two differ. It is marked assume-unchanged too, as git clears the first bit in a
// sparse checkout.

// checkouts returns the paths that git has written in the work tree of a git directory, relative to its top.
func (s *Store) checkouts(gitDir string) (top string, rels []string) {
	for name, known := range s.cached() {
		rel, isWithin := strings.CutPrefix(name, known.checkout.Top+"/")
		if known.checkout.GitDir == gitDir && isWithin && (top == "" || top == known.checkout.Top) {
			top = known.checkout.Top
			rels = append(rels, rel)
		}
	}
	slices.Sort(rels)
	return top, rels
}

// MayBeMarked reports whether git may have read the skip-worktree bit for a path, as its checkout is or was held.
func (s *Store) MayBeMarked(name string) bool { return s.cached()[name].checkout != Checkout{} }

// CarryMarks follows the rename of a file that MayBeMarked, since `git mv` gives its marks to the new name.
func (s *Store) CarryMarks(from, to string) error {
	checkout := s.cached()[from].checkout
	if !paths.Within(to, checkout.Top) || s.Get(to) != nil {
		return nil
	}
	return s.Unmark(to, checkout)
}

// MarkIndex returns a git directory's new index with the skip-worktree bits of held files right, and with
// commits stopped if a conflict is held.
func (s *Store) MarkIndex(gitDir string, index []byte) ([]byte, error) {
	s.Refresh()
	top, rels := s.checkouts(gitDir)
	if len(rels) == 0 {
		return index, nil
	}
	repo := gitrepo.Open(gitrepo.CommonDir(gitDir))
	entries, _ := repo.IndexEntries(gitDir, index, append([]string{gitrepo.CommitStop}, rels...))
	s.noteIndex(repo, entries, top, rels)
	index, err := s.stopCommits(repo, Checkout{top, gitDir}, index, entries)
	if err != nil {
		return nil, err
	}
	marked, err := repo.Mark(gitDir, index, rels, func(entry gitrepo.Staged, cachedSize int) gitrepo.Marks {
		name := top + "/" + entry.Path
		switch w := s.Get(name); {
		case w != nil && w.hides(repo, entry):
			return gitrepo.BothMarks
		case entry.IsSkipped && hostfs.Lstat(name).Mode == 0 && isSparse(gitDir):
			return gitrepo.SkipWorktree // git's own
		}
		if onHost, _ := ReadPath(name); len(onHost.Data) != cachedSize || !onHost.isVersion(repo, entry) {
			return gitrepo.Differs
		}
		return 0
	})
	if err != nil {
		return index, err
	}
	if marked != nil {
		index = marked
	}
	// Even `git reset --hard` refuses to replace a marked file that lacks the cached status, and a mixed reset caches
	// none. Git has overwritten the file once, for all it knows, so it may again if the user has not edited it since.
	return recache(repo, gitDir, index, top, rels, func(entry gitrepo.Staged, onHost File) bool {
		w := s.Get(top + "/" + entry.Path)
		return entry.IsSkipped && w != nil && w.IsGits && onHost.Digest() == w.Base
	})
}

// recache returns an index in which git takes the host's files for unchanged, if isClean says so of their content.
func recache(
	repo *gitrepo.Repo, gitDir string, index []byte, top string, rels []string, isClean func(gitrepo.Staged, File) bool,
) ([]byte, error) {
	recached, err := repo.Recache(gitDir, index, rels, func(entry gitrepo.Staged) *unix.Stat_t {
		var status unix.Stat_t
		var onHost File
		err := hostfs.With(top+"/"+entry.Path, false, func(file hostfs.Entry) error {
			// The status comes first, so that it is stale if the user edits the file meanwhile.
			err := unix.Fstatat(file.Dir, file.Name, &status, unix.AT_SYMLINK_NOFOLLOW)
			if err == nil {
				onHost, err = ReadFile(file)
			}
			return err
		})
		if err != nil || !isClean(entry, onHost) {
			return nil
		}
		return &status
	})
	if recached == nil {
		return index, err
	}
	return recached, err
}

func isSparse(gitDir string) bool {
	var config gitconfig.Loader
	for _, file := range gitrepo.ConfigFiles(gitDir) {
		config.Load(file)
	}
	values := config.Values("core.sparsecheckout")
	return len(values) > 0 && values[len(values)-1] == "true"
}

// hides reports whether the work tree lacks an index entry's version only because this write is held.
func (w *Write) hides(repo *gitrepo.Repo, entry gitrepo.Staged) bool {
	onHost, _ := ReadPath(w.Path)
	if onHost.isVersion(repo, entry) {
		return false
	}
	// If the user has edited the file and git has moved on to another version, the difference is the user's own.
	return onHost.Digest() == w.Base || w.isVersion(repo, entry)
}

func (f File) isVersion(repo *gitrepo.Repo, entry gitrepo.Staged) bool {
	return f.GitMode() == entry.Mode && repo.IsBlob(entry.ID, f.Data)
}

// LostInConflict returns a path whose conflict a new index resolves with the file that stayed on the host, or "".
// Whoever staged that file never saw the conflict, which is held, so the other side's change would be lost.
func (s *Store) LostInConflict(gitDir string, old, index []byte) string {
	top, rels := s.checkouts(gitDir)
	if len(rels) == 0 {
		return ""
	}
	repo := gitrepo.Open(gitrepo.CommonDir(gitDir))
	before, _ := repo.IndexEntries(gitDir, old, rels)
	after, _ := repo.IndexEntries(gitDir, index, rels)
	for _, entry := range after {
		isConflict := func(was gitrepo.Staged) bool { return was.Path == entry.Path && was.Stage != 0 }
		w := s.Get(top + "/" + entry.Path)
		if w == nil || entry.Stage != 0 || !slices.ContainsFunc(before, isConflict) {
			continue
		}
		if onHost, _ := ReadPath(w.Path); onHost.isVersion(repo, entry) {
			return w.Path
		}
	}
	return ""
}

// Settle puts right the index of each work tree in which git's writes are held, or were until lately. It also drops
// the checkouts that git has since taken back. It follows each command that held or dropped a write, and each review.
func (s *Store) Settle() (err error) {
	s.Refresh()
	gitDirs := map[string]bool{}
	for _, known := range s.byPath {
		if known.checkout.GitDir != "" {
			gitDirs[known.checkout.GitDir] = true
		}
	}
	for gitDir := range gitDirs {
		if failure := s.settle(gitDir); failure != nil {
			err = fmt.Errorf("cannot tell git which files are held in %s: %w", gitDir, failure)
		}
	}
	return err
}

func (s *Store) settle(gitDir string) error {
	var index []byte
	err := hostfs.With(gitDir+"/index", false, func(entry hostfs.Entry) (err error) {
		index, err = s.markIndexFile(gitDir, entry)
		return err
	})
	if err != nil && !hostfs.IsCutOff(err) {
		return err
	}
	if hostfs.Lstat(gitDir).Mode != 0 {
		if err := s.Exclude(gitDir); err != nil {
			return err
		}
	}
	top, rels := s.checkouts(gitDir)
	repo := gitrepo.Open(gitrepo.CommonDir(gitDir))
	defer repo.Close()
	entries, _ := repo.IndexEntries(gitDir, index, rels)
	for _, rel := range rels {
		w := s.Get(top + "/" + rel)
		if w == nil || (!lists(entries, rel) && w.isTakenBack(repo)) {
			if err := s.remove(top + "/" + rel); err != nil {
				return err
			}
		}
	}
	return nil
}

func lists(entries []gitrepo.Staged, rel string) bool {
	return slices.ContainsFunc(entries, func(entry gitrepo.Staged) bool { return entry.Path == rel })
}

// isTakenBack is for a checkout that the index no longer lists. Git does not unlink a file that it finds absent, so
// this is the only sign that it has moved to a commit without the file. The content must be safe in the repository.
func (w *Write) isTakenBack(repo *gitrepo.Repo) bool {
	if hostfs.Lstat(w.Checkout.GitDir).Mode == 0 {
		return true
	}
	return w.wasListed && hostfs.Lstat(w.Path).Mode == 0 && slices.ContainsFunc(repo.BlobIDs(w.Data), repo.IsStored)
}

// markIndexFile rewrites an index if its marks are wrong, under git's own lock. It returns the index.
func (s *Store) markIndexFile(gitDir string, file hostfs.Entry) ([]byte, error) {
	index, err := file.Read(gitrepo.MaxIndex)
	if err != nil {
		return nil, err
	}
	if marked, err := s.MarkIndex(gitDir, index); err != nil || slices.Equal(marked, index) {
		return index, err
	}
	info, _ := file.Stat()
	lock := file.Sibling("index.lock")
	out, err := lock.Create(info.Mode & 0o666)
	if err != nil {
		return nil, fmt.Errorf("git is at work there, or has left index.lock behind (%s)", err.Error())
	}
	// Git may have replaced the index before the lock was taken.
	if index, err = file.Read(gitrepo.MaxIndex); err == nil {
		index, err = s.MarkIndex(gitDir, index)
	}
	if err == nil {
		_, err = out.Write(index)
	}
	if err = errors.Join(err, out.Close()); err == nil {
		// Git trusts a file's cached status only if the index is newer, so the index must keep its time.
		_ = lock.SetTimes(info.Modified)
		err = lock.MoveTo(file)
	}
	if err != nil {
		_ = lock.Remove()
	}
	return index, err
}
