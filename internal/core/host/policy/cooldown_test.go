package policy

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// exempts reports whether cooldown.exempt covers an npm package whose name needs no normalising.
func exempts(p *Policy, name string) bool {
	return slices.ContainsFunc(p.Exemptions(), func(e Exemption) bool {
		return (e.Kind == "" || e.Kind == NPM) && (name == e.Name || (e.IsPrefix && strings.HasPrefix(name, e.Name)))
	})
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
	if got := fmt.Sprint(p.CooldownWindow(), exempts(p, "a"), exempts(p, "b"),
		len(p.Registries())); got != "168h0m0s true false 0" {
		t.Error(got)
	}
}
