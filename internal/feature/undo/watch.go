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
	for _, dir := range s.newGitDirs(s.repos, name) {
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
	case part == objectFile && info.Kind() == unix.S_IFREG && (act == Remove || act == Move) && s.isMade(name):
		// The run made it, but a commit of the user's may have come to need it.
		return s.keepAlive([]string{name})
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
			s.noteMoves(written)
			continue
		}
		delete(watch.writing, written)
	}
	if act == Write {
		watch.writing[name] = true
	}
	return s.noteFound(name)
}

// noteFound logs the refs that rest on a file, if they are not as last seen, as the run finds them.
func (s *Saver) noteFound(name string) error {
	repo, refs := s.differingRefs(name)
	var lines []line
	for _, ref := range refs {
		lines = append(lines, repo.refLine("was", ref.Name, ref.Value))
	}
	return s.write(lines...)
}

// noteMoves logs the same as the run's doing.
func (s *Saver) noteMoves(name string) {
	repo, refs := s.differingRefs(name)
	var lines []line
	dropsCommits, branch := false, ""
	for _, ref := range refs {
		if s.until != 0 && ref.Value != "" && refChangedAt(s.watches.of(repo.dir).refs, repo.dir, ref.Name) > s.until {
			ref.Value = unknownValue
		}
		lines = append(lines, repo.refLine("now", ref.Name, ref.Value))
		dropsCommits = dropsCommits || drops(repo.dir, gitrepo.Ref{Name: ref.Name, Value: repo.known[ref.Name]}, ref)
		if target, isSymbolic := strings.CutPrefix(ref.Value, gitrepo.Symbolic); isSymbolic && ref.Name == gitrepo.Head {
			branch = target
		}
	}
	if len(lines) > 0 {
		s.note(append([]line{s.now()}, lines...)...)
	}
	if branch != "" {
		s.noteBranch(repo.dir, branch)
	}
	if dropsCommits {
		_ = s.keepObjects(repo.dir) // undo checks that they are there
	}
}

func (s *Saver) differingRefs(name string) (*repoChanges, []gitrepo.Ref) {
	repo, rel := repoAround(s.repos, name)
	refs, covers := refsInFile(s.watches.of(repo.dir).refs, rel)
	if covers != nil {
		refs = append(refs, repo.lacking(refs, covers)...)
	}
	return repo, slices.DeleteFunc(refs, func(ref gitrepo.Ref) bool { return ref.Value == repo.known[ref.Name] })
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
		s.note(repo.refLine("was", branch, s.watches.of(common).refs.Get(branch)))
	}
}

// drops reports whether a move may leave commits that no ref leads to.
func drops(dir string, from, to gitrepo.Ref) bool {
	const mostRead = 100
	return from.Target() != "" && !descends(gitrepo.Open(gitrepo.CommonDir(dir)), to.Target(), from.Target(), mostRead)
}

// keepObjects saves a repository's objects, which a later gc would otherwise be free to delete.
// To link them all is quicker than to find those that are needed.
func (s *Saver) keepObjects(dir string) error {
	dir = gitrepo.CommonDir(dir)
	watch := s.watches.of(dir)
	if s.isReadOnly || time.Since(watch.keptAt) < SettleDelay {
		return nil
	} else if err := s.openSlots(); err != nil {
		return err
	}
	defer func() { watch.keptAt = time.Now() }()
	files, _ := hostfs.Walk(dir+"/objects", func(rel string, entry fs.DirEntry) (match, descend bool) {
		return entry.Type().IsRegular() && isObjectFile("objects/"+rel), !strings.Contains(rel, "/")
	})
	return s.keepAlive(files)
}

func (s *Saver) keepAlive(objects []string) (err error) {
	var lines []line
	for _, name := range objects {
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
	s.note(lines...)
	return err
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
		s.note(line{after.format("after", ""), name})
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
	s.note(lines...)
	if before.source != "" && dropsStaged(repo, before.source, name, changed.head) {
		_ = s.keepObjects(changed.dir) // undo checks that they are there
	}
}

func (s *Saver) dropSpan(name string, last *span) {
	s.note(line{"drop", name})
	delete(s.contents, inodeOf(last.before.Info))
	if s.isOffline || len(s.unwritten) > 0 {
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
			sums[i], err = gitedit.IndexSum(repo, file)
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
