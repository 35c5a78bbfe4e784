package origin

import (
	"encoding/hex"
	"errors"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// The bounds of one claim. What lies beyond them is noted as unchecked, and so never counts as the host's.
const (
	maxClaimedCommits = 2_000
	maxClaimedEntries = 2_000_000
)

// WorkTree tells a claim which paths matter.
type WorkTree struct {
	// Top is the real path that git's paths start at.
	Top string
	// IsProtected takes a real path, and the mode that git has for it.
	IsProtected func(name string, mode uint32) bool
	// IsMade says that a sandbox made the repository.
	IsMade bool
}

// Version is a protected file as a sandbox staged or committed it.
type Version struct {
	Path string
	// File has no Data if the repository lacks the blob, or it is too large.
	File   held.File
	IsRead bool
}

// Claims is what one claim has found.
type Claims struct {
	// Versions are those that did not come from the host.
	Versions []Version
	// IsPartial means that some commit or tree could not be read, or lay beyond the bounds.
	IsPartial bool
	// Replaced has the objects, in hex, in whose place git now reads others.
	Replaced []string
}

// claim is one pass over new commits or index entries.
type claim struct {
	repo   *Repo
	git    *gitrepo.Repo
	tree   WorkTree
	budget int
	// facts are stored at the end, so that they do not sway the search of the host's history.
	facts []fact
	seen  map[fact]bool
	Claims
}

func (r *Repo) newClaim(tree WorkTree) *claim {
	return &claim{repo: r, git: r.objects(), tree: tree, budget: maxClaimedEntries, seen: map[fact]bool{}}
}

func (c *claim) note(f fact) {
	if c.seen[f] {
		return
	}
	c.seen[f] = true
	c.facts = append(c.facts, f.in(c.repo.identity))
	if !c.tree.IsMade {
		c.facts = append(c.facts, f.in(c.repo.dir)) // a restore from a backup gives it another identity
	}
}

// store keeps the order of the facts, as a commit must not count as claimed before its versions do.
func (c *claim) store() (Claims, error) {
	for _, f := range c.facts {
		if err := c.repo.ledger.add(f); err != nil {
			return c.Claims, err
		}
	}
	return c.Claims, nil
}

// Claim notes all that the refs have gained since Watch as the sandbox's, and ends the watch.
func (r *Repo) Claim(tree WorkTree, survivors Survivors) (Claims, error) {
	if !r.isWatched {
		return Claims{}, nil
	}
	if hostfs.Identity(r.dir) != r.identity {
		r.leave(false) // it has moved, and the next run that writes there does the claiming
		return Claims{}, nil
	}
	isDone := !r.canChangeUnseen(survivors)
	r.dropCaches() // a new repository's config may have set the hash since
	c := r.newClaim(tree)
	gained := r.liveState().since(r.state)
	c.commits(append(gained.tips, c.mentioned(gained.mentions)...))
	for _, pair := range gained.replacements {
		replaced, _, _ := strings.Cut(pair, " ")
		c.Replaced = append(c.Replaced, replaced)
	}
	claims, err := c.store()
	r.leave(isDone && err == nil)
	return claims, err
}

func (r *Repo) isTip(id string) bool {
	_, found := slices.BinarySearch(r.tips, id)
	return found
}

// mentioned returns the objects that some of gitrepo.Mentions may stand for.
func (c *claim) mentioned(mentions []string) (ids []string) {
	for _, mention := range mentions {
		file, word, _ := strings.Cut(mention, " ")
		found := c.git.Expand(word)
		ids = append(ids, found...)
		// Git uses these two only if it is asked to, and may have pruned what they name.
		mayBePruned := (file == "ORIG_HEAD" || file == "FETCH_HEAD") && gitrepo.IsHexID(word)
		c.IsPartial = c.IsPartial || (len(found) == 0 && !mayBePruned)
	}
	return ids
}

// commits claims what some tips lead to, down to the history that the snapshot had.
func (c *claim) commits(tips []string) {
	var fresh []queuedCommit
	var queue []string
	for _, tip := range tips {
		if id := c.git.Peel(tip); id != "" {
			queue = append(queue, id)
		}
	}
	visited := map[string]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		id := queue[0]
		if visited[id] || c.repo.isTip(id) || c.repo.knows(unchecked(id)) {
			continue
		}
		visited[id] = true
		commit, isRead := c.git.Commit(id)
		switch {
		case isRead && c.isOld(id, commit):
		case !isRead || len(fresh) == maxClaimedCommits:
			c.giveUp(id)
		default:
			fresh = append(fresh, queuedCommit{id, commit})
			queue = append(queue, commit.Parents...)
		}
	}
	for _, commit := range fresh {
		c.folder("", commit.Tree, c.parentTree(commit.Commit))
	}
	// Oldest first, or a crash could leave a claimed commit whose parent the next claim would not reach.
	for _, commit := range slices.Backward(fresh) {
		c.note(claimedCommit(commit.id))
		// What the command itself committed is its own in any copy of the repository.
		if !c.tree.IsMade && c.isJustWritten(commit.id) {
			c.facts = append(c.facts, claimedCommit(commit.id))
		}
	}
}

// isOld reports whether a commit was there before, or has been claimed.
func (c *claim) isOld(id string, commit gitrepo.Commit) bool {
	if c.repo.knows(claimedCommit(id)) {
		return true
	}
	return !c.isJustWritten(id) && c.repo.hostHistory().reaches(id, commit.Time)
}

// isJustWritten is a shortcut for an ordinary commit, which spares reading every tip. A command can only make an old
// commit look new with it, and then loses.
func (c *claim) isJustWritten(id string) bool {
	if c.repo.snapshotTime == 0 {
		return false
	}
	name := hex.EncodeToString([]byte(id))
	written := hostfs.Lstat(c.repo.dir + "/objects/" + name[:2] + "/" + name[2:]).Modified
	return written > c.repo.snapshotTime
}

func (c *claim) giveUp(id string) {
	// A shallow or partial clone lacks objects. If a command writes one later, that is checked then.
	c.IsPartial = c.IsPartial || c.git.IsStored(id)
	c.note(unchecked(id))
}

func (c *claim) isUnchecked(id string) bool {
	return c.seen[unchecked(id)] || c.repo.knows(unchecked(id))
}

// parentTree returns a tree whose versions need no claim, or "".
func (c *claim) parentTree(commit gitrepo.Commit) string {
	if len(commit.Parents) == 0 || c.isUnchecked(commit.Parents[0]) {
		return ""
	}
	parent, _ := c.git.Commit(commit.Parents[0])
	return parent.Tree
}

// folder claims the versions in a tree that differ from those in the tree base, which may be "".
func (c *claim) folder(rel, tree, base string) {
	if tree == base {
		return
	}
	if c.budget <= 0 || len(rel) > unix.PathMax {
		c.giveUp(tree)
		return
	}
	entries, isRead := c.git.Tree(tree)
	if !isRead {
		c.giveUp(tree)
		return
	}
	const costOfReading = 50
	c.budget -= len(entries) + costOfReading
	var before map[string]gitrepo.Entry
	if base != "" && !c.isUnchecked(base) {
		before, _ = c.git.Tree(base)
	}
	for name, entry := range entries {
		was := before[name]
		switch {
		case entry == was:
		case entry.Mode != gitrepo.ModeTree:
			c.file(path.Join(rel, name), entry)
		case was.Mode == gitrepo.ModeTree:
			c.folder(path.Join(rel, name), entry.ID, was.ID)
		default:
			c.folder(path.Join(rel, name), entry.ID, "")
		}
	}
}

// file claims one version, if its path is protected and it did not come from the host.
func (c *claim) file(rel string, entry gitrepo.Entry) {
	name := path.Join(c.tree.Top, rel)
	claimed := claimedVersion(rel, entry.Mode, entry.ID)
	if entry.Mode == gitrepo.ModeModule || !c.tree.IsProtected(name, entry.Mode) || c.seen[claimed] {
		return
	}
	const costOfSearching = 1000
	c.budget -= costOfSearching
	onHost, _ := held.ReadPath(name)
	if onHost.GitMode() == entry.Mode && c.git.IsBlob(entry.ID, onHost.Data) {
		c.repo.ledger.NoteStood(name, onHost) // the user may edit it before a sandbox replaces it
		return
	}
	kind, data := c.git.Object(entry.ID)
	version := Version{Path: name, File: held.File{Mode: entry.Mode, Data: data}, IsRead: kind == "blob"}
	ledger := c.repo.ledger
	if (version.IsRead && ledger.has(ledger.stood(name, version.File))) || c.repo.hasEntry(rel, entry) {
		return
	}
	c.note(claimed)
	const maxListed = 100
	if len(c.Versions) < maxListed {
		c.Versions = append(c.Versions, version)
	}
}

// ClaimStray notes the versions in commits whose files a sandbox has written, although no ref may lead to them. A
// reflog can, as with `git checkout -`, and git takes any file in its directory for a ref. It must follow Claim.
//
// The commits themselves are not claimed, since a gc rewrites the user's too.
func (r *Repo) ClaimStray(tree WorkTree, commits []string) (Claims, error) {
	defer r.dropCaches()
	c := r.newClaim(tree)
	for _, id := range commits {
		if r.knows(claimedCommit(id)) || r.knows(searched(id)) {
			continue
		}
		commit, isRead := c.git.Commit(id)
		if !isRead || c.budget <= 0 {
			c.IsPartial = true
			break
		}
		if !r.hostHistory().reaches(id, commit.Time) {
			c.folder("", commit.Tree, c.parentTree(commit))
			c.note(searched(id))
		}
	}
	return c.store()
}

// ClaimIndex notes what a git directory's new index has gained as the sandbox's. It must succeed before the index is
// installed. old is nil if there was none.
func (r *Repo) ClaimIndex(tree WorkTree, gitDir string, old, index []byte) (Claims, error) {
	c := r.newClaim(tree)
	changes, err := c.git.IndexChanges(gitDir, old, index)
	if err != nil {
		return Claims{}, errors.New("it is not a well-formed index")
	}
	var head gitrepo.Commit
	for _, change := range changes {
		if change.Mode != gitrepo.ModeTree {
			c.file(change.Path, change.Entry)
			continue
		}
		if head.Tree == "" {
			head, _ = c.git.Commit(gitrepo.FromHex(gitrepo.OpenRefs(gitDir).HeadCommit()))
		}
		base, _ := entryAt(c.git, head.Tree, change.Path) // HEAD's own versions are claimed with its commit
		c.folder(change.Path, change.ID, base.ID)
	}
	return c.store()
}
