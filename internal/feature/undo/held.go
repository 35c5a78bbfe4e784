package undo

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/origin"
)

// A held write is part of what its run did, though no file shows it. So an undo drops it. A run that takes a write out
// of the workspace's store, as an undo and a review do, "releases" it: it keeps a copy in its own folder, and an undo
// of that run holds the write again.

// heldByRun has a workspace's held writes, by the ID of the run that wrote them.
type heldByRun map[string][]*held.Write

func loadHeld(recordsDir string) heldByRun {
	byRun := heldByRun{}
	for _, write := range held.Open(recordsDir).All() {
		byRun[write.Run] = append(byRun[write.Run], write)
	}
	return byRun
}

func release(run journal.Run, write *held.Write) error {
	journal.MakeFolder(run.Dir())
	return held.Open(run.Dir()).Keep(write)
}

// addHeld adds what a run has held and released to the set.
func (set *Set) addHeld(run journal.Run, byRun heldByRun) {
	released := held.Open(run.Dir()).All()
	if len(byRun[run.ID])+len(released) > 0 && !slices.Contains(set.Runs, run) {
		set.Runs = append(set.Runs, run)
	}
	set.held = append(set.held, byRun[run.ID]...)
	for _, write := range released {
		// A write that one run of the set held and another released was not there before them.
		if !slices.Contains(set.selected, write.Run) {
			set.released = append(set.released, write)
		}
	}
}

// Held returns the paths at which the runs' writes wait for review, relative to the workspace.
func (set *Set) Held() (names []string) {
	for _, write := range set.held {
		names = append(names, set.relative(write.Path))
	}
	return names
}

// heldNotes names the held writes, which Diff does not show.
func (set *Set) heldNotes() []string {
	const mostNamed = 10
	names := set.Held()
	if len(names) == 0 {
		return nil
	}
	text := strings.Join(names[:min(len(names), mostNamed)], ", ")
	if len(names) > mostNamed {
		text += fmt.Sprintf(" and %d more", len(names)-mostNamed)
	}
	return []string{"held, and not written: " + text + "; `cordon review` shows that"}
}

// restoreHeld takes back what the runs did to the workspace's held writes, and puts git's skip-worktree bits right.
// It follows the restoring of files and indexes.
func (u *attempt) restoreHeld() {
	if len(u.Runs) == 0 {
		return
	}
	recordsDir := u.Runs[0].RecordsDir
	store := held.Open(recordsDir)
	marks := u.earlierMarks()
	moves := u.undoneMoves(store)
	if len(u.held)+len(u.released)+len(marks)+len(moves) == 0 {
		return
	}
	unlock, err := held.Lock(recordsDir)
	if err != nil {
		u.leave("the held writes", err.Error())
		return
	}
	defer unlock()
	for _, write := range u.held {
		if err := u.dropHeld(store, write); err != nil {
			u.leave(write.Path, "its held write cannot be dropped: "+err.Error())
		}
	}
	for _, dir := range sortedKeys(moves) {
		if err := store.Move(dir, moves[dir]); err != nil {
			u.leave(dir, "its held writes cannot be moved back: "+err.Error())
		}
	}
	for _, write := range u.released {
		if err := u.holdAgain(store, write); err != nil {
			u.leave(write.Path, "it cannot be held again: "+err.Error())
		}
	}
	for _, mark := range marks {
		err = errors.Join(err, u.mendMark(store, mark))
	}
	if err = errors.Join(err, store.Settle()); err != nil {
		u.leave("git's index", err.Error())
	}
}

// undoneMoves finds the folders that took held writes along when the runs moved them, and that are back in place. It
// maps the path that each had after the runs to the one that it has again.
func (u *attempt) undoneMoves(store *held.Store) map[string]string {
	waiting := store.Beneath("/")
	if len(waiting) == 0 {
		return nil
	}
	origins := map[inode]string{}
	for name, steps := range u.paths {
		if before := steps[0].before; before.isDir() {
			origins[inodeOf(before.Info)] = name
		}
	}
	moves := map[string]string{}
	for _, name := range waiting {
		for _, dir := range slices.Backward(ancestors(name)) {
			steps := u.paths[dir]
			if len(steps) == 0 || !steps[len(steps)-1].after.isDir() {
				continue
			}
			from, isMoved := origins[inodeOf(steps[len(steps)-1].after.Info)]
			if isMoved && hostfs.Lstat(dir).Mode == 0 && hostfs.Lstat(from).Kind() == unix.S_IFDIR {
				moves[dir] = from
				break
			}
		}
	}
	return moves
}

func (u *attempt) dropHeld(store *held.Store, write *held.Write) error {
	u.begin()
	if u.record == nil {
		return errors.New("there is no room to keep a copy")
	}
	if err := release(u.record.Run, write); err != nil {
		return err
	}
	u.hasReleased = true
	isReplaced, err := store.DropSame(write)
	if err == nil && !isReplaced {
		u.Dropped = append(u.Dropped, u.relative(write.Path))
	}
	return err
}

// holdAgain does nothing if a later write is held at the path, or if the file there has the write's content.
func (u *attempt) holdAgain(store *held.Store, write *held.Write) error {
	store.Refresh()
	onHost, _ := held.ReadPath(write.Path)
	if store.Get(write.Path) != nil || onHost.Equal(write.File) {
		return nil
	}
	if err := store.Put(write); err != nil {
		return err
	}
	u.HeldAgain = append(u.HeldAgain, u.relative(write.Path))
	return origin.NewLedger(u.Runs[0].RecordsDir).Withdraw(write.Path, write.File)
}
