package undo

import (
	"cmp"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/feature/undo/gitedit"
)

// A Saver reads the refs in a file just before the run changes that file, and again just after. So the log has the
// run's own moves, and none that the user made at the same time.

// repoWatch is what a Saver keeps for one git directory.
type repoWatch struct {
	refs *gitrepo.RefStore
	// writing has the files of refs that were opened to be written in place.
	writing map[string]bool
	// keptAt is when the repository's objects were last saved.
	keptAt time.Time
}

type repoWatches map[string]*repoWatch

func (w repoWatches) of(dir string) *repoWatch {
	if w[dir] == nil {
		w[dir] = &repoWatch{refs: gitrepo.OpenRefs(dir), writing: map[string]bool{}}
	}
	return w[dir]
}

// findRepos logs the git directories around a path that the log does not have yet.
func (s *Saver) findRepos(name string) error {
	for _, dir := range s.newGitDirs(s.repos, name) {
		if err := s.addRepo(dir); err != nil {
			return err
		}
	}
	return nil
}

func (s *Saver) addRepo(dir string) error {
	return s.logBefore(line{"repo " + s.watches.of(dir).refs.HeadCommit(), dir})
}

// beforeGit prepares for an act on a file of a git directory. For any other path it does nothing.
func (s *Saver) beforeGit(name string, info hostfs.Info, act Act) error {
	repo, rel := repoAround(s.repos, name)
	switch role := roleOf(rel); {
	case role == reflogFile && info.Mode != 0 && (act == Remove || act == Move):
		return s.keepObjects(repo.dir) // a reflog may be all that keeps some commits alive
	case role == objectFile && info.Kind() == unix.S_IFREG && (act == Remove || act == Move) && s.wasCreated(name):
		// The run made this object, but a commit of the user's may have come to need it.
		return s.keepAlive([]string{name})
	case role != refFile || (state{Info: info}).isDir():
		return nil
	}
	// First log what the run has written in place, or logFoundRefs would take it for the user's doing.
	watch := s.watches.of(repo.dir)
	for written := range watch.writing {
		_, isOpen := s.unsettled[written]
		if isOpen && s.isClosed(written) {
			s.settle([]string{written})
		} else if isOpen {
			s.logMovedRefs(written)
			continue
		}
		delete(watch.writing, written)
	}
	if act == Write {
		watch.writing[name] = true
	}
	return s.logFoundRefs(name)
}

// logFoundRefs logs the refs in a file that differ from their last known values, as values that the run found.
func (s *Saver) logFoundRefs(name string) error {
	repo, refs := s.differingRefs(name)
	var lines []line
	for _, ref := range refs {
		lines = append(lines, repo.refLine("was", ref.Name, ref.Value))
	}
	return s.logBefore(lines...)
}

// logMovedRefs logs the refs in a file that differ from their last known values, as moves that the run made.
func (s *Saver) logMovedRefs(name string) {
	repo, refs := s.differingRefs(name)
	var lines []line
	dropsCommits := false
	branch := "" // the branch that the run has checked out, if it moved HEAD
	for _, ref := range refs {
		store := s.watches.of(repo.dir).refs
		if s.until != 0 && ref.Value != "" && refChangedAt(store, repo.dir, ref.Name) > s.until {
			ref.Value = unknownValue
		}
		lines = append(lines, repo.refLine("now", ref.Name, ref.Value))
		old := gitrepo.Ref{Name: ref.Name, Value: repo.known[ref.Name]}
		dropsCommits = dropsCommits || mayOrphanCommits(repo.dir, old, ref)
		target, isSymbolic := strings.CutPrefix(ref.Value, gitrepo.Symbolic)
		if isSymbolic && ref.Name == gitrepo.Head {
			branch = target
		}
	}
	if len(lines) > 0 {
		s.logAfter(append([]line{s.now()}, lines...)...)
	}
	if branch != "" {
		s.logBranch(repo.dir, branch)
	}
	if dropsCommits {
		_ = s.keepObjects(repo.dir) // an undo checks that the objects exist before it uses them
	}
}

// differingRefs returns the refs in a file that differ from their last known values. A deleted ref has no value.
func (s *Saver) differingRefs(name string) (*repoChanges, []gitrepo.Ref) {
	repo, rel := repoAround(s.repos, name)
	refs, covers := refsInFile(s.watches.of(repo.dir).refs, rel)
	if covers != nil {
		refs = append(refs, repo.missingFrom(refs, covers)...)
	}
	return repo, slices.DeleteFunc(refs, func(ref gitrepo.Ref) bool { return ref.Value == repo.known[ref.Name] })
}

// missingFrom returns the known refs that covers accepts, and that are not listed.
func (r *repoChanges) missingFrom(listed []gitrepo.Ref, covers func(string) bool) (gone []gitrepo.Ref) {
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

// logBranch logs where a branch was when the run checked it out. An undo can then tell whether the user has
// committed to it since.
func (s *Saver) logBranch(dir, branch string) {
	common := gitrepo.CommonDir(dir)
	if s.repos[common] == nil && s.addRepo(common) != nil {
		return
	}
	// Skip this for a checkpoint. It has logged every branch, and must still find the branch's own move.
	if repo := s.repos[common]; s.scope == nil && repo.known[branch] == "" {
		s.logAfter(repo.refLine("was", branch, s.watches.of(common).refs.Get(branch)))
	}
}

// mayOrphanCommits reports whether moving a ref may leave commits that no ref leads to.
func mayOrphanCommits(dir string, from, to gitrepo.Ref) bool {
	const maxCommits = 100
	if from.Target() == "" {
		return false
	}
	return !descends(gitrepo.Open(gitrepo.CommonDir(dir)), to.Target(), from.Target(), maxCommits)
}

// keepObjects saves a repository's objects, as a later gc would be free to delete them. Linking all of them is
// quicker than finding the ones that are needed.
func (s *Saver) keepObjects(dir string) error {
	dir = gitrepo.CommonDir(dir)
	watch := s.watches.of(dir)
	if s.isReadOnly || time.Since(watch.keptAt) < SettleDelay {
		return nil
	}
	if err := s.openSlots(); err != nil {
		return err
	}
	defer func() { watch.keptAt = time.Now() }()
	files, _ := hostfs.Walk(dir+"/objects", func(rel string, entry fs.DirEntry) (match, descend bool) {
		return entry.Type().IsRegular() && isObjectFile("objects/"+rel), !strings.Contains(rel, "/")
	})
	return s.keepAlive(files)
}

// keepAlive saves and logs each object that is not saved yet.
func (s *Saver) keepAlive(objects []string) (err error) {
	var lines []line
	for _, name := range objects {
		if s.objects[name] != "" {
			continue
		}
		info := hostfs.Lstat(name)
		c := s.originals[inodeOf(info)]
		if c == nil {
			c = &original{before: state{Info: info, slot: s.newSlot()}}
		}
		if c.kept == inPlace {
			if keepErr := s.keepObject(c, name); keepErr != nil {
				if !hostfs.IsAbsent(keepErr) { // a gc may have just removed it
					err = cmp.Or(err, keepErr)
				}
				continue
			}
		}
		if c.kept == byLink {
			s.originals[inodeOf(info)] = c
		}
		lines = append(lines, line{"object " + c.before.slot, name})
	}
	s.logAfter(lines...)
	return err
}

// settleIndex logs the result for git's index. It also saves a copy of the new index, so that an undo can tell the
// run's changes from the user's, entry by entry.
func (s *Saver) settleIndex(name string, after state) {
	changed, _ := repoAround(s.repos, name)
	repo := gitrepo.Open(gitrepo.CommonDir(changed.dir))
	last := s.last(name)
	if last == nil {
		return
	}
	before := s.saved(name, last.before)
	if s.isReadOnly {
		s.logAfter(line{after.format("after", ""), name})
		return
	}
	if s.openSlots() != nil {
		return
	}
	if before.isFile() && after.Mode == before.Mode && isSameIndex(repo, cmp.Or(before.source, name), name) {
		s.dropSpan(name, last) // git only renewed its cache, as `git status` does
		return
	}
	lines := []line{{after.format("after", ""), name}}
	if after.isFile() {
		slot := cmp.Or(last.after.slot, s.newSlot())
		if s.writeSlot(slot, func(temp hostfs.Entry) error { return copyFile(name, temp) }) == nil {
			lines = append(lines, line{"result " + slot, name})
		}
	}
	s.logAfter(lines...)
	if before.source != "" && dropsStaged(repo, before.source, name, changed.head) {
		_ = s.keepObjects(changed.dir) // an undo checks that the objects exist before it uses them
	}
}

// dropSpan removes a path's last span from the log, and deletes the files that were saved for it.
func (s *Saver) dropSpan(name string, last *span) {
	s.logAfter(line{"drop", name})
	delete(s.originals, inodeOf(last.before.Info))
	if s.isInMemory || len(s.unwritten) > 0 {
		return // the log on disk still names the saved files
	}
	for _, slot := range []string{last.before.slot, last.after.slot} {
		if slot != "" {
			_ = s.slotEntry(slot).Remove()
		}
	}
}

// withFile opens a file for use. It allows links on the way, as the path of a saved file may lead through /proc.
func withFile(name string, use func(*os.File) error) error {
	file, err := hostfs.Own(name).Open(os.O_RDONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	return use(file)
}

// isSameIndex reports whether two index files stage the same content.
func isSameIndex(repo *gitrepo.Repo, one, other string) bool {
	var sums [2]string
	for i, name := range []string{one, other} {
		err := withFile(name, func(file *os.File) (err error) {
			sums[i], err = gitedit.IndexSum(repo, file)
			return err
		})
		if err != nil {
			return false
		}
	}
	return sums[0] == sums[1]
}

// dropsStaged reports whether the old index had content that is neither in the new index nor in the commit.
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
