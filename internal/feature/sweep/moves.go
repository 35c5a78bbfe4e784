package sweep

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// A checkout that could not write a file leaves the same index as `git reset` or `git rm --cached`, which are meant to
// keep the file. Only HEAD's reflog tells them apart. A command can forge that, but gains no more than by a checkout.

// The bounds on what is read of a run's history.
const (
	maxReflog      = 64 << 20
	maxTreeEntries = 1_000_000
)

// move is one change of HEAD. Its commits are in hex, and "" is an unborn branch.
type move struct {
	from, to string
	// action is the start of git's message, such as "checkout" or "pull --rebase (pick)".
	action string
}

func (m move) command() string {
	command, _, _ := strings.Cut(m.action, " ")
	return command
}

// isCommit reports whether git recorded the index, and left the work tree alone.
func (m move) isCommit() bool {
	return m.command() == "commit" || strings.HasSuffix(m.action, "(continue)")
}

// isCheckout reports whether git meant the work tree to follow. The log does not say whether a reset was hard.
func (m move) isCheckout() bool {
	commands := []string{"checkout", "merge", "pull", "rebase", "cherry-pick", "revert"}
	return slices.Contains(commands, m.command()) && !m.isCommit()
}

func reflogOf(gitDir string) string { return gitDir + "/logs/HEAD" }

// headNote says where HEAD's reflog ends, and which commit is checked out.
func headNote(gitDir string) string {
	return fmt.Sprint(hostfs.Lstat(reflogOf(gitDir)).Size, " ", gitrepo.OpenRefs(gitDir).HeadCommit())
}

// movesSince returns the commit of a headNote, and the moves that lead from there to HEAD. It returns no moves unless
// the reflog has them all.
func movesSince(gitDir, note string) (start string, moves []move) {
	var size int64
	_, _ = fmt.Sscan(note, &size, &start) // an unborn branch has no commit
	if hostfs.Lstat(reflogOf(gitDir)).Size <= size {
		return start, nil
	}
	log, _ := hostfs.ReadFile(reflogOf(gitDir), maxReflog)
	at := start
	for line := range strings.Lines(string(log[min(size, int64(len(log))):])) {
		m := parseMove(line)
		if m.from != at {
			return start, nil
		}
		if m.to != at {
			moves = append(moves, m)
		}
		at = m.to
	}
	if at != gitrepo.OpenRefs(gitDir).HeadCommit() {
		return start, nil
	}
	return start, moves
}

func parseMove(line string) (m move) {
	m.from, line, _ = strings.Cut(line, " ")
	m.to, line, _ = strings.Cut(line, " ")
	_, message, _ := strings.Cut(line, "\t")
	m.action, _, _ = strings.Cut(message, ":")
	if strings.Trim(m.from, "0") == "" {
		m.from = ""
	}
	return m
}

// committedAfterCheckout returns the paths that commits have changed since the first checkout among some moves.
func committedAfterCheckout(repo *gitrepo.Repo, moves []move) []string {
	first := slices.IndexFunc(moves, move.isCheckout)
	if first < 0 {
		return nil
	}
	diff := treeDiff{repo: repo, budget: maxTreeEntries}
	for _, m := range moves[first:] {
		if m.isCommit() && diff.budget > 0 {
			from, _ := repo.Commit(gitrepo.FromHex(m.from))
			to, _ := repo.Commit(gitrepo.FromHex(m.to))
			diff.add("", gitrepo.Entry{Mode: gitrepo.ModeTree, ID: from.Tree},
				gitrepo.Entry{Mode: gitrepo.ModeTree, ID: to.Tree})
		}
	}
	return diff.paths
}

// treeDiff gathers the paths of the files that differ between trees.
type treeDiff struct {
	repo   *gitrepo.Repo
	budget int
	paths  []string
}

func (d *treeDiff) add(rel string, before, after gitrepo.Entry) {
	if before == after || d.budget <= 0 {
		return
	}
	d.budget -= 1 + len(rel) // trees may nest without end
	old, now := d.list(before), d.list(after)
	if isFile(before) || isFile(after) {
		d.paths = append(d.paths, rel)
	}
	for name, entry := range old {
		d.add(path.Join(rel, name), entry, now[name])
	}
	for name, entry := range now {
		if _, wasThere := old[name]; !wasThere {
			d.add(path.Join(rel, name), gitrepo.Entry{}, entry)
		}
	}
}

func (d *treeDiff) list(entry gitrepo.Entry) (entries map[string]gitrepo.Entry) {
	if entry.Mode == gitrepo.ModeTree {
		entries, _ = d.repo.Tree(entry.ID)
		d.budget -= len(entries)
	}
	return entries
}

func isFile(entry gitrepo.Entry) bool {
	return entry.Mode == gitrepo.ModeFile || entry.Mode == gitrepo.ModeProgram || entry.Mode == gitrepo.ModeLink
}
