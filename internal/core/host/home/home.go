// Package home gets a lasting private home ready for a run. Start at Enter.
//
// A run needs things in its home: points to mount on, links to the host's folders, and copies of the user's settings.
// Runs share a home at the same time, each with its own needs, and commands can change all of it. So each start checks
// for what it needs, follows no link, and takes away what only earlier runs needed.
package home

import (
	"errors"
	"fmt"
	"path"
	"time"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Needs is what one run needs of its home.
type Needs struct {
	// Dir is the real path of the home on the host, or "" if it does not last.
	Dir string
	// Items has parents first.
	Items []Item
	// Overlays has the folders of the home that take the writes to an overlay. Each must be among the Items too.
	Overlays []string
	// Sealed has the names at which the home may hold nothing but the item of that name, if there is one.
	Sealed []string
	// Fresh has the names in sealed folders that a run may fill for itself. The next one starts without that.
	Fresh []string
}

// Stay is one run's use of a home.
type Stay struct {
	// Layers has an entry for each of Needs.Overlays.
	Layers []Layer
	// Warnings are for the user.
	Warnings []string

	dir     string
	unlocks []func()
}

// SideDir returns the folder with what Cordon keeps about a home. No sandbox can reach it.
func SideDir(home string) string { return path.Dir(home) + "/.side/" + path.Base(home) }

// patience is how long a start waits for another start, which may be stopped.
const patience = 30 * time.Second

// Enter makes what a run needs. The caller must call Leave once the run's processes are dead, also after an error.
func Enter(needs Needs) (*Stay, error) {
	s := &Stay{dir: needs.Dir}
	if s.dir == "" {
		return s, nil
	}
	if err := s.enter(needs); err != nil {
		return s, fmt.Errorf("cannot prepare the private home: %w; `cordon clean` drops it", err)
	}
	return s, nil
}

func (s *Stay) enter(needs Needs) error {
	unlock, err := hostfs.LockWithin(SideDir(s.dir), patience)
	if err != nil {
		return err
	}
	defer unlock()
	isAlone, err := s.join()
	if err != nil {
		return err
	}
	slot := 0
	if len(needs.Overlays) > 0 {
		slot, err = s.takeSlot()
	}
	if err != nil {
		return err
	}
	if slot == 0 && (isAlone || len(needs.Overlays) > 0) {
		s.mergeSpareSlots()
	}
	if err := s.furnish(needs, isAlone); err != nil {
		return err
	}
	return s.prepareLayers(slot, needs.Overlays)
}

// join counts this run among the home's users, and reports whether it is the only one.
func (s *Stay) join() (isAlone bool, err error) {
	users := SideDir(s.dir) + "/users"
	unlock, err := tryLock(users)
	if isAlone = err == nil; isAlone {
		unlock()
	} else if !errors.Is(err, hostfs.ErrLocked) {
		return false, err
	}
	if unlock, err = hostfs.Share(users, patience); err != nil {
		return false, err
	}
	s.unlocks = append(s.unlocks, unlock)
	return isAlone, nil
}

func tryLock(dir string) (unlock func(), err error) { return hostfs.LockWithin(dir, time.Nanosecond) }

// Leave ends the stay. It does nothing to a nil Stay, or a second time.
func (s *Stay) Leave() {
	if s == nil {
		return
	}
	for _, unlock := range s.unlocks {
		unlock()
	}
	s.unlocks = nil
}
