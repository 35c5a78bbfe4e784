package undo

import (
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
)

// warmDuring finds the warm sandboxes that began before a run, and changed files between their commands after it did.
// It returns those that changed nothing earlier, and says of the rest why they cannot be taken in.
func warmDuring(first journal.Run) (whole []journal.Run, gaps []Left) {
	for _, log := range overlapping(first) {
		record, _ := log.run.Record()
		switch isEarlier := log.began() < first.Started().UnixNano(); {
		case !isWarmRecord(record) || !hasOwnChanges(log.run, record):
		case isEarlier:
			const why = "this sandbox changed files between its commands, also before then; undo it by its name"
			gaps = append(gaps, Left{What: "run " + log.run.ID, Why: why})
		default:
			whole = append(whole, log.run)
		}
	}
	return whole, gaps
}

// overlapping returns the logs of the runs that began before one, and changed something after it did.
func overlapping(later journal.Run) (logs []*changes) {
	since := later.Started().UnixNano()
	for _, run := range journal.RunsWithFiles(later.RecordsDir) {
		if run.ID >= later.ID || hostfs.Lstat(run.LogFile()).Modified < since-int64(clockTick) || run.IsUndone() {
			continue
		}
		if log, _ := readChanges(run); log != nil && log.latest >= since && !log.isEmpty() {
			logs = append(logs, log)
		}
	}
	slices.SortFunc(logs, func(a, b *changes) int { return strings.Compare(a.run.ID, b.run.ID) })
	return logs
}

// lastToChange returns a run, or else an earlier one that is over and went on changing things after it had stopped.
func lastToChange(run journal.Run) journal.Run {
	others := overlapping(run)
	if len(others) == 0 {
		return run
	}
	best, _ := readChanges(run)
	for _, other := range others {
		record, _ := other.run.Record()
		if best != nil && other.latest > best.latest && len(record.Undoes) == 0 && !other.run.IsLive() {
			best, run = other, other.run
		}
	}
	return run
}

// WarmCommand starts the command line in the record of a warm sandbox. Its log has what changed between its commands.
var WarmCommand = []string{"cordon", "up"}

func isWarm(run journal.Run, record journal.Record) bool {
	return isWarmRecord(record) && record.Ended.IsZero() && run.IsLive()
}

func isWarmRecord(record journal.Record) bool {
	return len(record.Command) == 3 && slices.Equal(record.Command[:2], WarmCommand)
}

func warmGap(run journal.Run, record journal.Record) Left {
	why := "this sandbox changed files between its commands; to undo that, end it with `cordon down " + record.Command[2] + "`"
	return Left{What: "run " + run.ID, Why: why}
}

// background names the warm sandboxes that are up and have changes of their own.
func background(runs []journal.Run) (gaps []Left) {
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

func hasOwnChanges(run journal.Run, record journal.Record) bool {
	log, _ := load(run, record.Workspace, false)
	if log == nil {
		return false
	}
	for name := range log.paths {
		log.addDigest(name)
	}
	log.dropUnchanged()
	isMinor, _ := newSet(record.Workspace, []*changes{log}).isMinor() // git packs its objects in the background
	return !isMinor
}
