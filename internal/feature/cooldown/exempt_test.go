package cooldown

import (
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/host/policy"
)

func TestExemptions(t *testing.T) {
	const text = `cooldown.exempt = ["npm:left-pad", "@own", "pypi:My_Lib", "go:example.com/team/*", "any"]`
	file, err := policy.Parse("config.toml", []byte(text), policy.Base{}, "")
	if err != nil {
		t.Fatal(err)
	}
	p := policy.Defaults().Trusted(&file.Layer)
	for given, want := range map[string]bool{
		"npm left-pad": true, "gems left-pad": false, "npm left-pad2": false, "npm Left-Pad": false,
		"npm @own/a": true, "npm @owner/a": false,
		"pypi my.lib": true, "pypi my--lib": true, "pypi mylib": false,
		"go example.com/team/a/v2": true, "go example.com/teams": false, "crates ANY": true,
	} {
		if kind, name, _ := strings.Cut(given, " "); exempts(p, kind, name) != want {
			t.Errorf("%s: want %v", given, want)
		}
	}
}
