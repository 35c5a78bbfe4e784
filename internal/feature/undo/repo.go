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

// gitRole says what a path means to git, which decides how it is saved and restored.
type gitRole uint8

const (
	// A plainFile is one of the user's files, or a file of git's that needs no special care, such as its config.
	plainFile gitRole = iota
	refFile
	reflogFile
	indexFile
	// An objectFile is never removed, as something else may have come to need it.
	objectFile
	// A cacheFile must match the objects. It is removed and not restored, as git works without it.
	cacheFile
	// A lockFile is never restored, as no git process would be there to release it.
	lockFile
	// A scratchFile describes only git's last command.
	scratchFile
	// A progressFile belongs to a merge or a rebase that is under way, and is valid only for the checked-out commit.
	progressFile
)

var (
	scratchNames  = []string{"FETCH_HEAD", "ORIG_HEAD", "AUTO_MERGE", "COMMIT_EDITMSG", "gc.log", "gc.pid", "MERGE_RR"}
	progressNames = []string{
		"MERGE_HEAD", "MERGE_MODE", "MERGE_MSG", "SQUASH_MSG", "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD",
		"rebase-merge", "rebase-apply", "sequencer",
	}
	// storeNames are folders at the top of a git directory that cannot hold another git directory.
	storeNames = []string{"refs", "logs", "objects", "reftable"}
)

// roleOf classifies a path that is relative to a git directory.
func roleOf(rel string) gitRole {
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
		strings.HasPrefix(rel, "objects/pack/multi-pack-index"),
		first == "objects" && strings.HasSuffix(rel, ".bitmap"):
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

// unknownValue stands for the value that a killed run gave to a ref, if the ref has changed again since.
const unknownValue = "unknown"

// repoChanges is what a run did to the refs of one git directory.
type repoChanges struct {
	dir string
	// head is the commit that was checked out when the run first changed the git directory.
	head string
	// known has the last value that was seen of each ref. order has the refs in the order that they were first seen.
	known map[string]string
	order []string
	// moves has the run's moves of each ref. There are several only if somebody else moved the ref in between.
	moves map[string][]move
}

func newRepoChanges(dir, head string) *repoChanges {
	return &repoChanges{dir: dir, head: head, known: map[string]string{}, moves: map[string][]move{}}
}

// refLine returns a log line. word is "was" for a value that the run found, and "now" for a value that it set.
func (r *repoChanges) refLine(word, name, value string) line {
	return line{word, r.dir + "\x00" + name + "\x00" + value}
}

func (c *changeLog) applyToRepo(word, fields, text string) {
	parts := strings.SplitN(text, "\x00", 3)
	repo := c.repos[parts[0]]
	switch {
	case word == "repo" && repo == nil:
		c.repos[parts[0]] = newRepoChanges(parts[0], strings.Clone(fields))
	case word == "was" && repo != nil && len(parts) == 3:
		repo.see(parts[1], parts[2])
	case word == "now" && repo != nil && len(parts) == 3:
		repo.addMove(parts[1], parts[2], c.at)
	}
}

// see notes a ref's value.
func (r *repoChanges) see(name, value string) {
	if _, isKnown := r.known[name]; !isKnown {
		r.order = append(r.order, name)
	}
	r.known[name] = value
}

// addMove notes that the run gave a ref a value. A move that continues the run's last move is merged with it.
func (r *repoChanges) addMove(name, value string, at int64) {
	old := r.known[name]
	r.see(name, value)
	moves := r.moves[name]
	if last := len(moves) - 1; last >= 0 && moves[last].to == old {
		old, at = moves[last].from, moves[last].at
		moves = moves[:last]
	}
	if old != value {
		moves = append(moves, move{old, value, at})
	}
	r.moves[name] = moves
	if len(moves) == 0 {
		delete(r.moves, name)
	}
}

// mergeRepos joins what several runs did to one git directory. The runs must be oldest first.
func mergeRepos(parts []*repoChanges) *repoChanges {
	merged := newRepoChanges(parts[0].dir, parts[0].head)
	moves := map[string][]move{}
	for _, repo := range parts {
		for _, name := range repo.order {
			merged.see(name, repo.known[name])
			moves[name] = append(moves[name], repo.moves[name]...)
		}
	}
	for name, all := range moves {
		slices.SortStableFunc(all, func(a, b move) int { return cmp.Compare(a.at, b.at) })
		for _, m := range all {
			merged.see(name, m.from)
			merged.addMove(name, m.to, m.at)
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

// repoAround returns the innermost of repos that holds a path, and the path relative to it.
func repoAround(repos map[string]*repoChanges, name string) (repo *repoChanges, rel string) {
	if len(repos) == 0 {
		return nil, ""
	}
	for end := strings.LastIndexByte(name, '/'); end > 0; end = strings.LastIndexByte(name[:end], '/') {
		if repo := repos[name[:end]]; repo != nil {
			return repo, name[end+1:]
		}
	}
	return nil, ""
}

func (c *changeLog) roleAt(name string) gitRole {
	_, rel := repoAround(c.repos, name)
	return roleOf(rel)
}

func (c *changeLog) isObject(name string) bool { return c.roleAt(name) == objectFile }

// isTable reports whether a path is one of the tables of a reftable.
func (c *changeLog) isTable(name string) bool {
	_, rel := repoAround(c.repos, name)
	return isTableFile(rel)
}

// newGitDirs returns the git directories around a path that are not in known, outermost first. To stay cheap, it
// looks at the disk only where the path has a name that git would use.
func (s *Saver) newGitDirs(known map[string]*repoChanges, name string) (dirs []string) {
	for at := 0; at < len(name); {
		dir := name[:at]
		next, _, _ := strings.Cut(name[at+1:], "/")
		at += 1 + len(next)
		isStore := slices.Contains(storeNames, next)
		if known[dir] == nil {
			isGitsName := roleOf(strings.TrimSuffix(next, ".lock")) != plainFile
			looksLikeGit := isStore || isGitsName || path.Base(dir) == ".git"
			if !looksLikeGit || !s.isRepository(dir) {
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

// isRepository reports whether a folder is to be treated as a git directory. Its shape is not enough: a command could
// give any folder that shape, so that the user's files in it are taken for git's, and left out of the diff.
func (s *Saver) isRepository(dir string) bool {
	if !isGitDir(dir) {
		return false
	}
	if strings.Contains(dir+"/", ".git/") {
		return true
	}
	// The workspace's own git directory may lie elsewhere, or have a name such as .bare.
	own := gitrepo.CommonDir(gitrepo.GitDir(s.Workspace))
	isApart := !paths.Within(own, s.Workspace) || strings.HasPrefix(path.Base(own), ".")
	return own != "" && isApart && paths.Within(dir, own)
}

// isGitDir reports whether a folder has the shape of a git directory.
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
