package main

import (
	"errors"
	"fmt"
	"testing"

	"github.com/cordon/cordon/internal/app/exit"
)

func TestAnErrorDecidesTheStatus(t *testing.T) {
	cause := errors.New("made up")
	for _, c := range []struct {
		err    error
		status int
	}{
		{nil, 0},
		{exit.Failed(nil), 0},
		{exit.Unavailable(nil), 0},
		{cause, 2},
		{exit.Failed(cause), 1},
		{exit.Unavailable(cause), 125},
		{fmt.Errorf("wrapped: %w", exit.Status(7)), 7},
	} {
		if status := report(c.err); status != c.status {
			t.Errorf("%v gave %d, want %d", c.err, status, c.status)
		}
	}
}
