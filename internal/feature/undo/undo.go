package undo

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/feature/runlog"
)

// Left is something that was not taken back: a path, a ref or a run.
type Left struct {
	What, Why string
	// isFinal means that no later undo could take it back either.
	isFinal bool
}

// Outcome is what an undo did.
type Outcome struct {
	// Run is the ID of the undo's own record, which has what the undo replaced. It is "" if there is none.
	Run string
	// Restored has the restored paths, relative to the workspace, except git's own.
	Restored []string
	Refs     []journal.RefChange
	GitNotes []string
	Left     []Left
	// Dropped has the paths whose held writes are gone, and HeldAgain those whose writes wait once more.
	Dropped, HeldAgain []string
	// Aside is the folder in the workspace that has the replaced files, if the state directory had no room for them.
	Aside string
	// IsDone means that another undo could restore no more.
	IsDone bool
	Notes  []string
}

// attempt is one call of Set.Undo. Each of its steps can be repeated, so a second attempt finishes one that was killed.
type attempt struct {
	*Set
	Outcome
	record *journal.Live // nil until it is needed, and if there is no room for one
	saver  *Saver
	// hasReleased means that the record keeps a held write that the undo has dropped.
	hasReleased bool
	// stamp is the time in the name of the Aside folder.
	stamp string
	// linked has, for each file with several hard links, a path that is already restored.
	linked map[inode]string
	// movingBack has the files that the run renamed, and that are about to get their old names back.
	movingBack map[inode]bool
}

// Undo puts back what the runs changed, except what has changed again since. It is a run itself, and can be undone
// in turn.
func (set *Set) Undo() (Outcome, error) {
	u := &attempt{Set: set, linked: map[inode]string{}, movingBack: map[inode]bool{}}
	u.stamp = time.Now().UTC().Format("20060102-150405")
	tasks := set.plan()
	// The files of a merge or a rebase come last, as they depend on where HEAD ends up.
	isProgress := func(t *task) bool { return t.role == progressFile }
	progress := slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return !isProgress(t) })
	tasks = slices.DeleteFunc(tasks, isProgress)
	suspects := u.mayBecomeGitDirs(tasks)
	u.spendReserve(halfOfReserve)
	u.restoreFiles(tasks)
	u.checkGitDirs(suspects)
	u.spendReserve(allOfReserve)
	u.restoreRepos()
	u.restoreProgress(progress)
	u.restoreHeld()
	u.Left = append(u.Left, set.Gaps...)
	u.IsDone = u.hasNothingToRetry()
	u.Outcome.Notes = u.notes()
	err := errors.Join(u.updateMarks(), u.endRecord())
	if hostfs.IsFull(err) {
		err = nil // the files are back, and Run and Aside say what could not be recorded
	}
	return u.Outcome, err
}

// hasNothingToRetry reports whether everything that is left so far is left for good.
func (u *attempt) hasNothingToRetry() bool {
	return !slices.ContainsFunc(u.Left, func(left Left) bool { return !left.isFinal })
}

func (u *attempt) notes() (notes []string) {
	if slices.ContainsFunc(u.Left, func(left Left) bool { return strings.Contains(left.Why, unix.ENOSPC.Error()) }) {
		notes = append(notes, "the disk is full, and an undo keeps all that it replaces; make room, and undo again")
	}
	for _, passed := range u.Passed {
		notes = append(notes, passed.What+" is not taken back: "+passed.Why)
	}
	if u.saver != nil && slices.ContainsFunc(u.logs, func(log *changeLog) bool { return log.scope != nil }) {
		notes = append(notes, "the run had no write guard, so what you changed while it ran is taken back with it")
	}
	return notes
}

// leave reports that a path was not restored, though a later undo might restore it.
func (u *attempt) leave(what, why string) {
	u.Left = append(u.Left, Left{What: u.relative(what), Why: why})
}

// leaveForGood reports that no undo can restore a path.
func (u *attempt) leaveForGood(what, why string) {
	u.Left = append(u.Left, Left{What: u.relative(what), Why: why, isFinal: true})
}

// save saves a path in the undo's own log.
func (u *attempt) save(name string, info hostfs.Info, act Act) error {
	u.begin()
	return u.saver.Before(name, info, act)
}

// begin begins the undo's own record, unless it has been called before.
func (u *attempt) begin() {
	if u.saver == nil {
		start := journal.Record{Workspace: u.Workspace, Command: u.command(), Undoable: true, Saves: journal.SavesAll}
		start.Undoes = u.RunNames()
		var run journal.Run
		if record, err := journal.Begin(u.Runs[0].RecordsDir, start, journal.NewRedactor(nil, nil)); err == nil {
			u.record, run = record, record.Run
		}
		u.saver = NewSaver(run, Scope{Workspace: u.Workspace, All: true})
	}
}

// command returns the command line for the undo's record.
func (u *attempt) command() []string {
	words := []string{"cordon", "undo", u.Runs[len(u.Runs)-1].ID}
	if len(u.Runs) > 1 {
		words = append(words, "--since", u.Runs[0].ID)
	}
	if u.only != nil {
		words = append(words, "--")
	}
	for _, name := range u.only {
		words = append(words, u.relative(name))
	}
	return words
}

// endRecord seals the undo's own log, and ends its record.
func (u *attempt) endRecord() error {
	if u.record == nil {
		return nil
	}
	u.saver.Close()
	var result Result
	var err error
	if HasLog(u.record.Run) {
		result, err = u.saver.sealNow(u.Workspace)
	}
	end := journal.Record{Recorded: true, Saved: result.Saved, UndidAll: u.isComplete(), Refs: result.Refs}
	end.GitNotes = result.GitNotes
	u.Outcome.GitNotes = result.GitNotes
	end.Changed, end.Folders = Arrange(result.Changed, u.Workspace)
	for _, left := range u.Left {
		end.ExitCode = 1
		end.Warnings = append(end.Warnings, fmt.Sprintf("not restored: %s (%s)", left.What, left.Why))
	}
	if u.Aside != "" {
		end.Warnings = append(end.Warnings, "there was no room to save what this replaced, so that is in "+u.Aside)
	}
	if result.Saved || u.hasReleased {
		u.Run = u.record.ID
	}
	return errors.Join(err, u.record.End(end))
}

// updateMarks updates the marks that say which runs are undone.
func (u *attempt) updateMarks() (err error) {
	// Skip an earlier undo whose runs are in the set too. It has only done part of this undo's work.
	runs := slices.DeleteFunc(slices.Clone(u.Runs), func(run journal.Run) bool {
		targets := undoneBy(run)
		return len(targets) > 0 && targets[0].ID >= u.Runs[0].ID
	})
	for _, run := range runs {
		err = errors.Join(err, u.markRedone(run))
	}
	for _, run := range runs {
		if u.isComplete() {
			err = errors.Join(err, runlog.MarkUndone(run))
		}
	}
	return err
}

// isComplete reports whether the runs are undone as a whole, and not only at some paths.
func (u *attempt) isComplete() bool { return u.IsDone && u.only == nil }

// markRedone updates the marks after a run was undone. If that run was itself an undo, the runs that it took back are
// in effect again. Any of them may be an undo too, whose runs are then undone once more.
func (u *attempt) markRedone(undone journal.Run) (err error) {
	for _, back := range undoneBy(undone) {
		err = errors.Join(err, runlog.ClearUndone(back))
		for _, again := range fullyUndoneBy(back) {
			if u.isComplete() {
				err = errors.Join(err, runlog.MarkUndone(again), u.markRedone(again))
			}
		}
	}
	return err
}

// undoneBy returns the runs that an undo took back, wholly or in part.
func undoneBy(run journal.Run) []journal.Run {
	record, _ := run.Record()
	return targetsOf(run, record)
}

// fullyUndoneBy is undoneBy, but returns nothing for an undo that did only part of its work.
func fullyUndoneBy(run journal.Run) []journal.Run {
	record, _ := run.Record()
	if !record.UndidAll {
		return nil
	}
	return targetsOf(run, record)
}

// targetsOf accepts only earlier runs, so that a damaged record cannot make markRedone loop.
func targetsOf(run journal.Run, record journal.Record) (runs []journal.Run) {
	for _, id := range record.Undoes {
		if id < run.ID {
			runs = append(runs, journal.Run{RecordsDir: run.RecordsDir, ID: path.Base(id)})
		}
	}
	return runs
}
