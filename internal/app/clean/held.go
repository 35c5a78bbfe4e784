package clean

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/feature/review"
)

// surveyHeld lists a workspace's held writes, of which the state directory has the only copy.
func (p *Plan) surveyHeld(recordsDir string) {
	const mostNamed = 3
	writes := held.Open(recordsDir).All()
	p.held[recordsDir] = writes
	if len(writes) == 0 {
		return
	}
	var names []string
	for _, write := range writes[:min(len(writes), mostNamed)] {
		names = append(names, write.Path)
	}
	text := strings.Join(names, ", ")
	if len(writes) > mostNamed {
		text += fmt.Sprintf(" and %d more", len(writes)-mostNamed)
	}
	p.Losses = append(p.Losses, "what waits for `cordon review`, with the only copy of the writes to "+text)
}

// dropHeld drops the writes that were listed, and puts git's index right, so that no file stays hidden from git.
func dropHeld(recordsDir string, writes []*held.Write, dropped *Dropped) error {
	store := held.Open(recordsDir)
	if store.IsEmpty() || slices.ContainsFunc(journal.Runs(recordsDir), journal.Run.IsBusy) {
		return nil
	}
	unlock, err := held.Lock(recordsDir)
	if err != nil {
		return err
	}
	defer unlock()
	var checkouts []string
	for _, write := range writes {
		isReplaced, dropErr := store.DropSame(write)
		if isReplaced || dropErr != nil {
			err = errors.Join(err, dropErr)
			continue
		}
		dropped.Held++
		if write.Checkout.Top != "" {
			checkouts = append(checkouts, write.Path)
		}
	}
	if len(checkouts) > 0 {
		dropped.Notes = append(dropped.Notes, review.DescribeDroppedCheckouts(checkouts))
	}
	return errors.Join(err, store.Settle())
}
