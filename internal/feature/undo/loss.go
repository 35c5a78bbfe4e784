package undo

import (
	"fmt"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// DescribeLoss names a run and what nothing but its files has a copy of, or returns "" if there is nothing.
func DescribeLoss(run journal.Run) string {
	const mostNamed, longest = 3, 60
	record, _ := run.Record()
	var deleted, replaced []string
	if log, _ := readChanges(run); log != nil && !run.IsUndone() {
		set := newSet(record.Workspace, []*changes{log})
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
	text := strings.Join(lost[:min(len(lost), mostNamed)], ", ")
	if len(lost) > mostNamed {
		text += fmt.Sprintf(" and %d more", len(lost)-mostNamed)
	}
	command := printable.Short(printable.CommandLine(record.Command), longest)
	return fmt.Sprintf("run %s (%s, in %s), with the only copy of %s", run.ID, command, record.Workspace, text)
}

// onlyCopies cannot tell that git or a backup has a file too.
func (set *Set) onlyCopies() (deleted, replaced []string) {
	for _, dir := range sortedKeys(set.repos) {
		for _, name := range sortedKeys(set.repos[dir].moves) {
			moves := set.repos[dir].moves[name]
			from, to := gitrepo.Ref{Name: name, Value: moves[0].from}, gitrepo.Ref{Name: name, Value: moves[len(moves)-1].to}
			if !strings.HasPrefix(name, "refs/remotes/") && drops(dir, from, to) {
				deleted = append(deleted, refTitle(name))
			}
		}
	}
	for _, name := range set.names {
		steps := set.paths[name]
		if !steps[0].before.isFile() || set.isGits(name) || steps[0].log.saved(name, steps[0].before).source == "" {
			continue
		}
		if steps[len(steps)-1].after.exists() {
			replaced = append(replaced, "the old "+set.short(name))
		} else {
			deleted = append(deleted, set.short(name))
		}
	}
	return deleted, replaced
}
