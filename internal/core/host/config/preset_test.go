package config

import (
	"testing"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

func TestOnlyAPresetThatWasAskedForWarnsOfItsTool(t *testing.T) {
	workspace := t.TempDir()
	for origin, want := range map[string]int{paths.AgentOrigin: 0, "--allow": 1} {
		sources := Sources{Workspace: workspace, Flags: []Setting{{Key: policy.Allow.String(), Values: []string{"@go"}, Origin: origin}}}
		c, err := sources.Load(Host{Dir: workspace})
		if err != nil {
			t.Fatal(err)
		} else if got := c.WithPresets().Policy.Warnings(); len(got) != want {
			t.Errorf("%s: %q", origin, got)
		}
	}
}
