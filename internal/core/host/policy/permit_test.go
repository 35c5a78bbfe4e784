package policy

import (
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/shared/paths"
)

func TestAPermitLiftsOnlyTheDefaultDenial(t *testing.T) {
	layer := func(key Key, origin string, values ...string) *Layer {
		made := new(Layer)
		for _, value := range values {
			if err := made.Set(Base{}, key.String(), value, origin); err != nil {
				t.Fatal(err)
			}
		}
		return made
	}
	agent := Defaults().Trusted(layer(CommandsDeny, paths.AgentOrigin, paths.Dangerous))
	all, two := layer(CommandsPermit, "user", paths.Dangerous), layer(CommandsPermit, "user", "@remote-git", "@forge")
	untrusted, err := agent.Untrusted(all)
	if err != nil {
		t.Fatal(err)
	}
	ceiling := layer(CommandsDeny, "admin", "@forge")
	for name, test := range map[string]struct {
		policy *Policy
		want   []string
	}{
		"two sets":   {agent.Trusted(two), CommandSets[2:]},
		"in stages":  {agent.Trusted(two).Trusted(layer(CommandsPermit, "flag", CommandSets[2])), CommandSets[3:]},
		"all":        {agent.Trusted(all), nil},
		"the preset": {agent.Trusted(layer(CommandsPermit, "user", paths.PullRequest)), []string{paths.Dangerous}},
		"untrusted":  {untrusted, []string{paths.Dangerous}},
		"own denial": {agent.Trusted(layer(CommandsDeny, "user", "@cloud")).Trusted(all), []string{"@cloud"}},
		"ceiling":    {agent.Trusted(ceiling).Trusted(all).WithCeiling(ceiling), []string{"@forge"}},
	} {
		var denied []string
		for _, entry := range test.policy.Entries(CommandsDeny) {
			denied = append(denied, entry.Text)
		}
		if !slices.Equal(denied, test.want) {
			t.Errorf("%s: denies %v, want %v", name, denied, test.want)
		}
	}
	err = new(Layer).Set(Base{}, CommandsPermit.String(), "git push", "user")
	if err == nil || !strings.Contains(err.Error(), paths.PullRequest) {
		t.Errorf("a permit that is no set: %v", err)
	}
}
