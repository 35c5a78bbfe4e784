package protect

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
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

// Refresh makes the next write read the disk anew. What was found stays protected.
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

// searchTop inspects the protected names at the top of a place.
func (r *Rules) searchTop(dir string) {
	if _, examined := r.trees[dir]; !examined {
		r.examineFolder(dir)
	}
	budget := searchBudget / 100
	if dir == r.workspace {
		budget = searchBudget / 10
	}
	r.searchNames(dir, "", budget)
	if lead, _ := paths.Lead(dir); lead != "" {
		r.searchNames(dir, lead, budget)
	}
}

// searchNames inspects the protected names that start with a lead, in a folder that stands for it. It looks each name
// up, so only for patterns does it matter how large or locked the folder is.
func (r *Rules) searchNames(dir, lead string, budget int) {
	for _, base := range namesIn(dir, lead) {
		name, longer := dir+"/"+base, path.Join(lead, base)
		switch kind := hostfs.Lstat(name).Kind(); {
		case kind == 0:
		case kind != unix.S_IFDIR:
			r.Inspect(name, kind)
		case paths.Match(longer, true) != nil:
			r.search(name, budget)
		default:
			r.searchNames(name, longer, budget)
		}
	}
}

// namesIn returns the elements that may follow a lead in a protected name. Those that fit a pattern come from dir.
func namesIn(dir, lead string) (names []string) {
	hasPattern := false
	for _, protection := range paths.Protections {
		rest, starts := protection.Beyond(lead)
		next, _, _ := strings.Cut(rest, "/")
		if starts && strings.Contains(next, "*") {
			hasPattern = true
		} else if starts {
			names = append(names, next)
		}
	}
	if hasPattern {
		entries, _, _ := hostfs.List(dir, searchBudget/10)
		for _, entry := range entries {
			if paths.Match(path.Join(lead, entry.Name()), entry.IsDir()) != nil {
				names = append(names, entry.Name())
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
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
			name := queue[0] + "/" + base
			switch {
			case kind == unix.S_IFDIR && isPackageFolder(base):
				r.searchNames(name, base, searchBudget/100)
			case kind == unix.S_IFDIR && !isDotGit(base):
				queue = append(queue, name)
			case inProtected || kind == unix.S_IFLNK || isDotGit(base) || paths.Match(name, false) != nil:
				r.Inspect(name, kind)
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
	if kind == unix.S_IFLNK {
		for beyond, reason := range r.pathsThrough(name) {
			r.follow(beyond, reason)
		}
		if r.followLeads(name) {
			return
		}
	}
	verdict := r.classify(name, unix.S_IFREG)
	switch {
	case verdict.Class == Free || kind == unix.S_IFDIR:
	case verdict.Reason == paths.ProgramReason && isInPackage(hostfs.Resolve(name).Path):
		// The user installed the package, and its package manager must be able to replace it.
	case kind == unix.S_IFLNK:
		// A denied folder, such as node_modules, may link to much that the denial does not mean.
		if verdict.Class != Denied || r.Classify(parent(name), unix.S_IFDIR).Class != Denied {
			_ = r.memory.Add(watchFact + name)
			r.forbidLinks(parent(name), name)
			r.follow(name, "the protected "+strings.TrimPrefix(name, r.workspace+"/")+linkedReason)
		}
	default:
		if info := hostfs.Lstat(name); info.Links > 1 {
			r.aliases[[2]uint64{info.Device, info.Inode}] = name
		}
	}
}

func isInPackage(name string) bool {
	return slices.ContainsFunc(strings.Split(name, "/"), isPackageFolder)
}

// followLeads protects what the protected names reach through a link at their leading elements, such as .cargo. The
// rest of its target stays free. It reports whether there is no more to protect.
func (r *Rules) followLeads(name string) bool {
	leads := r.leadsAt(name)
	if len(leads) == 0 {
		return false
	}
	place := hostfs.Resolve(name)
	reason := "a tool reads it by way of the link " + strings.TrimPrefix(name, r.workspace+"/")
	// The link itself stays free to go. Another cannot take its place, as no command may make a link at a lead. Without
	// the guard, this entry has the link pinned, where it would otherwise make all of its target read-only.
	if _, isKnown := r.linksOnPath[name]; !isKnown {
		r.linksOnPath[name] = Verdict{}
	}
	for _, step := range place.Links {
		if step.Path != name {
			r.addLinkOnPath(step.Path, Verdict{Fixed, reason})
		}
	}
	for _, lead := range leads {
		isKnown := func(rule link.Rule) bool {
			return rule.Kind == standIn && rule.Path == place.Path && rule.Glob == lead
		}
		if slices.ContainsFunc(r.patterns, isKnown) {
			continue
		}
		_ = r.memory.Add(watchFact + name)
		r.forbidLinks(parent(name), name)
		r.forbidLinks(place.Path, name)
		r.patterns = append(r.patterns, link.Rule{Kind: standIn, Path: place.Path, Glob: lead, Text: reason})
		r.searchNames(place.Path, lead, searchBudget/10)
	}
	return place.Mode.IsDir() && r.classify(name, unix.S_IFDIR).Class == Free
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
		if r.Classify(name, unix.S_IFREG).Class != Free || len(r.leadsAt(name))+len(r.pathsThrough(name)) > 0 {
			r.Inspect(name, hostfs.Lstat(name).Kind())
		}
	}
}
