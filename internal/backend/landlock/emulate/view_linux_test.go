package emulate

import (
	"testing"

	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/inside/guard"
	"github.com/cordon/cordon/internal/core/shared/reach"
	"github.com/cordon/cordon/internal/test/verdicts"
)

// The tests of package guard run the emulator under a real filter.

func TestTableOfReach(t *testing.T) {
	verdicts.RunReach(t, verdicts.GuardReach, func(t *testing.T, s *verdicts.Site, name string) reach.Access {
		plan := s.Plan(t, layout.Shape{Guarded: true, Unmounted: true, Scratch: s.Root + "/scratch"})
		v := newView(&guard.EmulatorOptions{NoNamespaces: guard.NoNamespaces{Mounts: plan.Walls.Mounts}})
		return reach.Of(v.mountAt(name))
	})
}
