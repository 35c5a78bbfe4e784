package protect

import (
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// A protected name needs no search. But a link or a git config can make any other path protected, and such paths have
// to be found. The search waits for the first write, so a run that writes nothing pays nothing.

// searchBudget bounds the entries that are listed in search of untracked links.
const searchBudget = 10_000

// Approach examines the folders above a path that is about to change. Once a folder has been examined, so have all
// above it.
func (r *Rules) Approach(name string) {
	if !r.discovered {
		r.discover()
	}
	root := r.Root(name)
	for dir := parent(name); root != "" && len(dir) >= len(root); dir = parent(dir) {
		if _, examined := r.trees[dir]; !examined {
			r.examineFolder(dir)
		} else if dir == parent(name) {
			return
		}
	}
}

// Knows reports whether a guarded folder needs no Approach.
func (r *Rules) Knows(dir string) bool {
	_, examined := r.trees[dir]
	return examined && r.Root(dir) != ""
}

// MadeFolder notes a folder that is new, and so holds nothing to examine.
func (r *Rules) MadeFolder(dir string) {
	r.trees[dir] = nil
	if isDotGit(path.Base(dir)) {
		r.Made(dir)
	}
}

// Forget drops what is known of a folder that has moved.
func (r *Rules) Forget(dir string) { delete(r.trees, dir) }

// Refresh makes the next write read the disk anew. What was found stays protected. The snapshot of the branches stays
// too, or a command could commit a protected file and then check it out.
func (r *Rules) Refresh() {
	r.discovered = false
	clear(r.trees)
}

func (r *Rules) discover() {
	r.discovered = true
	r.catchUp()
	for _, root := range r.roots {
		if root != r.workspace {
			r.searchTop(root)
		}
	}
	if r.Root(r.workspace) != "" {
		r.searchTop(r.workspace)
		r.search(r.workspace, searchBudget)
	}
}

// catchUp inspects the links and pointers that other runs have found or made.
func (r *Rules) catchUp() {
	for _, fact := range r.memory.NewFacts() {
		if name, isWatched := strings.CutPrefix(fact, watchFact); isWatched && exists(name) {
			r.Inspect(name, hostfs.Lstat(name).Kind())
		}
	}
}

// searchTop inspects the protected names at the top of a place. It lists nothing, so it is complete however large or
// locked the folder is.
func (r *Rules) searchTop(dir string) {
	if _, examined := r.trees[dir]; !examined {
		r.examineFolder(dir)
	}
	for _, protection := range paths.Protections {
		name := dir + "/" + protection.Name
		if kind := hostfs.Lstat(name).Kind(); kind == unix.S_IFDIR && dir == r.workspace {
			r.search(name, searchBudget/10)
		} else if kind == unix.S_IFDIR {
			r.search(name, searchBudget/100)
		} else if kind != 0 {
			r.Inspect(name, kind)
		}
	}
}

// search inspects what lies in dir, nearest first, until it has listed about budget entries.
func (r *Rules) search(dir string, budget int) {
	const folderCost = 20
	for queue := []string{dir}; len(queue) > 0 && budget > 0; queue = queue[1:] {
		entries, _, _ := hostfs.List(queue[0], budget)
		budget -= len(entries) + folderCost
		inProtected := r.Classify(queue[0]+"/file", unix.S_IFREG).Class != Free
		for _, entry := range entries {
			base, kind := entry.Name(), hostfs.KindOf(entry.Type())
			if kind == unix.S_IFDIR && !isDotGit(base) && !isPackageFolder(base) {
				queue = append(queue, queue[0]+"/"+base)
			} else if inProtected || kind == unix.S_IFLNK || isDotGit(base) || paths.ProtectionOf(base) != "" {
				r.Inspect(queue[0]+"/"+base, kind)
			}
		}
	}
}

// Inspect protects what a protected file shares its content with: the target of a link, or another hard link.
func (r *Rules) Inspect(name string, kind uint32) {
	if isDotGit(path.Base(name)) {
		if r.trees[parent(name)] == nil || kind != unix.S_IFDIR {
			r.Forget(parent(name))
		}
		r.Approach(name)
		return
	}
	if kind == unix.S_IFDIR && IsGitDir(name) {
		r.forbidLinksToWorkTree(name)
	}
	verdict := r.classify(name, unix.S_IFREG)
	switch {
	case verdict.Class == Free || kind == unix.S_IFDIR:
	case kind == unix.S_IFLNK:
		// A denied folder, such as node_modules, may link to much that the denial does not mean.
		if verdict.Class != Denied || r.Classify(parent(name), unix.S_IFDIR).Class != Denied {
			_ = r.memory.Add(watchFact + name)
			r.forbidLinks(parent(name), name)
			r.follow(name, "the protected "+strings.TrimPrefix(name, r.workspace+"/")+" links to it")
		}
	default:
		if info := hostfs.Lstat(name); info.Links > 1 {
			r.aliases[[2]uint64{info.Device, info.Inode}] = name
		}
	}
}

// follow protects where a name leads, and each link on the way.
func (r *Rules) follow(name, reason string) {
	if r.isUnprotected(path.Clean(name)) {
		return
	}
	place := hostfs.Resolve(name)
	for _, step := range place.Links {
		r.addLinkOnPath(step.Path, Verdict{Fixed, reason})
	}
	// Following a link to a folder above itself would protect the whole work tree.
	if paths.Within(parent(name), place.Path) || r.Root(place.Path) == "" || r.listed[place.Path] != "" {
		return
	}
	r.forbidLinks(place.Path, "")
	r.listed[place.Path] = reason
	if place.Mode.IsDir() {
		r.search(place.Path, searchBudget/10)
	} else if place.Exists {
		r.Inspect(place.Path, unix.S_IFREG)
	}
}

// inspectTracked finds protected links by git's index, where a bounded search might miss them.
func (r *Rules) inspectTracked(repo *gitrepo.Repo, gitDir, top string) {
	var found []string
	repo.Index(gitDir, func(entry gitrepo.IndexEntry) bool {
		if entry.Mode == gitrepo.ModeLink {
			found = append(found, path.Join(top, path.Clean("/"+string(entry.Path))))
		}
		return true
	})
	for _, name := range found {
		if r.Classify(name, unix.S_IFREG).Class != Free {
			r.Inspect(name, hostfs.Lstat(name).Kind())
		}
	}
}

// repo returns a repository with its branches as they were before this run
// could move them, or nil if the run made it.
func (r *Rules) repo(gitDir string) *gitrepo.Repo {
	common := gitrepo.CommonDir(gitDir)
	identity := hostfs.Identity(common)
	repo, known := r.repos[identity]
	if !known && identity != "" {
		repo = gitrepo.Open(common)
		repo.Snapshot()
		r.repos[identity] = repo
	}
	return repo
}
