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
)

// Left is something that was not taken back: a path, a ref or a run.
type Left struct {
	What, Why string
	// isFinal means that no later undo could.
	isFinal bool
}

// Outcome is what an undo did.
type Outcome struct {
	// Run names the undo's own record, which has what it replaced. It is "" if there is none.
	Run string
	// Restored has paths from the workspace, without git's own.
	Restored []string
	Refs     []journal.RefChange
	GitNotes []string
	Left     []Left
	// Aside is where in the workspace the replaced files are, if the state directory had no room for them.
	Aside string
	// IsDone means that another undo could restore no more.
	IsDone bool
	Notes  []string
}

// undo is one attempt. Each step can be repeated, so another attempt finishes one that was killed.
type undo struct {
	*Set
	Outcome
	record *journal.Live // nil until it is needed, and if there is no room for one
	saver  *Saver
	// stamp names what is set aside.
	stamp string
	// linked holds a restored name of each file that had several.
	linked map[inode]string
	// staged has the files that are to go back to an earlier name.
	staged map[inode]bool
}

// Undo puts back what the runs changed, but for what has changed again since. It is a run itself, and can be
// undone in turn.
func (set *Set) Undo() (Outcome, error) {
	u := &undo{Set: set, linked: map[inode]string{}, staged: map[inode]bool{}}
	u.stamp = time.Now().UTC().Format("20060102-150405")
	tasks := set.plan()
	isProgress := func(t *task) bool { return t.part == progressFile }
	progress := slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return !isProgress(t) })
	tasks = slices.DeleteFunc(tasks, isProgress)
	suspects := u.mayBecomeGitDirs(tasks)
	u.spendReserve(false)
	u.restoreFiles(tasks)
	u.vetGitDirs(suspects)
	u.spendReserve(true)
	u.restoreRepos()
	u.restoreProgress(progress)
	u.Left = append(u.Left, set.Gaps...)
	u.IsDone = !slices.ContainsFunc(u.Left, func(left Left) bool { return !left.isFinal })
	u.Outcome.Notes = u.notes()
	err := errors.Join(u.mark(), u.endRecord())
	if hostfs.IsFull(err) {
		err = nil // the files are back, and Run and Aside tell the rest
	}
	return u.Outcome, err
}

func (u *undo) notes() (notes []string) {
	if slices.ContainsFunc(u.Left, func(left Left) bool { return strings.Contains(left.Why, unix.ENOSPC.Error()) }) {
		notes = append(notes, "the disk is full, and an undo keeps all that it replaces; make room, and undo again")
	}
	for _, passed := range u.Passed {
		notes = append(notes, passed.What+" is not taken back: "+passed.Why)
	}
	if u.saver != nil && slices.ContainsFunc(u.logs, func(log *changes) bool { return log.scope != nil }) {
		notes = append(notes, "the run had no write guard, so what you changed while it ran is taken back with it")
	}
	return notes
}

func (u *undo) leave(what, why string, isFinal bool) {
	u.Left = append(u.Left, Left{u.short(what), why, isFinal})
}

// save puts a path in the undo's own log.
func (u *undo) save(name string, info hostfs.Info, act Act) error {
	if u.saver == nil {
		start := journal.Record{Workspace: u.Workspace, Command: u.command(), Undoable: true, Saves: journal.SavesAll}
		start.Undoes = u.RunNames()
		var run journal.Run
		if record, err := journal.Begin(u.Runs[0].RecordsDir, start, journal.NewRedactor(nil, nil)); err == nil {
			u.record, run = record, record.Run
		}
		u.saver = NewSaver(run, Scope{Workspace: u.Workspace, All: true})
	}
	return u.saver.Before(name, info, act)
}

func (u *undo) command() []string {
	words := []string{"cordon", "undo", u.Runs[len(u.Runs)-1].ID}
	if len(u.Runs) > 1 {
		words = append(words, "--since", u.Runs[0].ID)
	}
	if u.only != nil {
		words = append(words, "--")
	}
	for _, name := range u.only {
		words = append(words, u.short(name))
	}
	return words
}

func (u *undo) endRecord() error {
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
	end.GitNotes, u.Outcome.GitNotes = result.GitNotes, result.GitNotes
	end.Changed, end.Folders = Arrange(result.Changed, u.Workspace)
	for _, left := range u.Left {
		end.ExitCode = 1
		end.Warnings = append(end.Warnings, fmt.Sprintf("not restored: %s (%s)", left.What, left.Why))
	}
	if u.Aside != "" {
		end.Warnings = append(end.Warnings, "there was no room to save what this replaced, so that is in "+u.Aside)
	}
	if result.Saved {
		u.Run = u.record.ID
	}
	return errors.Join(err, u.record.End(end))
}

// mark notes which runs are undone.
func (u *undo) mark() (err error) {
	// An undo of runs that are in the set too has only done part of this one's work.
	runs := slices.DeleteFunc(slices.Clone(u.Runs), func(run journal.Run) bool {
		targets := undoneBy(run, false)
		return len(targets) > 0 && targets[0].ID >= u.Runs[0].ID
	})
	for _, run := range runs {
		err = errors.Join(err, u.revive(run))
	}
	for _, run := range runs {
		if u.isComplete() {
			err = errors.Join(err, run.MarkUndone(true))
		}
	}
	return err
}

func (u *undo) isComplete() bool { return u.IsDone && u.only == nil }

// revive follows the undoing of a run. If that was an undo, its runs are back, and with those of
// them that are undos, so is what they did.
func (u *undo) revive(undone journal.Run) (err error) {
	for _, back := range undoneBy(undone, false) {
		err = errors.Join(err, back.MarkUndone(false))
		for _, again := range undoneBy(back, true) {
			if u.isComplete() {
				err = errors.Join(err, again.MarkUndone(true), u.revive(again))
			}
		}
	}
	return err
}

// undoneBy returns the runs that an undo took back. They are all earlier than it.
func undoneBy(run journal.Run, onlyWhole bool) (runs []journal.Run) {
	record, _ := run.Record()
	for _, id := range record.Undoes {
		if id < run.ID && (record.UndidAll || !onlyWhole) {
			runs = append(runs, journal.Run{RecordsDir: run.RecordsDir, ID: path.Base(id)})
		}
	}
	return runs
}
