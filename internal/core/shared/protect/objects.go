package protect

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/origin"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Git believes its object store, so a forged file there changes what the user's own commits hold. When a command ends,
// each file that it has written there is checked, or removed if it is only a cache.

const (
	// checkPatience bounds the time for checking one command's objects.
	checkPatience = 8 * time.Second
	// maxSuspects bounds the names and the inodes that are noted. Past it, the whole store is checked.
	maxSuspects = 200_000
)

// suspects says which files of one object store a command may have written.
type suspects struct {
	// names are the folded paths in the store that were written, and the folders above them.
	names map[string]bool
	// changedSince, unless it is 0, adds the files whose status has changed since that time.
	changedSince int64
	// notes, from before the run, tell the files that have only been touched.
	notes []string
}

func foldCase(name string) string {
	return strings.ToLower(strings.ToUpper(paths.WithoutLigatures(name)))
}

func (r *Rules) suspectsIn(repo *origin.Repo) *suspects {
	if r.git.suspects[repo] == nil {
		r.git.suspects[repo] = &suspects{names: map[string]bool{}}
	}
	return r.git.suspects[repo]
}

// watchObjects notes a write that is allowed, if it can change an object.
func (r *Rules) watchObjects(w *Write) {
	if w.Act == Modify && w.Was.Links > 1 && len(r.git.linked) <= maxSuspects {
		r.git.linked[w.Was.Inode] = true // the file may be an object by another name
	}
	if w.Act != Modify && w.Act != Create && w.Act != Carry && w.Act != Install {
		return
	}
	for dir := parent(w.Path); dir != ""; dir = parent(dir) {
		repo := r.reposByDir[dir]
		if repo == nil {
			continue
		}
		rel, isInStore := strings.CutPrefix(foldCase(w.Path[len(dir):]), "/objects/")
		if !isInStore {
			continue
		}
		r.noteWork(nil)
		s := r.suspectsIn(repo)
		for ; rel != "" && len(s.names) <= maxSuspects; rel = parent(rel) {
			s.names[rel] = true
		}
	}
}

// checksObjectsOf is false for a clone that a sandbox made, all of whose history is the sandbox's.
func (r *Rules) checksObjectsOf(gitDir string) bool {
	return !r.isUnprotected(gitDir+"/objects") && (gitDir == r.workspace+"/.git" || !r.IsMade(gitDir))
}

// objectNotes stand for the packs and the alternates of some repositories. Git touches a pack whenever it would write
// an object that the pack has, and to check a large pack takes seconds.
func objectNotes(gitDirs []string) (notes []string) {
	for _, gitDir := range gitDirs {
		git := gitrepo.Open(gitDir)
		files, _, _ := hostfs.List(gitDir+"/objects/pack", maxSuspects)
		for _, file := range files {
			if pack, isIndex := strings.CutSuffix(gitDir+"/objects/pack/"+file.Name(), ".idx"); isIndex {
				notes = append(notes, itemNote(pack, git.PackChecksums(pack)))
			}
		}
		notes = append(notes, alternatesNote(gitDir+"/objects/"+alternatesFile))
	}
	return notes
}

func alternatesNote(name string) string {
	data, err := hostfs.ReadFile(name, gitrepo.MaxObject)
	return itemNote(name, fmt.Sprint(sha256.Sum256(data), err == nil))
}

// suspectObjects has Finish check the objects that have changed since some GitNotes were taken.
func (r *Rules) suspectObjects(gitDirs, notes []string) {
	for _, gitDir := range gitDirs {
		if repo := r.repo(gitDir); repo != nil {
			s := r.suspectsIn(repo)
			s.changedSince, s.notes = max(startOf(notes), 1), notes
		}
	}
}

// checkObjects follows claimCommits.
func (r *Rules) checkObjects(survivors origin.Survivors) {
	if len(r.git.linked) > 0 {
		for _, repo := range r.repos {
			r.suspectsIn(repo)
		}
	}
	defer clear(r.git.suspects)
	defer clear(r.git.linked)
	deadline := time.Now().Add(checkPatience)
	for repo, s := range r.git.suspects {
		if r.Root(repo.Dir()) == "" || !r.checksObjectsOf(repo.Dir()) {
			continue
		}
		c := &objectCheck{
			git: gitrepo.Open(repo.Dir()), store: repo.Dir() + "/objects/", notes: s.notes,
			survivors: survivors, isMade: r.IsMade(repo.Dir()), packs: map[string]bool{},
		}
		c.verifier = c.git.NewVerifier(deadline)
		written, isComplete := s.find(c.store, r.git.linked)
		for _, rel := range written {
			c.check(rel)
		}
		r.tellOfObjects(c, isComplete)
		claims, err := repo.ClaimStray(r.workTreeOf(repo.Dir()), c.verifier.Commits)
		r.noteClaimError(err)
		if !c.isMade {
			r.noteClaims(claims, repo.Dir())
		}
	}
}

func (r *Rules) tellOfObjects(c *objectCheck, isComplete bool) {
	if len(c.forged) > 0 {
		r.warnings = append(r.warnings, "git can now read other content for your own commits, because of "+
			r.SpellSome(c.forged)+"; run `cordon undo` before you use git there")
	} else if c.verifier.IsPartial || !isComplete {
		r.warnings = append(r.warnings, "not all new objects in "+r.spell(parent(parent(c.store)))+
			" could be checked; run `git fsck` before you check out anything there")
	}
}

// find returns the paths of the suspect files in a store. linked has the inodes that were written by any name.
func (s *suspects) find(store string, linked map[uint64]bool) (rels []string, isComplete bool) {
	isOverrun := len(s.names) > maxSuspects || len(linked) > maxSuspects
	needsStatus := s.changedSince != 0 || len(linked) > 0
	files, unlisted := hostfs.Walk(store, func(rel string, entry fs.DirEntry) (match, descend bool) {
		isNamed := isOverrun || s.names[foldCase(rel)]
		if entry.IsDir() {
			return false, isNamed || needsStatus
		}
		if isNamed || !needsStatus {
			return isNamed, false
		}
		info := hostfs.Lstat(store + rel)
		return linked[info.Inode] || (s.changedSince != 0 && info.Changed >= s.changedSince), false
	})
	for _, file := range files {
		rels = append(rels, strings.TrimPrefix(file, store))
	}
	return rels, len(unlisted) == 0
}
