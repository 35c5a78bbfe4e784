package protect

import (
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/harmless"
	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Where there is no guard, protected paths are found by walks: before the run, to mount over them, and in the sweep
// after it, to see what has changed. This file has what those need of the Rules.

// Existing returns the protected paths that exist, each with its reason. The reason is "" for a link that only lies on
// the way to a protected path. An index must stay writable, so it is left out.
func (r *Rules) Existing() map[string]string {
	r.Approach(r.workspace)
	found := map[string]string{}
	r.survey(func(_ hostfs.Entry, name string, kind uint32, verdict Verdict) {
		if verdict.Class == Index {
			return
		}
		r.Inspect(name, kind)
		switch {
		case verdict.Class != Free:
			found[name] = verdict.Reason
		case isHooksFolder(name) && !r.isUnprotected(name):
			found[name] = hooksReason
		case path.Base(parent(name)) == "worktrees" && r.isOutOfView(name):
			found[name] = outOfViewReason
		}
	})
	maps.Copy(found, r.listed)
	for name := range r.linksOnPath {
		if r.classify(name, unix.S_IFREG).Class == Free {
			found[name] = ""
		}
	}
	maps.DeleteFunc(found, func(name, _ string) bool { return !exists(name) || r.isUnprotected(name) })
	return found
}

// Discovered returns rules for the paths that links and git configs have been found to protect. With them, a search
// after the run need not follow any link or config, which the command may have made.
func (r *Rules) Discovered() (rules []link.Rule) {
	for _, name := range slices.Sorted(maps.Keys(r.listed)) {
		rules = append(rules, link.Rule{Kind: link.Protected, Path: name, Text: r.listed[name]})
	}
	for _, rule := range r.patterns {
		if rule.Kind == standIn {
			rules = append(rules, rule)
		}
	}
	return rules
}

// Tracked returns which of some protected paths the index of their work tree lists.
func (r *Rules) Tracked(names []string) map[string]bool {
	byTree := map[Tree][]string{}
	for _, name := range names {
		r.Approach(name)
		if tree := r.TreeOf(name); tree != nil {
			byTree[*tree] = append(byTree[*tree], name[len(tree.Top)+1:])
		}
	}
	tracked := map[string]bool{}
	for tree, rels := range byTree {
		slices.Sort(rels)
		index, _ := hostfs.ReadFile(tree.gitDir+"/index", gitrepo.MaxIndex)
		repo := gitrepo.Open(gitrepo.CommonDir(tree.gitDir))
		entries, _ := repo.IndexEntries(tree.gitDir, index, rels)
		repo.Close()
		for _, entry := range entries {
			tracked[tree.Top+"/"+entry.Path] = true
		}
	}
	return tracked
}

// GitDir returns the work tree's own git directory.
func (t *Tree) GitDir() string { return t.gitDir }

// TopOf returns where a git directory's paths are checked out.
func (r *Rules) TopOf(gitDir string) string {
	r.Approach(gitDir + "/HEAD")
	return r.workTreeOf(gitDir).Top
}

// IsSearched reports whether Search goes to any depth in the guarded place that holds a path.
func (r *Rules) IsSearched(name string) bool {
	root := r.Root(name)
	return root != "" && (root == r.workspace || root == r.repository)
}

// MayWait reports whether a write to a protected file may stay on the host until the sweep judges it. The sweep must be
// sure to find it, and it must not be paths.Live.
func (r *Rules) MayWait(name string) bool {
	verdict := r.Classify(name, unix.S_IFREG)
	if !verdict.Class.MayBeHeld() || !r.IsSearched(name) || isLive(r.Root(name), name) {
		return false
	}
	if verdict.Class == Named || verdict.Class == Modules {
		return true
	}
	isHook := verdict.Reason == hooksReason || verdict.Reason == gitconfig.RunPath{Key: gitconfig.HooksKey}.Reason()
	return isHook && !slices.Contains(paths.LiveHooks, strings.ToLower(path.Base(name)))
}

// isLive reports whether a file beneath root has a paths.Live name, or lies in a folder that has one.
func isLive(root, name string) bool {
	for at := len(root); at < len(name); {
		part, rest, _ := strings.Cut(name[at+1:], "/")
		if isDotGit(part) || isPackageFolder(part) || (part == paths.InertFolder && rest == paths.InertFile) {
			return false
		}
		at += 1 + len(part)
		if protection := paths.Match(name[:at], rest != ""); protection != nil && protection.Has(paths.Live) {
			return true
		}
	}
	return false
}

// Restricts reports whether a protected file that exists must not be deleted.
func (r *Rules) Restricts(name string) bool {
	return r.restricts(name, r.Classify(name, unix.S_IFREG), hostfs.Lstat(name).Kind())
}

// AgentWork returns the first folder in a protected one that holds an agent's work and is free, or "".
// It need not exist.
func (r *Rules) AgentWork(dir string) string {
	work, found := agentWork[path.Base(dir)]
	if !found || r.Classify(dir+"/"+work[0], unix.S_IFDIR).Class != Free {
		return ""
	}
	return dir + "/" + work[0]
}

// IsInSequencer reports whether a path is, or lies in, the state of a stopped rebase, cherry-pick or am.
func (r *Rules) IsInSequencer(name string) bool {
	for dir := name; dir != ""; dir = parent(dir) {
		if isSequencerFolder(dir) {
			return !r.isUnprotected(name)
		}
	}
	return false
}

// Watch takes a repository's snapshot ahead of a run whose writes nobody sees. Finish must follow.
func (r *Rules) Watch(gitDir string) error {
	r.Approach(gitDir + "/HEAD")
	repo := r.repo(gitDir)
	if repo == nil || repo.IsWatched() {
		return nil
	}
	err := repo.Watch()
	if err == nil {
		r.watched = append(r.watched, repo)
	}
	return err
}

// JudgeHostsWrites is for a sweep, whose versions are the real files. It may find a credential file that the user has
// replaced, which has then been open to the command for a moment.
func (r *Rules) JudgeHostsWrites() { r.isSweep = true }

// JudgeInPlace is for new Rules that are to judge git's own files when those are on the disk already. What such a file
// names is found to be protected before the file is judged, though a command could write there.
func (r *Rules) JudgeInPlace() { r.listedAtStart = maps.Clone(r.listed) }

// isCheckedOut reports whether each file at or beneath a path is from a commit of the host's, in the work tree at top.
func (r *Rules) isCheckedOut(name, top string) bool {
	check := func(entry hostfs.Entry, name string, kind uint32) error {
		if kind == unix.S_IFDIR {
			return nil
		}
		r.Approach(name)
		file, err := held.ReadFile(entry)
		if tree := r.TreeOf(name); tree == nil || tree.Top != top || file.IsLink() || !r.isCommitted(name, file) {
			return harmless.ErrUnknown
		}
		return err
	}
	return hostfs.With(name, false, func(entry hostfs.Entry) error {
		info, _ := entry.Stat()
		if info.Kind() == unix.S_IFDIR {
			return entry.Descend(name, check)
		}
		return check(entry, name, info.Kind())
	}) == nil
}

// ClaimIndex is Install for an index that is in place already. After an error, the index must not stay.
func (r *Rules) ClaimIndex(name string, old, index []byte) error {
	r.Approach(name)
	if err := r.checkIndex(name, index); err != nil {
		return err
	}
	// A commit may have been made from it, so it is too late to refuse.
	if lost := r.held.LostInConflict(parent(name), old, index); lost != "" && !hasAborted(parent(name)) {
		r.warnings = append(r.warnings, "the conflict in "+r.spell(lost)+" is held, and git has resolved it with "+
			"the file as it was before, so the other side's change is lost; see `cordon review`, or `cordon undo`")
	}
	return r.claimIndex(name, old, index)
}

// hasAborted reports whether git is back where its last merge, rebase or cherry-pick began, with none in progress.
func hasAborted(gitDir string) bool {
	refs := gitrepo.OpenRefs(gitDir)
	isInProgress := exists(gitDir+"/MERGE_HEAD") || refs.Get("CHERRY_PICK_HEAD") != "" || exists(gitDir+"/rebase-merge")
	return !isInProgress && refs.Get("ORIG_HEAD") == refs.HeadCommit()
}

// Searcher is given each path that a Search meets. For a folder, it says whether to search that too.
type Searcher func(entry hostfs.Entry, name string, kind uint32, verdict Verdict) (enter bool)

// depth is how far a search goes into a folder.
type depth uint8

const (
	topOnly depth = iota
	wholeTree
)

// Search walks the workspace and its repository. Of any other writable place it walks only the top, and what is
// protected there: such a place may be a whole home, or shared with other programs. It discovers nothing. It
// goes on past the folders that it cannot list, and returns them.
func (r *Rules) Search(visit Searcher) (unlisted []string) {
	for _, root := range slices.Compact(slices.Sorted(slices.Values(append([]string{r.workspace}, r.roots...)))) {
		if r.Root(root) == "" {
			continue
		}
		reach := topOnly
		if root == r.workspace || root == r.repository {
			reach = wholeTree
		}
		_ = hostfs.With(root, false, func(top hostfs.Entry) error {
			own := r.classifyFound(root, unix.S_IFDIR)
			unlisted = append(unlisted, r.searchFolder(top, root, own, reach, visit)...)
			return nil
		})
	}
	return unlisted
}

func (r *Rules) searchFolder(dir hostfs.Entry, base string, own Verdict, reach depth, visit Searcher) []string {
	var unlisted []string
	// In any other folder, only a few names can matter.
	allMatter := own.Class != Free || gitFile(dir.Name).Class == Hook || dir.Name == "worktrees" ||
		r.leadsToUnprotected(base)
	err := dir.Each(0, func(child hostfs.Entry, kind uint32) error {
		name := base + "/" + child.Name
		var verdict Verdict
		if allMatter || kind == unix.S_IFLNK || r.mayMatter(name, child.Name) {
			verdict = r.classifyFound(name, kind)
		}
		enter := visit(child, name, kind, verdict)
		switch {
		case kind != unix.S_IFDIR:
		case enter && (reach == wholeTree || verdict.Class != Free || isDotGit(child.Name)):
			unlisted = append(unlisted, r.searchFolder(child, name, verdict, wholeTree, visit)...)
		case !enter && r.AgentWork(name) != "":
			work := r.AgentWork(name)
			_ = hostfs.With(work, false, func(entry hostfs.Entry) error {
				unlisted = append(unlisted, r.searchFolder(entry, work, Verdict{}, reach, visit)...)
				return nil
			})
		}
		return nil
	})
	if err != nil && !hostfs.IsCutOff(err) {
		unlisted = append(unlisted, base)
	}
	return unlisted
}

// survey visits the outermost protected paths, and git's folders.
func (r *Rules) survey(visit func(entry hostfs.Entry, name string, kind uint32, verdict Verdict)) {
	r.Search(func(entry hostfs.Entry, name string, kind uint32, verdict Verdict) bool {
		isInWorktrees := path.Base(parent(name)) == "worktrees"
		if verdict.Class != Free || kind == unix.S_IFLNK || isInWorktrees || r.mayMatter(name, entry.Name) {
			visit(entry, name, kind, verdict)
		}
		return verdict.Class == Free
	})
}

// mayMatter is a quick test of a path whose folder is free.
func (r *Rules) mayMatter(name, base string) bool {
	return len(r.patterns) > 0 || isDotGit(base) || gitFile(base).Class != Free || paths.ProtectionOf(name) != "" ||
		r.denied[name] != "" || r.listed[name] != ""
}

// classifyFound is Classify for a walk, which must enter a protected folder with an unprotected path in it.
func (r *Rules) classifyFound(name string, kind uint32) Verdict {
	verdict := r.Classify(name, kind)
	if kind == unix.S_IFDIR && verdict.Class != Denied && r.leadsToUnprotected(name) {
		return Verdict{}
	}
	return verdict
}
