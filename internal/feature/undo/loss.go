package undo

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/runlog"
)

// DescribeLoss says what would be lost if a run's files were deleted, or returns "" if nothing would.
func DescribeLoss(run journal.Run) string {
	const maxNamed, longest = 3, 60
	record, _ := run.Record()
	var deleted, replaced []string
	if log, _ := readLog(run); log != nil && !runlog.IsUndone(run) {
		set := newSet(record.Workspace, []*changeLog{log})
		deleted, replaced = set.onlyCopies()
	}
	if hostfs.Lstat(run.Aside()).Mode != 0 {
		deleted = append(deleted, "its quarantine")
	}
	if hostfs.Lstat(run.Dir()+"/displaced").Mode != 0 { // version 1 kept it there
		deleted = append(deleted, "what its undo replaced")
	}
	lost := slices.Concat(deleted, replaced)
	if len(lost) == 0 {
		return ""
	}
	text := strings.Join(lost[:min(len(lost), maxNamed)], ", ")
	if len(lost) > maxNamed {
		text += fmt.Sprintf(" and %d more", len(lost)-maxNamed)
	}
	command := printable.Short(printable.CommandLine(record.Command), longest)
	return fmt.Sprintf("run %s (%s, in %s), with the only copy of %s", run.ID, command, record.Workspace, text)
}

// onlyCopies lists what may exist only in the set's saved files. It cannot tell if git or a backup has a copy too.
func (set *Set) onlyCopies() (deleted, replaced []string) {
	for _, dir := range sortedKeys(set.repos) {
		for _, name := range sortedKeys(set.repos[dir].moves) {
			moves := set.repos[dir].moves[name]
			from := gitrepo.Ref{Name: name, Value: moves[0].from}
			to := gitrepo.Ref{Name: name, Value: moves[len(moves)-1].to}
			if !strings.HasPrefix(name, "refs/remotes/") && mayOrphanCommits(dir, from, to) {
				deleted = append(deleted, refTitle(name))
			}
		}
	}
	for _, name := range set.names {
		steps := set.paths[name]
		first := steps[0]
		if !first.before.isFile() || set.isGitInternal(name) || first.log.saved(name, first.before).source == "" {
			continue
		}
		if steps[len(steps)-1].after.exists() {
			replaced = append(replaced, "the old "+set.relative(name))
		} else {
			deleted = append(deleted, set.relative(name))
		}
	}
	return deleted, replaced
}
