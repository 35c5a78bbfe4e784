package undo

import (
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/feature/runlog"
)

// warmDuring finds the warm sandboxes that began before a run, and changed files between their commands after the
// run began. whole has the sandboxes that changed nothing earlier, and so can join a range that starts at the run.
// gaps says why the others cannot.
func warmDuring(first journal.Run) (whole []journal.Run, gaps []Left) {
	for _, log := range overlapping(first) {
		record, _ := log.run.Record()
		if !isWarmRecord(record) || !hasOwnChanges(log.run, record) {
			continue
		}
		if log.began() < first.Started().UnixNano() {
			const why = "this sandbox changed files between its commands, also before then; undo it by its name"
			gaps = append(gaps, Left{What: "run " + log.run.ID, Why: why})
		} else {
			whole = append(whole, log.run)
		}
	}
	return whole, gaps
}

// overlapping returns the logs of the runs that began before a run, and changed something after it began.
func overlapping(later journal.Run) (logs []*changeLog) {
	since := later.Started().UnixNano()
	for _, run := range journal.RunsWithFiles(later.RecordsDir) {
		if run.ID >= later.ID {
			continue
		}
		if hostfs.Lstat(runlog.LogFile(run)).Modified < since-int64(clockTick) || runlog.IsUndone(run) {
			continue
		}
		if log, _ := readLog(run); log != nil && log.latest >= since && !log.isEmpty() {
			logs = append(logs, log)
		}
	}
	slices.SortFunc(logs, func(a, b *changeLog) int { return strings.Compare(a.run.ID, b.run.ID) })
	return logs
}

// lastToChange returns the run that made the latest change: the given run, or an earlier one that overlapped it and
// is over.
func lastToChange(run journal.Run) journal.Run {
	others := overlapping(run)
	if len(others) == 0 {
		return run
	}
	best, _ := readLog(run)
	for _, other := range others {
		record, _ := other.run.Record()
		if best != nil && other.latest > best.latest && len(record.Undoes) == 0 && !other.run.IsLive() {
			best, run = other, other.run
		}
	}
	return run
}

// WarmCommand starts the command line in the record of a warm sandbox. That record's log has what changed between
// the sandbox's commands.
var WarmCommand = []string{"cordon", "up"}

// isWarm reports whether a run is a warm sandbox that is still up.
func isWarm(run journal.Run, record journal.Record) bool {
	return isWarmRecord(record) && record.Ended.IsZero() && run.IsLive()
}

func isWarmRecord(record journal.Record) bool {
	return len(record.Command) == 3 && slices.Equal(record.Command[:2], WarmCommand)
}

func warmGap(run journal.Run, record journal.Record) Left {
	why := "this sandbox changed files between its commands; " +
		"to undo that, end it with `cordon down " + record.Command[2] + "`"
	return Left{What: "run " + run.ID, Why: why}
}

// busyWarmSandboxes names the workspace's warm sandboxes that are up, and changed files between their commands.
func busyWarmSandboxes(runs []journal.Run) (gaps []Left) {
	if len(runs) == 0 {
		return nil
	}
	for _, run := range journal.RunsWithFiles(runs[0].RecordsDir) {
		if !run.IsLive() {
			continue
		}
		record, _ := run.Record()
		if isWarm(run, record) && hasOwnChanges(run, record) {
			gaps = append(gaps, warmGap(run, record))
		}
	}
	return gaps
}

// hasOwnChanges reports whether a warm sandbox made more than minor changes between its commands.
func hasOwnChanges(run journal.Run, record journal.Record) bool {
	log, _ := load(run, record.Workspace, runLive)
	if log == nil {
		return false
	}
	for name := range log.paths {
		log.addDigest(name)
	}
	log.dropUnchanged()
	isMinor, _ := newSet(record.Workspace, []*changeLog{log}).isMinor() // git packs its objects in the background
	return !isMinor
}
