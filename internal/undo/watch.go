package undo

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/gitrepo"
	"github.com/cordon/cordon/internal/hostfs"
)

// A Saver reads the refs that rest on a file just before and just after the run changes that.
// So the log has the run's own moves, and none that the user made beside it.

// repoWatch is a Saver's hold on one git directory.
type repoWatch struct {
	refs *gitrepo.RefStore
	// writing has the files of refs that were opened to be written in place.
	writing map[string]bool
	// keptAt is when its objects were last kept.
	keptAt time.Time
}

type repoWatches map[string]*repoWatch

func (w repoWatches) of(dir string) *repoWatch {
	if w[dir] == nil {
		w[dir] = &repoWatch{refs: gitrepo.OpenRefs(dir), writing: map[string]bool{}}
	}
	return w[dir]
}

func (s *Saver) findRepos(name string) error {
	for _, dir := range newGitDirs(s.repos, name) {
		if err := s.addRepo(dir); err != nil {
			return err
		}
	}
	return nil
}

func (s *Saver) addRepo(dir string) error {
	return s.write(line{"repo " + s.watches.of(dir).refs.HeadCommit(), dir})
}

func (s *Saver) beforeGit(name string, info hostfs.Info, act Act) error {
	repo, rel := repoAround(s.repos, name)
	switch part := partOf(rel); {
	case part == reflogFile && info.Mode != 0 && (act == Remove || act == Move):
		return s.keepObjects(repo.dir)
	case part != refFile || (state{Info: info}).isDir():
		return nil
	}
	// What the run has written in place must not be taken for the user's doing.
	watch := s.watches.of(repo.dir)
	for written := range watch.writing {
		_, isOpen := s.open[written]
		if isOpen && s.isClosed(written) {
			s.settle([]string{written})
		} else if isOpen {
			_ = s.observe(written, true) // the next call meets the same error
			continue
		}
		delete(watch.writing, written)
	}
	if act == Write {
		watch.writing[name] = true
	}
	return s.observe(name, false)
}

// observe logs the refs that rest on a file, if they are not as last seen.
func (s *Saver) observe(name string, isByRun bool) error {
	repo, rel := repoAround(s.repos, name)
	store := s.watches.of(repo.dir).refs
	refs, covers := store.InFile(rel)
	if covers != nil {
		refs = append(refs, repo.lacking(refs, covers)...)
	}
	var lines []line
	dropsCommits := false
	for _, ref := range refs {
		was := gitrepo.Ref{Name: ref.Name, Value: repo.known[ref.Name]}
		if was == ref {
			continue
		} else if s.until != 0 && ref.Value != "" && store.ChangedAt(ref.Name) > s.until {
			ref.Value = unknownValue
		}
		lines = append(lines, repo.refLine(wordFor(isByRun), ref.Name, ref.Value))
		dropsCommits = dropsCommits || (isByRun && drops(repo.dir, was, ref))
		if branch, isSymbolic := strings.CutPrefix(ref.Value, gitrepo.Symbolic); isSymbolic && isByRun && ref.Name == gitrepo.Head {
			defer s.noteBranch(repo.dir, branch)
		}
	}
	err := s.write(lines...)
	if dropsCommits {
		err = errors.Join(err, s.keepObjects(repo.dir))
	}
	return err
}

// lacking returns the known refs that a list should have, and does not.
func (r *repoChanges) lacking(listed []gitrepo.Ref, covers func(string) bool) (gone []gitrepo.Ref) {
	isListed := make(map[string]bool, len(listed))
	for _, ref := range listed {
		isListed[ref.Name] = true
	}
	for _, name := range r.order {
		if !isListed[name] && covers(name) {
			gone = append(gone, gitrepo.Ref{Name: name})
		}
	}
	return gone
}

// noteBranch logs where a branch was as the run checked it out, to tell later whether the user has gone on from there.
func (s *Saver) noteBranch(dir, branch string) {
	common := gitrepo.CommonDir(dir)
	if s.repos[common] == nil && s.addRepo(common) != nil {
		return
	}
	// A checkpoint has seen every branch, and must come to those that moved by itself.
	if repo := s.repos[common]; s.scope == nil && repo.known[branch] == "" {
		_ = s.write(repo.refLine("was", branch, s.watches.of(common).refs.Get(branch))) // undo is then only more careful
	}
}

// drops reports whether a move may leave commits that no ref leads to.
func drops(dir string, from, to gitrepo.Ref) bool {
	const mostRead = 100
	return from.Target() != "" && !gitrepo.Open(gitrepo.CommonDir(dir)).Descends(to.Target(), from.Target(), mostRead)
}

// keepObjects saves a repository's objects, which a later gc would otherwise be free to delete.
// To link them all is quicker than to find those that are needed.
func (s *Saver) keepObjects(dir string) (err error) {
	dir = gitrepo.CommonDir(dir)
	watch := s.watches.of(dir)
	if s.isReadOnly || time.Since(watch.keptAt) < SettleDelay {
		return nil
	} else if err := s.openSlots(); err != nil {
		return err
	}
	defer func() { watch.keptAt = time.Now() }()
	files, _ := hostfs.Walk(dir+"/objects", func(rel string, entry fs.DirEntry) (match, descend bool) {
		return entry.Type().IsRegular() && gitrepo.IsObjectFile("objects/"+rel), !strings.Contains(rel, "/")
	})
	var lines []line
	for _, name := range files {
		if s.objects[name] != "" {
			continue
		}
		info := hostfs.Lstat(name)
		c := s.contents[inodeOf(info)]
		if c == nil {
			c = &content{before: state{Info: info, slot: s.newSlot()}}
		}
		if c.kept == inPlace {
			if keepErr := s.keepObject(c, name); keepErr != nil {
				if !hostfs.IsAbsent(keepErr) { // a gc is at work
					err = cmp.Or(err, keepErr)
				}
				continue
			}
		}
		if c.kept == byLink {
			s.contents[inodeOf(info)] = c
		}
		lines = append(lines, line{"object " + c.before.slot, name})
	}
	return errors.Join(err, s.write(lines...))
}

// settleIndex saves the index that the run left too, so that its changes can be told from the user's entry by entry.
func (s *Saver) settleIndex(name string, after state) {
	changed, _ := repoAround(s.repos, name)
	repo, last := gitrepo.Open(gitrepo.CommonDir(changed.dir)), s.last(name)
	if last == nil {
		return
	}
	before := s.saved(name, last.before)
	if s.isReadOnly {
		_ = s.write(line{after.format("after", ""), name})
		return
	} else if s.openSlots() != nil {
		return
	}
	if before.isFile() && after.Mode == before.Mode && isSameIndex(repo, cmp.Or(before.source, name), name) {
		s.dropSpan(name, last) // as after `git status`
		return
	}
	lines := []line{{after.format("after", ""), name}}
	if after.isFile() {
		slot := cmp.Or(last.after.slot, s.newSlot())
		if s.fill(slot, func(temp hostfs.Entry) error { return copyFile(name, temp) }) == nil {
			lines = append(lines, line{"result " + slot, name})
		}
	}
	if s.write(lines...) != nil {
		s.open[name] = false
	}
	if before.source != "" && dropsStaged(repo, before.source, name, changed.head) {
		_ = s.keepObjects(changed.dir) // undo checks that they are there
	}
}

func (s *Saver) dropSpan(name string, last *span) {
	if s.write(line{"drop", name}) != nil {
		s.open[name] = false
		return
	}
	delete(s.contents, inodeOf(last.before.Info))
	if s.isOffline {
		return // the log on disk still names them
	}
	for _, slot := range []string{last.before.slot, last.after.slot} {
		if slot != "" {
			_ = s.slotEntry(slot).Remove()
		}
	}
}

// withFile opens a file that may be the workspace's, or a saved one whose path leads through /proc.
func withFile(name string, use func(*os.File) error) error {
	file, err := hostfs.Own(name).Open(os.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	return use(file)
}

func isSameIndex(repo *gitrepo.Repo, one, other string) bool {
	var sums [2]string
	for i, name := range []string{one, other} {
		err := withFile(name, func(file *os.File) (err error) {
			sums[i], err = repo.IndexSum(file)
			return err
		})
		if err != nil {
			return false
		}
	}
	return sums[0] == sums[1]
}

// dropsStaged reports whether an index had content that neither a new one nor a commit has.
func dropsStaged(repo *gitrepo.Repo, old, now, commit string) (isDropped bool) {
	scan := func(name string, visit func(gitrepo.IndexEntry) bool) error {
		return withFile(name, func(file *os.File) error { return gitrepo.ScanIndex(file, repo.IDSize(), visit) })
	}
	isListed := map[[20]byte]bool{}
	_ = scan(now, func(entry gitrepo.IndexEntry) bool {
		isListed[[20]byte(entry.ID)] = true
		return true
	})
	err := scan(old, func(entry gitrepo.IndexEntry) bool {
		if !isListed[[20]byte(entry.ID)] {
			committed, _ := repo.At(commit, string(entry.Path))
			isDropped = committed.ID != string(entry.ID)
		}
		return !isDropped
	})
	return isDropped || err != nil
}
