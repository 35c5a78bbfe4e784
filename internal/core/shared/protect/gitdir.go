package protect

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

func exists(name string) bool { return hostfs.Lstat(name).Mode != 0 }

// IsGitDir reports whether git would take a folder for a repository's.
func IsGitDir(dir string) bool { return isGitDirWith(dir, "") }

// isGitDirWith is IsGitDir, as if the folder also held a name.
func isGitDirWith(dir, added string) bool {
	has := func(name string) bool { return strings.EqualFold(name, added) || exists(dir+"/"+name) }
	switch {
	case isDotGit(path.Base(dir)):
		return true
	case has("HEAD"):
		return (has("objects") && has("refs")) || has("commondir")
	}
	// A linked worktree uses its repository whether or not that has a HEAD.
	return has("worktrees") && has("objects") && has("refs")
}

// IsMarker reports whether a name is one by which git knows its directories.
func IsMarker(name string) bool {
	for _, marker := range []string{"HEAD", "objects", "refs", "commondir", "worktrees"} {
		if strings.EqualFold(name, marker) {
			return true
		}
	}
	return false
}

// Completes reports whether making a path would turn its folder into a git directory.
func Completes(name string) bool {
	dir, base := parent(name), path.Base(name)
	return IsMarker(base) && isGitDirWith(dir, base) && !IsGitDir(dir)
}

func gitDirAround(root, name string) string {
	for dir := parent(name); len(dir) >= len(root); dir = parent(dir) {
		if IsGitDir(dir) {
			return dir
		}
	}
	return ""
}

// The kinds of fact in a Memory.
const (
	madeFact   = "made "   // a git directory that a command made
	remoteFact = "remote " // a remote or an upstream that a command added
	branchFact = "branch " // a branch whose upstream was the user's, until a command changed it
	watchFact  = "watch "  // a path that bears on others, wherever it lies
)

// watch has later runs inspect a file that points git somewhere, so that they keep links out of that path.
func (r *Rules) watch(name string) error {
	if err := r.memory.Add(watchFact + name); err != nil {
		return fmt.Errorf("it points git elsewhere, and that cannot be recorded: %w", err)
	}
	return nil
}

// IsMade reports whether a sandboxed command made a git directory, in any run.
func (r *Rules) IsMade(gitDir string) bool { return r.memory.Has(madeFact + hostfs.Identity(gitDir)) }

// Made notes a git directory that has just come to be.
func (r *Rules) Made(gitDir string) {
	if identity := hostfs.Identity(gitDir); identity != "" && !r.IsMade(gitDir) {
		_ = r.memory.Add(madeFact + identity)
		r.git.push.isNew[identity] = true
		config, _ := hostfs.ReadFile(gitDir+"/config", gitconfig.MaxFileSize)
		r.noteRemotes(gitDir+"/config", nil, config)
	}
	r.watchNewGitDir(gitDir)
	r.watchNew(gitDir)
	if isDotGit(path.Base(gitDir)) {
		r.examineFolder(parent(gitDir))
	}
}

// repoOwner says who made a repository.
type repoOwner uint8

const (
	userOwned repoOwner = iota
	sandboxOwned
)

func (r *Rules) ownerOf(gitDir string) repoOwner {
	if r.IsMade(gitDir) {
		return sandboxOwned
	}
	return userOwned
}

// CheckGitDir judges a folder that is about to be a git directory at the path
// to. It returns the files that were judged by content. The caller must write
// them anew, since a descriptor may be open on one.
func (r *Rules) CheckGitDir(dir hostfs.Entry, to string) (judged map[string][]byte, err error) {
	if r.isProtectedFolder(to) {
		return nil, &Violation{Path: to, Verdict: Verdict{Fixed, repositoryReason}}
	}
	r.watchNewGitDir(to)
	judged = map[string][]byte{}
	return judged, dir.Descend(to, func(child hostfs.Entry, name string, kind uint32) error {
		first, rest, _ := strings.Cut(name[len(to)+1:], "/")
		verdict := gitFile(first)
		if verdict.Class != Free {
			verdict = classifyGitFile(verdict, rest, kind)
		} else if kind == unix.S_IFLNK {
			verdict = Verdict{Fixed, linkReason}
		}
		switch {
		case verdict.Class == Free || r.isUnprotected(name):
			return nil
		case !verdict.Class.GoesByContent():
			return &Violation{Path: name, Verdict: verdict}
		}
		data, err := child.Read(verdict.Class.MaxSize())
		if err == nil {
			err = r.checkContentOf(name, verdict.Class, nil, data, sandboxOwned)
		}
		if err != nil {
			return &Violation{Path: name, Verdict: Verdict{verdict.Class, err.Error()}}
		}
		judged[child.Name] = data
		return nil
	})
}

// checkContent says what is wrong with data as the new content of one of git's own files.
func (r *Rules) checkContent(name string, class Class, old, data []byte) error {
	return r.checkContentOf(name, class, old, data, r.ownerOf(parent(name)))
}

// checkContentOf is checkContent for a caller that knows better than the Memory who made the repository.
func (r *Rules) checkContentOf(name string, class Class, old, data []byte, owner repoOwner) error {
	switch class {
	case Config:
		return r.checkConfig(name, old, data, owner)
	case Modules:
		return r.checkModules(name, old, data)
	case Index:
		return r.checkIndex(name, data)
	case Pointer:
		return r.checkPointer(name, data)
	case CommonDir:
		common := gitrepo.CommonDir(parent(name))
		if trimLine(data) != "../.." || common == parent(name) || !IsGitDir(r.currentPath(common)) {
			return errors.New(pointerReason)
		}
		return nil
	case BackPointer:
		target := absolute(trimLine(data), parent(name))
		if owner != sandboxOwned {
			return errors.New(outsideTreeReason)
		}
		if r.Root(target) == "" && !strings.HasPrefix(target, "/tmp/") {
			return errors.New(outsideTreeReason + r.howToAddTree(path.Dir(target)))
		}
		return r.checkTop(hostfs.Resolve(path.Dir(target)).Path) // `git worktree repair` puts a pointer there
	default:
		return errors.New("it is protected")
	}
}

const outsideTreeReason = "it would give a work tree outside the sandbox this repository"

// howToAddTree returns "" for a place that may hold the user's settings or keys.
func (r *Rules) howToAddTree(dir string) string {
	if strings.Contains(dir, "/.") || paths.Within(r.workspace, dir) {
		return ""
	}
	return "; to add the work tree, use --write " + printable.ShellWord(paths.Spell(dir, r.workspace)) +
		" after `mkdir " + printable.ShellWord(dir) + "`"
}

func trimLine(data []byte) string { return strings.TrimRight(string(data), "\r\n") }

func absolute(name, dir string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(dir, name)
}

// Moving announces a rename that is being judged. Until done is called, the checks look in from for what will be in
// to.
func (r *Rules) Moving(from, to string) (done func()) {
	r.movingFrom, r.movingTo = from, to
	return func() { r.movingFrom, r.movingTo = "", "" }
}

// currentPath returns where a path's file is at the moment, during a rename that Moving has announced.
func (r *Rules) currentPath(name string) string {
	if r.movingTo != "" && paths.Within(name, r.movingTo) {
		return r.movingFrom + name[len(r.movingTo):]
	}
	return name
}

// plainTarget returns where a path in one of git's files leads, if that is a
// guarded place and no link can change it.
func (r *Rules) plainTarget(text, dir string) (string, error) {
	target := absolute(text, dir)
	if strings.TrimPrefix(text, "./") != path.Clean(text) || strings.ContainsAny(text, "\x00\n") ||
		r.Root(target) == "" || len(hostfs.Resolve(r.currentPath(target)).Links) > 0 {
		return "", fmt.Errorf("it points git to %.200s, which is not a plain path in the workspace", text)
	}
	return target, nil
}

func (r *Rules) checkPointer(name string, data []byte) error {
	text, isPointer := strings.CutPrefix(trimLine(data), "gitdir: ")
	if !isPointer {
		return errors.New(pointerReason)
	}
	gitDir, err := r.plainTarget(text, parent(name))
	err = cmp.Or(err, r.checkTop(parent(name)))
	if err != nil {
		return err
	}
	// Git checks out no path with .git in it, but a clone can hold a bare repository.
	common := gitrepo.CommonDir(gitDir)
	isWorkspaceRepo := r.repository != "" && strings.HasPrefix(common+"/", r.repository+"/")
	isOwn := strings.Contains(common+"/", "/.git/") || isWorkspaceRepo
	if IsGitDir(r.currentPath(common)) && !isOwn && !r.IsMade(r.currentPath(common)) {
		return fmt.Errorf("it points git to %s, whose config and hooks came with the workspace", gitDir)
	}
	if err := cmp.Or(r.checkRunPaths(gitDir, parent(name)), r.checkReplacement(name, common)); err != nil {
		return err
	}
	if r.git.push.isSet {
		err = r.ledger.NoteWorkTree(parent(name)) // which then shares no approvals
	}
	return cmp.Or(err, r.watch(name))
}

// checkRunPaths judges a new top for a repository's work tree, by what its config would then make git run.
func (r *Rules) checkRunPaths(gitDir, top string) error {
	for _, run := range runPaths(r.loadConfig(r.currentPath(gitDir)), gitDir, top) {
		hooks := run.Name
		place := hostfs.Resolve(r.currentPath(hooks))
		// Another repository may name the folder as its work tree before the folder exists.
		isTaken := place.Exists || place.Barrier != "" || len(place.Links) > 0 || r.noLinks[hooks] != ""
		if isTaken && r.Root(hooks) != "" && !r.isSafeToRun(hooks, top) {
			return fmt.Errorf("git would then run the hooks in %s", hooks)
		}
	}
	return nil
}

// isSafeToRun reports whether no command has had a say in what is at a path, which a work tree's git would run.
func (r *Rules) isSafeToRun(name, top string) bool {
	if r.listedAtStart == nil {
		return r.listed[name] != ""
	}
	return r.listedAtStart[name] != "" || r.isCheckedOut(name, top)
}

// whyKept returns why a path that may be written must not be removed. The class is Free if it may be.
func (r *Rules) whyKept(name string) Verdict {
	dir, base := parent(name), path.Base(name)
	isNeededMarker := IsMarker(base) && base != "worktrees" && !isDotGit(path.Base(dir))
	if isNeededMarker && IsGitDir(dir) && !r.mayDismantle(dir) && !r.isUnprotected(name) {
		return Verdict{Fixed, "without it, the folder's config and hooks would not be protected"}
	}
	if at := strings.LastIndex(dir, "/worktrees/"); at >= 0 && !strings.HasSuffix(name, ".lock") {
		own, _, _ := strings.Cut(dir[at+len("/worktrees/"):], "/")
		if r.isOutOfView(dir[:at]+"/worktrees/"+own) && !r.isUnprotected(name) {
			return Verdict{Fixed, outOfViewReason}
		}
	}
	return Verdict{}
}

// MustStayOpen reports whether a folder must stay readable: it is, or leads to, something that later runs read to know
// what to protect.
func (r *Rules) MustStayOpen(dir string) bool {
	_, isOnPath := r.noLinks[dir]
	return (isOnPath || IsGitDir(dir) || isHooksFolder(dir) || isSequencerFolder(dir)) && !r.isUnprotected(dir)
}

func isHooksFolder(dir string) bool { return path.Base(dir) == HooksFolder && IsGitDir(parent(dir)) }

const outOfViewReason = "its work tree is outside the sandbox, and not gone"

// isOutOfView reports whether git in the sandbox would take a linked work tree for deleted, and prune it.
func (r *Rules) isOutOfView(gitDir string) bool {
	data, err := hostfs.ReadFile(gitDir+"/gitdir", gitconfig.MaxFileSize)
	return err == nil && r.Root(absolute(trimLine(data), gitDir)) == "" && IsGitDir(gitDir) && !r.IsMade(gitDir)
}

// MayRemove reports whether one of git's own files is a sandbox's to delete or move.
func (r *Rules) MayRemove(name string, class Class) bool {
	switch class {
	case Config, CommonDir, BackPointer:
		return r.mayDismantle(parent(name))
	case Index:
		return true
	case Pointer:
		r.NoteRepository(name)
		return r.IsMade(name) || r.isNested(parent(name))
	case Modules:
		tree := r.trees[parent(name)]
		return tree != nil && tree.made && tree.Top != r.workspace
	default:
		return false
	}
}

// isNested reports whether a folder lies beneath the top of the workspace.
func (r *Rules) isNested(dir string) bool {
	return dir != r.workspace && paths.Within(dir, r.workspace)
}

// mayDismantle reports whether a git directory may lose the files that make it one. Of the user's, that holds for a
// nested repository and for a linked work tree in view: what is left is no worse than what a sandbox could make there,
// once its place has been noted.
// A bare repository may be tracked, and a checkout on the host would complete it again around a planted config.
func (r *Rules) mayDismantle(gitDir string) bool {
	if r.IsMade(gitDir) {
		return true
	}
	own := gitrepo.GitDir(r.workspace)
	top, _, isInDotGit := strings.Cut(gitDir+"/", "/.git/")
	isLinked := gitrepo.CommonDir(gitDir) != gitDir
	if !isInDotGit || (own != "" && paths.Within(own, gitDir)) || (!isLinked && !r.isNested(top)) {
		return false
	}
	r.NoteRepository(gitDir)
	return !r.isOutOfView(gitDir) && !slices.ContainsFunc(subfolders(gitDir+"/worktrees"), r.isOutOfView)
}

// Installed notes the new content of one of git's own files, once it is in place.
func (r *Rules) Installed(name string, class Class, old, data []byte) {
	switch class {
	case Pointer:
		_ = r.memory.Add(madeFact + hostfs.Identity(name))
		r.examineFolder(parent(name))
	case Config:
		r.noteRemotes(name, old, data)
		r.noteChosen(name, old, data)
		r.forbidLinksToWorkTree(parent(name))
	default:
	}
}
