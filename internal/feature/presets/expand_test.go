package presets

import (
	"testing"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

func TestOnlyAPresetThatWasAskedForWarnsOfItsTool(t *testing.T) {
	workspace := t.TempDir()
	for origin, want := range map[string]int{paths.AgentOrigin: 0, "--allow": 1} {
		allow := config.Setting{Key: policy.Allow.String(), Values: []string{"@go"}, Origin: origin}
		c, err := config.Sources{Workspace: workspace, Flags: []config.Setting{allow}}.Load(config.Host{Dir: workspace})
		if err != nil {
			t.Fatal(err)
		}
		if got := Expand(c).Policy.Warnings(); len(got) != want {
			t.Errorf("%s: %q", origin, got)
		}
	}
}

func TestOnlyAnExpandedPresetMayRun(t *testing.T) {
	workspace := t.TempDir()
	for _, key := range []policy.Key{policy.Allow, policy.Deny} {
		flags := []config.Setting{{Key: key.String(), Values: []string{"@github"}}}
		c, err := config.Sources{Workspace: workspace, Flags: flags}.Load(config.Host{Dir: workspace})
		if err != nil {
			t.Fatal(err)
		}
		if c.Policy.CheckExpanded() == nil {
			t.Errorf("%s: a preset passed before it was expanded", key)
		}
		expanded := Expand(c)
		if err := expanded.Policy.CheckExpanded(); err != nil {
			t.Error(err)
		}
		// A further layer starts again from the entries as they were written.
		if later := expanded.With(new(policy.Layer)); later.Presets != nil || later.Policy.CheckExpanded() == nil {
			t.Errorf("%s: a config with one more layer passes for expanded", key)
		}
	}
}
