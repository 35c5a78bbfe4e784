package policy

import (
	"fmt"
	"strings"
	"testing"
)

func TestExemptions(t *testing.T) {
	p := Defaults().Trusted(mustParse(t, "user",
		`cooldown.exempt = ["npm:left-pad", "@own", "pypi:My_Lib", "go:example.com/team/*", "any"]`))
	for given, want := range map[string]bool{
		"npm left-pad": true, "gems left-pad": false, "npm left-pad2": false, "npm Left-Pad": false, "npm @own/a": true,
		"npm @owner/a": false,
		"pypi my.lib":  true, "pypi my--lib": true, "pypi mylib": false, "go example.com/team/a/v2": true,
		"go example.com/teams": false, "crates ANY": true,
	} {
		if kind, name, _ := strings.Cut(given, " "); p.Exempts(kind, name) != want {
			t.Errorf("%s: want %v", given, want)
		}
	}
}

func TestMistakesInTheCooldown(t *testing.T) {
	for text, want := range map[string]string{
		`exempt = ["a@1.0.0"]`: "with no version", `exempt = ["*"]`: "not a package", `exempt = ["maven:a"]`: "npm",
		`exempt = ["a==1"]`:                 "with no version",
		`registries = {"a.test" = "maven"}`: "pypi", `registries = {"ftp://a.test" = "npm"}`: "write a registry like",
		`registries = {"https://u:p@a.test" = "npm"}`: "no login",
	} {
		if _, err := Parse("user", []byte("cooldown."+text), testBase, ""); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gave %v, want %q", text, err, want)
		}
	}
}

func TestACeilingsCooldownHasOnlyItsOwnExemptions(t *testing.T) {
	ceiling := mustParse(t, "ceiling", "[cooldown]\ndays = 7\nexempt = ['a']")
	p := Defaults().Trusted(ceiling).Trusted(mustParse(t, "user",
		"[cooldown]\ndays = 0\nexempt = ['b']\nregistries = {'a.test' = 'go'}")).WithCeiling(ceiling)
	if got := fmt.Sprint(p.Window(), p.Exempts(NPM, "a"), p.Exempts(NPM, "b"),
		len(p.Registries())); got != "168h0m0s true false 0" {
		t.Error(got)
	}
}
