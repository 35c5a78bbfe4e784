package verdicts

import (
	"testing"

	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/shared/reach"
)

func TestReachOfThePlan(t *testing.T) {
	RunReach(t, PlanReach, func(t *testing.T, s *Site, name string) reach.Access {
		plan := s.Plan(t, layout.Shape{Guarded: true})
		switch {
		case plan.MayWrite(name):
			return reach.Write
		case plan.Sees(name):
			return reach.Read
		}
		return reach.None
	})
}

func TestReachOfTheConfig(t *testing.T) {
	RunReach(t, ConfigReach, func(_ *testing.T, s *Site, name string) reach.Access {
		if s.Config.IsWritable(name) {
			return reach.Write
		}
		return reach.None
	})
}
