package origin

import (
	"container/heap"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/held"
)

// MaxHistory is how many commits are searched, newest first. A version that only older ones have is held.
const MaxHistory = 50_000

// history walks back from the host's tips, only as far as each question needs.
type history struct {
	git   *gitrepo.Repo
	knows func(fact) bool

	queue   newestFirst
	reached map[string]bool // each commit that has been queued
	walked  int
	// trees has the top tree of each commit that was walked, unless a sandbox made it.
	trees []string
	// atTop has, for each name that was asked about, what the first so many trees hold under it.
	atTop map[string]*entrySet
}

type entrySet struct {
	searched int
	entries  map[gitrepo.Entry]bool
}

type queuedCommit struct {
	id string
	gitrepo.Commit
}

type newestFirst []queuedCommit

func (q newestFirst) Len() int           { return len(q) }
func (q newestFirst) Less(i, j int) bool { return q[i].Time > q[j].Time }
func (q newestFirst) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }

func (q *newestFirst) Push(commit any) {
	*q = append(*q, commit.(queuedCommit)) //nolint:errcheck // only enqueue pushes
}

func (q *newestFirst) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}

func (r *Repo) hostHistory() *history {
	if r.history == nil {
		r.history = r.historyFrom(r.hostTips())
	}
	return r.history
}

// unstashedHistory is hostHistory without the stashes.
func (r *Repo) unstashedHistory() *history {
	if r.unstashed == nil {
		stashes := gitrepo.OpenRefs(r.dir).Stashes()
		isStash := func(tip string) bool {
			return slices.ContainsFunc(stashes, func(s gitrepo.Ref) bool { return gitrepo.FromHex(s.Target()) == tip })
		}
		r.unstashed = r.historyFrom(slices.DeleteFunc(slices.Clone(r.hostTips()), isStash))
	}
	return r.unstashed
}

func (r *Repo) historyFrom(tips []string) *history {
	r.ledger.refresh() // after the tips were read, so that it has the claims on them
	h := &history{git: r.objects(), knows: r.knows, reached: map[string]bool{}, atTop: map[string]*entrySet{}}
	for _, tip := range tips {
		if !r.knows(unchecked(tip)) {
			h.enqueue(h.git.Peel(tip))
		}
	}
	return h
}

func (h *history) enqueue(id string) {
	if h.reached[id] || h.knows(unchecked(id)) {
		return
	}
	h.reached[id] = true
	if commit, isRead := h.git.Commit(id); isRead {
		heap.Push(&h.queue, queuedCommit{id, commit})
	}
}

// step walks one more commit. It returns false at the end of the history, or of the search.
func (h *history) step() bool {
	if len(h.queue) == 0 || h.walked == MaxHistory {
		return false
	}
	h.walked++
	commit := h.queue[0]
	heap.Pop(&h.queue)
	if !h.knows(claimedCommit(commit.id)) {
		h.trees = append(h.trees, commit.Tree)
	}
	for _, parent := range commit.Parents {
		h.enqueue(parent)
	}
	return true
}

// reaches reports whether the tips lead to a commit. Dates only say when to give up, as they may be wrong.
func (h *history) reaches(id string, time int64) bool {
	const pastItsDate = 200
	for extra := 0; !h.reached[id] && extra < pastItsDate && h.step(); {
		if len(h.queue) > 0 && h.queue[0].Time < time {
			extra++
		}
	}
	return h.reached[id]
}

// holds reports whether one of the host's commits has a matching entry at a path. It is the zero Entry if the commit
// lacks the path.
func (h *history) holds(rel string, matches func(gitrepo.Entry) bool) bool {
	for wanted := 16; ; wanted *= 4 {
		for len(h.trees) < wanted && h.step() {
			continue
		}
		for entry := range h.entriesAt(rel) {
			if matches(entry) {
				return true
			}
		}
		if len(h.trees) < wanted {
			return false
		}
	}
}

// entriesAt returns the different entries that the trees walked so far have at a path.
func (h *history) entriesAt(rel string) map[gitrepo.Entry]bool {
	const maxNames = 256 // a command can ask about any number of paths
	names := strings.Split(rel, "/")
	top := h.atTop[names[0]]
	if top == nil {
		if len(h.atTop) == maxNames {
			clear(h.atTop)
		}
		top = &entrySet{entries: map[gitrepo.Entry]bool{}}
		h.atTop[names[0]] = top
	}
	for ; top.searched < len(h.trees); top.searched++ {
		h.addEntry(top.entries, gitrepo.Entry{Mode: gitrepo.ModeTree, ID: h.trees[top.searched]}, names[0])
	}
	entries := top.entries
	for _, name := range names[1:] {
		beneath := map[gitrepo.Entry]bool{}
		for folder := range entries {
			h.addEntry(beneath, folder, name)
		}
		entries = beneath
	}
	return entries
}

// addEntry adds what a folder holds under a name, if that can be known.
func (h *history) addEntry(to map[gitrepo.Entry]bool, folder gitrepo.Entry, name string) {
	if folder.Mode != gitrepo.ModeTree {
		to[gitrepo.Entry{}] = true
	} else if entry, isRead := h.git.Lookup(folder.ID, name); isRead && !h.knows(unchecked(folder.ID)) {
		to[entry] = true
	}
}

// HasVersion reports whether a commit or a stash of the host's has a file at a path, relative to the work tree's top.
func (r *Repo) HasVersion(rel string, file held.File) bool {
	return slices.ContainsFunc(r.objects().BlobIDs(file.Data), func(blob string) bool {
		// Most content was never given to git, and that is quick to tell.
		return r.objects().IsStored(blob) && r.hasEntry(rel, gitrepo.Entry{Mode: file.GitMode(), ID: blob})
	})
}

// IsOnlyStashed reports whether a stash of the host's has a file at a path, and none of its other commits does.
func (r *Repo) IsOnlyStashed(rel string, file held.File) bool {
	blobs := r.objects().BlobIDs(file.Data)
	isFile := func(entry gitrepo.Entry) bool { return slices.Contains(blobs, entry.ID) }
	return r.HasVersion(rel, file) && !r.unstashedHistory().holds(rel, isFile)
}

// Stores reports whether the repository has a file's content, from whomever.
func (r *Repo) Stores(file held.File) bool {
	return slices.ContainsFunc(r.objects().BlobIDs(file.Data), r.objects().IsStored)
}

func (r *Repo) hasEntry(rel string, wanted gitrepo.Entry) bool {
	h := r.hostHistory()
	return !r.knows(claimedVersion(rel, wanted.Mode, wanted.ID)) &&
		h.holds(rel, func(entry gitrepo.Entry) bool { return entry == wanted })
}

// EverLacked reports whether a commit of the host's has nothing at a path.
func (r *Repo) EverLacked(rel string) bool {
	return r.hostHistory().holds(rel, func(entry gitrepo.Entry) bool { return entry.Mode == 0 })
}

// HeadLacks reports whether a git directory's HEAD lacks a path because the host's commit that it rests on does.
// It must follow Claim.
func (r *Repo) HeadLacks(gitDir, rel string) bool {
	git := r.objects()
	head := gitrepo.FromHex(gitrepo.OpenRefs(gitDir).HeadCommit())
	visited := map[string]bool{head: true}
	for queue := []string{head}; len(queue) > 0 && len(visited) < maxClaimedCommits; queue = queue[1:] {
		commit, isRead := git.Commit(queue[0])
		if !isRead || r.knows(unchecked(queue[0])) || !lacks(git, commit.Tree, rel) {
			continue
		}
		if !r.knows(claimedCommit(queue[0])) {
			return true
		}
		for _, parent := range commit.Parents {
			if !visited[parent] {
				visited[parent] = true
				queue = append(queue, parent)
			}
		}
	}
	return false
}

// lacks is false if a tree on the way cannot be read.
func lacks(git *gitrepo.Repo, tree, rel string) bool {
	entry, isKnown := entryAt(git, tree, rel)
	return isKnown && entry.Mode == 0
}

func entryAt(git *gitrepo.Repo, tree, rel string) (entry gitrepo.Entry, isKnown bool) {
	entry = gitrepo.Entry{Mode: gitrepo.ModeTree, ID: tree}
	if rel == "" {
		return entry, true
	}
	for name := range strings.SplitSeq(rel, "/") {
		if entry.Mode != gitrepo.ModeTree {
			return gitrepo.Entry{}, true
		}
		if entry, isKnown = git.Lookup(entry.ID, name); !isKnown {
			return entry, false
		}
	}
	return entry, true
}
