package protect

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/origin"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// This file has package origin watch each repository that a run writes to, and claim what the run added to it.

// maxWatched bounds the open snapshots, as a test suite may make thousands of repositories.
const maxWatched = 128

// repo returns the repository that a git directory belongs to, or nil if that is absent. Writes in it are watched from
// then on.
func (r *Rules) repo(gitDir string) *origin.Repo {
	common := gitrepo.CommonDir(gitDir)
	identity := hostfs.Identity(common)
	if identity == "" {
		return nil
	}
	repo := r.repos[identity]
	if repo == nil {
		repo = r.ledger.Repo(common, identity)
		r.repos[identity] = repo
	}
	repo.SetDir(common)
	r.reposByDir[common] = repo
	return repo
}

// watchNew notes a folder that has just become a git directory.
func (r *Rules) watchNew(gitDir string) {
	if gitrepo.CommonDir(gitDir) != gitDir {
		return // a linked work tree's, in a repository that is watched already
	}
	if repo := r.repo(gitDir); repo != nil {
		r.makeRoomToWatch()
		_ = repo.WatchNew() // each later write there tries again, and is refused if that fails
		r.watched = append(r.watched, repo)
	}
}

// watchRefs must succeed before a path may change, if it lies in a repository.
func (r *Rules) watchRefs(name string) error {
	for dir := name; dir != ""; dir = parent(dir) {
		repo := r.reposByDir[dir]
		if repo == nil || repo.IsWatched() || cannotMoveRefs(name[len(dir):]) {
			continue
		}
		r.makeRoomToWatch()
		if err := repo.Watch(); err != nil {
			return err
		}
		r.watched = append(r.watched, repo)
	}
	return nil
}

// cannotMoveRefs spares `git status` and `git add` a snapshot. rest is a path in a git directory.
func cannotMoveRefs(rest string) bool {
	return rest == "/index" || rest == "/index.lock" || strings.HasPrefix(rest, "/objects/")
}

func (r *Rules) makeRoomToWatch() {
	if len(r.watched) >= maxWatched {
		r.claimCommits(origin.SomeSurvive)
	}
}

// forgetRepo drops a git directory that has been deleted.
func (r *Rules) forgetRepo(dir string) {
	if repo := r.reposByDir[dir]; repo != nil {
		repo.Abandon()
		maps.DeleteFunc(r.claimed, func(_, gitDir string) bool { return paths.Within(gitDir, dir) })
		delete(r.reposByDir, dir)
		maps.DeleteFunc(r.repos, func(_ string, known *origin.Repo) bool { return known == repo })
	}
}

// workTreeOf returns where a git directory's paths are checked out. Any place will do for a bare repository.
func (r *Rules) workTreeOf(gitDir string) origin.WorkTree {
	top := r.workspace
	if isDotGit(path.Base(gitDir)) && r.Root(parent(gitDir)) != "" {
		top = parent(gitDir)
	} else if named, found := r.topsByGitDir[gitDir]; found && r.Root(named) != "" {
		top = named
	}
	isProtected := func(name string, mode uint32) bool {
		// To classify a link takes system calls, and an index has many entries.
		return r.Classify(name, unix.S_IFREG).Class != Free ||
			(mode == gitrepo.ModeLink && r.Classify(name, unix.S_IFLNK).Class.MayBeHeld())
	}
	return origin.WorkTree{Top: top, IsMade: r.IsMade(gitrepo.CommonDir(gitDir)), IsProtected: isProtected}
}

// claimIndex must succeed before an index is installed.
func (r *Rules) claimIndex(name string, old, index []byte) error {
	gitDir := parent(name)
	repo := r.repo(gitDir)
	if repo == nil {
		return nil
	}
	if !strings.EqualFold(path.Base(name), "index") {
		return r.checkSharedIndex(name, index)
	}
	if err := r.checkHiddenEntries(gitDir, old, index); err != nil {
		return err
	}
	for _, tracked := range r.held.TrackedAgain(gitDir, old, index) {
		if r.held.Drop(tracked) == nil {
			r.trackedAgain = append(r.trackedAgain, tracked)
		}
	}
	claims, err := repo.ClaimIndex(r.workTreeOf(gitDir), gitDir, old, index)
	r.noteClaims(claims, gitDir)
	return err
}

// checkConflicts refuses a new index that resolves a held conflict with the file that stayed on the host.
func (r *Rules) checkConflicts(gitDir string, old, index []byte) error {
	lost := r.held.LostInConflict(gitDir, old, index)
	if lost == "" {
		return nil
	}
	const format = "it would resolve the conflict in %s, which is held, with the file as it was before; " +
		"take one side with git checkout COMMIT -- FILE, or apply it with cordon review and resolve it there"
	return fmt.Errorf(format, r.spell(lost))
}

// checkCommit judges the index of `git commit -a`, which installs that only after it has moved the branch.
// It writes its message first, and the new index is in the lock file by then.
func (r *Rules) checkCommit(name string) error {
	gitDir, isMessage := strings.CutSuffix(name, "/COMMIT_EDITMSG")
	if !isMessage || (r.held.IsEmpty() && len(r.hidden) == 0 && !r.disguises.isGuard) {
		return nil
	}
	old, _ := hostfs.ReadFile(gitDir+"/index", gitrepo.MaxIndex)
	index, _ := hostfs.ReadFile(gitDir+"/index.lock", gitrepo.MaxIndex)
	return cmp.Or(r.checkConflicts(gitDir, old, index), r.checkHiddenEntries(gitDir, old, index))
}

// checkSharedIndex holds a shared index to the hash in its name, as git does not. Otherwise it could be swapped for one
// with other paths, after the entries that rest on it have been claimed.
func (r *Rules) checkSharedIndex(name string, data []byte) error {
	base := path.Base(name)
	if isIndexName(base) && !gitrepo.Open(gitrepo.CommonDir(parent(name))).IsSharedIndex(base, data) {
		return errors.New("its content does not match its name")
	}
	return nil
}

// noteClaims keeps the versions that are worth a warning: those that would be held if they were written.
func (r *Rules) noteClaims(claims origin.Claims, gitDir string) {
	if r.isCopy {
		return // the host claims them
	}
	// A copy of a repository may get its index before its objects.
	r.isClaimPartial = r.isClaimPartial || (claims.IsPartial && !r.IsMade(gitrepo.CommonDir(gitDir)))
	for _, version := range claims.Versions {
		// A push to a local repository brings it the workspace's own versions.
		if !version.IsRead || (!r.isHarmlessNow(version.Path, version.File) && !r.isInOtherHistory(version, gitDir)) {
			r.claimed[version.Path] = gitDir
		}
	}
}

// isInOtherHistory reports whether a version is in the host's commits, in another repository than gitDir's.
func (r *Rules) isInOtherHistory(version origin.Version, gitDir string) bool {
	r.Approach(version.Path)
	repo, _ := r.repoOf(version.Path)
	return repo != nil && repo.Dir() != gitrepo.CommonDir(gitDir) && r.isCommitted(version.Path, version.File)
}

func (r *Rules) noteClaimError(err error) { r.claimError = cmp.Or(r.claimError, err) }

func (r *Rules) claimCommits(survivors origin.Survivors) {
	for _, repo := range r.watched {
		claims, err := repo.Claim(r.workTreeOf(repo.Dir()), survivors)
		r.noteClaimError(err)
		// A clone brings a whole history, and its checkout has named what matters.
		if !r.IsMade(repo.Dir()) {
			r.noteClaims(claims, repo.Dir())
		}
		if len(claims.Replaced) > 0 && !r.isCopy {
			r.warnings = append(r.warnings, "git now reads other content in place of "+r.SpellSome(claims.Replaced)+
				", also in your own commits; read it, or take it back with `git replace -d`, before you use git there")
		}
	}
	r.watched = nil
}

// Finish must follow a command's last write. It claims the command's commits, checks its objects, and returns warnings
// for the user. The Rules can go on to judge another command.
func (r *Rules) Finish(survivors origin.Survivors) (warnings []string) {
	r.claimCommits(survivors)
	r.checkObjects(survivors)
	warnings, r.warnings = r.warnings, nil
	var names []string
	for _, name := range slices.Sorted(maps.Keys(r.claimed)) {
		w := r.held.Get(name)
		isToldOf := w != nil && w.Checkout.Top != "" // by its own block line
		if !isToldOf {
			names = append(names, name)
		}
	}
	if len(names) > 0 {
		const text = "git now has a version of %s that did not come from the host; git on the host would " +
			"check it out without review, so read it first"
		warnings = append(warnings, fmt.Sprintf(text, r.SpellSome(names)))
	}
	if len(r.trackedAgain) > 0 {
		warnings = append(warnings, "git tracks "+r.SpellSome(r.trackedAgain)+" again, so the held deletion is dropped")
		_ = r.held.Settle() // a later run or review tries again
		r.trackedAgain = nil
	}
	if r.isClaimPartial {
		warnings = append(warnings, "some of what git gained could not be searched for protected files; "+
			"read it before you check it out on the host")
	}
	if r.claimError != nil {
		warnings = append(warnings, "cannot note which commits the command made: "+r.claimError.Error())
	}
	clear(r.claimed)
	r.isClaimPartial, r.claimError = false, nil
	return warnings
}

func (r *Rules) spell(name string) string { return strings.TrimPrefix(name, r.workspace+"/") }

// SpellSome lists the first few of some paths, for one line of text.
func (r *Rules) SpellSome(names []string) string {
	const most = 8
	var spelled []string
	for _, name := range names[:min(len(names), most)] {
		spelled = append(spelled, r.spell(name))
	}
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(spelled, ", "), len(names)-most)
	}
	return strings.Join(spelled, ", ")
}
