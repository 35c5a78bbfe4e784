package transfer

import (
	"slices"
	"testing"

	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/reach"
	"github.com/cordon/cordon/internal/test/verdicts"
)

// The sandbox has no walls here, so the host's end alone must reach each verdict.
func TestVerdicts(t *testing.T) {
	verdicts.Run(t, verdicts.Transfer, func(t *testing.T, row *verdicts.Site) {
		plan := row.Plan(t, layout.Shape{Guarded: true, Image: true})
		mounts := slices.DeleteFunc(plan.Walls.Mounts, func(m link.Mount) bool {
			return !paths.Within(m.Path, row.Root)
		})
		s := &site{TB: t, root: row.Root, ws: row.Workspace, mounts: mounts, rules: plan.Rules}
		s.send()
		row.RecordsDir = s.run.RecordsDir
		_ = s.bringBack(s.change("{ " + row.Script + "; } 2>/dev/null || true")) // it may refuse the changes as a whole
	})
}

func TestReach(t *testing.T) {
	verdicts.RunReach(t, verdicts.TransferReach, func(t *testing.T, row *verdicts.Site, name string) reach.Access {
		places := PlacesOf(row.Plan(t, layout.Shape{Guarded: true, Image: true}).Walls.Mounts)
		return places.mounts.At(name)
	})
}
