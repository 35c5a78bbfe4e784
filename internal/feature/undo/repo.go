package undo

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// part says what a path is to git.
type part uint8

const (
	// plainFile is one of the user's, or one of git's that needs no understanding, such as its config.
	plainFile part = iota
	refFile
	reflogFile
	indexFile
	// An objectFile is never removed: something else may have come to need it.
	objectFile
	// A cacheFile must fit the objects, and git does without.
	cacheFile
	// A lockFile is never brought back: no git would be there to release it.
	lockFile
	// A scratchFile tells only of the last command.
	scratchFile
	// A progressFile belongs to a merge or a rebase that is under way, and so to the commit that is checked out.
	progressFile
)

var (
	scratchNames  = []string{"FETCH_HEAD", "ORIG_HEAD", "AUTO_MERGE", "COMMIT_EDITMSG", "gc.log", "gc.pid", "MERGE_RR"}
	progressNames = []string{
		"MERGE_HEAD", "MERGE_MODE", "MERGE_MSG", "SQUASH_MSG", "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD",
		"rebase-merge", "rebase-apply", "sequencer",
	}
	// storeNames are at the top of a git directory, and hold no other.
	storeNames = []string{"refs", "logs", "objects", "reftable"}
)

// partOf takes a path from a git directory.
func partOf(rel string) part {
	first, _, _ := strings.Cut(rel, "/")
	logged, isInLogs := strings.CutPrefix(rel, "logs/")
	switch {
	case strings.HasSuffix(rel, ".lock"):
		return lockFile
	case holdsRefs(rel):
		return refFile
	case isInLogs && gitrepo.IsRefName(logged):
		return reflogFile
	case rel == "index":
		return indexFile
	case isObjectFile(rel), strings.HasPrefix(rel, "sharedindex."):
		return objectFile
	case rel == "info/refs", rel == "objects/info/packs", strings.HasPrefix(rel, "objects/info/commit-graph"),
		strings.HasPrefix(rel, "objects/pack/multi-pack-index"), first == "objects" && strings.HasSuffix(rel, ".bitmap"):
		return cacheFile
	case slices.Contains(scratchNames, rel):
		return scratchFile
	case slices.Contains(progressNames, first):
		return progressFile
	}
	return plainFile
}

// move is one change of a ref by the run.
type move struct {
	from, to string
	at       int64
}

// unknownValue is where a ref was moved to, if that cannot be told after a crash.
const unknownValue = "unknown"

// repoChanges is what a run did to the refs of one git directory.
type repoChanges struct {
	dir string
	// head is the commit that was checked out as the run first came to it.
	head string
	// known has the last value that was seen of each ref, and order their order of appearance.
	known map[string]string
	order []string
	moves map[string][]move
}

func newRepoChanges(dir, head string) *repoChanges {
	return &repoChanges{dir: dir, head: head, known: map[string]string{}, moves: map[string][]move{}}
}

// refLine has the word "was" for a value that was found, and "now" for one that the run gave.
func (r *repoChanges) refLine(word, name, value string) line {
	return line{word, r.dir + "\x00" + name + "\x00" + value}
}

func (c *changes) applyToRepo(word, fields, text string) {
	parts := strings.SplitN(text, "\x00", 3)
	repo := c.repos[parts[0]]
	switch {
	case word == "repo" && repo == nil:
		c.repos[parts[0]] = newRepoChanges(parts[0], strings.Clone(fields))
	case word != "repo" && repo != nil && len(parts) == 3:
		repo.see(parts[1], parts[2], word == "now", c.at)
	}
}

func (r *repoChanges) see(name, value string, isByRun bool, at int64) {
	old, isKnown := r.known[name]
	r.known[name] = value
	if !isKnown {
		r.order = append(r.order, name)
	}
	if !isByRun {
		return
	}
	moves := r.moves[name]
	if last := len(moves) - 1; last >= 0 && moves[last].to == old {
		old, at, moves = moves[last].from, moves[last].at, moves[:last]
	}
	if old != value {
		moves = append(moves, move{old, value, at})
	}
	r.moves[name] = moves
	if len(moves) == 0 {
		delete(r.moves, name)
	}
}

// mergeRepos joins what several runs did to one git directory. They come in the order that they began.
func mergeRepos(parts []*repoChanges) *repoChanges {
	merged, moves := newRepoChanges(parts[0].dir, parts[0].head), map[string][]move{}
	for _, part := range parts {
		for _, name := range part.order {
			merged.see(name, part.known[name], false, 0)
			moves[name] = append(moves[name], part.moves[name]...)
		}
	}
	for name, all := range moves {
		slices.SortStableFunc(all, func(a, b move) int { return cmp.Compare(a.at, b.at) })
		for _, m := range all {
			merged.see(name, m.from, false, m.at)
			merged.see(name, m.to, true, m.at)
		}
	}
	return merged
}

func (r *repoChanges) eachLine(emit func(line)) {
	emit(line{"repo " + r.head, r.dir})
	for _, name := range r.order {
		for _, m := range r.moves[name] {
			emit(atLine(m.at))
			emit(r.refLine("was", name, m.from))
			emit(r.refLine("now", name, m.to))
		}
		emit(r.refLine("was", name, r.known[name]))
	}
}

// repoAround returns the innermost of some git directories that holds a path, and the path from there.
func repoAround(repos map[string]*repoChanges, name string) (repo *repoChanges, rel string) {
	for end := strings.LastIndexByte(name, '/'); end > 0 && len(repos) > 0; end = strings.LastIndexByte(name[:end], '/') {
		if repo := repos[name[:end]]; repo != nil {
			return repo, name[end+1:]
		}
	}
	return nil, ""
}

func (c *changes) partAt(name string) part {
	_, rel := repoAround(c.repos, name)
	return partOf(rel)
}

func (c *changes) isObject(name string) bool { return c.partAt(name) == objectFile }

// isTable reports whether a path is one of the tables of a reftable.
func (c *changes) isTable(name string) bool {
	_, rel := repoAround(c.repos, name)
	return isTableFile(rel)
}

// newGitDirs returns the git directories around a path that are not among those known, outermost first.
// It looks at the disk only where the path has a name that git would use.
func (s *Saver) newGitDirs(known map[string]*repoChanges, name string) (dirs []string) {
	for at := 0; at < len(name); {
		dir := name[:at]
		next, _, _ := strings.Cut(name[at+1:], "/")
		at += 1 + len(next)
		isStore := slices.Contains(storeNames, next)
		if known[dir] == nil {
			isGits := isStore || path.Base(dir) == ".git" || partOf(strings.TrimSuffix(next, ".lock")) != plainFile
			if !isGits || !s.isRepository(dir) {
				continue
			}
			dirs = append(dirs, dir)
		}
		if isStore {
			break
		}
	}
	return dirs
}

// isRepository goes by the name too. A command can give any folder the shape of a git
// directory, and must not so have the user's files in it taken for git's, and left out of the diff.
func (s *Saver) isRepository(dir string) bool {
	if !isGitDir(dir) {
		return false
	} else if strings.Contains(dir+"/", ".git/") {
		return true
	}
	// The workspace's own may lie elsewhere, or have a name such as .bare.
	own := gitrepo.CommonDir(gitrepo.GitDir(s.Workspace))
	isApart := !paths.Within(own, s.Workspace) || strings.HasPrefix(path.Base(own), ".")
	return own != "" && isApart && paths.Within(dir, own)
}

func isGitDir(dir string) bool {
	has := func(name string) bool { return hostfs.Lstat(dir+"/"+name).Mode != 0 }
	return hostfs.Lstat(dir+"/HEAD").Kind() == unix.S_IFREG && (has("objects") || has("commondir"))
}

// dotGitAround returns the outermost .git that a path is or lies in, or "".
func dotGitAround(name string) string {
	if top, _, found := strings.Cut(name+"/", "/.git/"); found {
		return top + "/.git"
	}
	return ""
}
