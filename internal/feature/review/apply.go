package review

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/origin"
	"github.com/cordon/cordon/internal/feature/undo"
)

// Outcome is what Apply or Drop has done. Its paths are relative to the workspace.
type Outcome struct {
	// Run names the record of what was applied, or is "" if no file has changed.
	Run  string
	Done []string
	// Skipped has the writes that were not meant to be applied, and Failed those that were. Both still wait.
	Skipped, Failed []Left
	Notes           []string
}

// Left is a write that still waits.
type Left struct{ Path, Why string }

var errHostChanged = errors.New("it has changed on the host since it was shown; run `cordon review` again")

// Apply writes each item that has no reason to be skipped.
func (r *Review) Apply() (outcome Outcome, err error) {
	unlock, err := r.lock()
	if err != nil {
		return outcome, err
	}
	defer unlock()
	if ready := r.readyItems(&outcome); len(ready) > 0 {
		err = r.applyAll(ready, &outcome)
	}
	slices.Sort(outcome.Done)
	return outcome, errors.Join(err, r.store.Settle())
}

// Settle puts git's index right for the writes that wait, in case a run could not.
func (r *Review) Settle() error {
	unlock, err := r.lock()
	if err != nil {
		return err
	}
	defer unlock()
	return r.store.Settle()
}

func (r *Review) lock() (unlock func(), err error) {
	if hostfs.Lstat(r.RecordsDir).Mode == 0 {
		return func() {}, nil // no run has been here, so there is nothing to change
	}
	return held.Lock(r.RecordsDir)
}

// readyItems returns the items to write, in order. It checks all of them first, as one may be another's hook.
func (r *Review) readyItems(outcome *Outcome) (ready []*Item) {
	for _, item := range r.Items {
		left := Left{r.Relative(item.Path), item.Skip()}
		switch {
		case left.Why != "" && item.wouldOverwrite() && !item.IsRefused:
			outcome.Failed = append(outcome.Failed, left)
		case left.Why != "":
			outcome.Skipped = append(outcome.Skipped, left)
		default:
			if err := r.checkUnchanged(item); err != nil {
				outcome.Failed = append(outcome.Failed, Left{left.Path, err.Error()})
			} else {
				ready = append(ready, item)
			}
		}
	}
	// A deletion may make way for a folder, and a config may switch on hooks that must be in place by then.
	rank := func(item *Item) int {
		switch {
		case item.IsConfig:
			return 2
		case item.Exists():
			return 1
		}
		return 0
	}
	slices.SortStableFunc(ready, func(a, b *Item) int { return cmp.Compare(rank(a), rank(b)) })
	return ready
}

// checkUnchanged fails unless the host still has all that was shown of it.
func (r *Review) checkUnchanged(item *Item) error {
	if err := item.checkHost(); err != nil || !item.IsConfig {
		return err
	}
	hooks, err := r.newHooks(item)
	if err == nil && !slices.EqualFunc(hooks, item.hooks, hookFolder.equal) {
		err = errors.New("the hooks that it would switch on have changed since they were shown; " +
			"run `cordon review` again")
	}
	return err
}

func (item *Item) checkHost() error {
	now, err := item.readHost()
	isMadeSince := item.isFolder() && now.Mode == item.Mode
	if err == nil && !now.Equal(item.Host) && !isMadeSince {
		return errHostChanged
	}
	return err
}

func (r *Review) applyAll(items []*Item, outcome *Outcome) error {
	recording, err := undo.Record(r.RecordsDir, r.Workspace, r.command())
	if err != nil {
		return fmt.Errorf("nothing was applied, as it could not be recorded for undo: %w", err)
	}
	for _, item := range items {
		name := r.Relative(item.Path)
		err := r.applyOne(recording, item, outcome)
		if err != nil {
			outcome.Failed = append(outcome.Failed, Left{name, err.Error()})
			continue
		}
		outcome.Done = append(outcome.Done, name)
		if item.wouldOverwrite() && item.Host.Exists() {
			outcome.Notes = append(outcome.Notes, "your version of "+name+" is saved; `cordon undo` brings it back")
		}
		if len(item.hooks) > 0 && slices.ContainsFunc(journal.Runs(r.RecordsDir), recording.IsOtherAndLive) {
			outcome.Notes = append(outcome.Notes, "a sandbox is up here, and a command that is running in it "+
				"may still write to the new folder of hooks; end that command before you use git")
		}
	}
	outcome.Run, err = recording.End(min(len(outcome.Failed), 1))
	return err
}

// applyOne leaves the write in the store until the file is in place, so that a crash loses neither.
func (r *Review) applyOne(recording *undo.Recording, item *Item, outcome *Outcome) error {
	if !item.IsThere() {
		if err := release(recording, item); err != nil {
			return fmt.Errorf("it cannot be saved for undo: %w", err)
		}
		if err := install(recording, item); err != nil {
			return err
		}
	}
	origin.NewLedger(r.RecordsDir).NoteStood(item.Path, item.result()) // it is the user's from now on
	isReplaced, err := r.forget(item)
	if !isReplaced {
		return err
	}
	outcome.Notes = append(outcome.Notes, "a run has written "+r.Relative(item.Path)+" again, and that is held")
	// That write was made over this one, and so overwrites nothing of the user's.
	if later := r.store.Get(item.Path); later != nil && later.Base == item.Host.Digest() {
		later.Base = item.result().Digest()
		return r.store.Put(later)
	}
	return nil
}

// release lets an undo hold the write again, even if it came from quarantine.
func release(recording *undo.Recording, item *Item) error {
	if item.isFolder() {
		return nil
	}
	return recording.Release(item.Write)
}

func (r *Review) forget(item *Item) (isReplaced bool, err error) {
	if item.Aside != "" {
		return false, r.removeAside(item)
	}
	return r.store.DropSame(item.Write)
}

func (r *Review) command() []string {
	words := []string{"cordon", "review"}
	if len(r.only) > 0 {
		words = append(words, "--")
	}
	for _, name := range r.only {
		words = append(words, r.Relative(name))
	}
	return words
}

// Drop forgets each item, except a write that a run has replaced since it was listed.
func (r *Review) Drop() (outcome Outcome, err error) {
	unlock, err := r.lock()
	if err != nil {
		return outcome, err
	}
	defer unlock()
	var checkouts []string
	for _, item := range r.Items {
		name := r.Relative(item.Path)
		isReplaced, err := r.forget(item)
		switch {
		case err != nil:
			outcome.Failed = append(outcome.Failed, Left{name, err.Error()})
		case isReplaced:
			outcome.Failed = append(outcome.Failed, Left{name, "a run has written it again since it was listed"})
		default:
			outcome.Done = append(outcome.Done, name)
			removeStandIn(item)
			if item.Checkout.Top != "" && !item.IsThere() {
				checkouts = append(checkouts, name)
			}
		}
	}
	if len(checkouts) > 0 {
		outcome.Notes = append(outcome.Notes, DescribeDroppedCheckouts(checkouts))
	}
	return outcome, r.store.Settle()
}

// DescribeDroppedCheckouts says what follows from dropping the files that git has checked out at some paths.
func DescribeDroppedCheckouts(names []string) string {
	what := names[0]
	if len(names) > 1 {
		what += fmt.Sprintf(" and %d more", len(names)-1)
	}
	return "git will now show " + what + " as changed, since its index has the version that was dropped; " +
		"`git commit -a` would commit your version over that"
}
