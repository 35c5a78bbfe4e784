package cooldown

import (
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
)

// exempts reports whether cooldown.exempt lets a package's releases through at any age.
func exempts(p *policy.Policy, kind, name string) bool {
	name = canonicalName(kind, name)
	return slices.ContainsFunc(p.Exemptions(), func(e policy.Exemption) bool {
		exempt := canonicalName(kind, e.Name)
		return (e.Kind == "" || e.Kind == kind) && (name == exempt || (e.IsPrefix && strings.HasPrefix(name, exempt)))
	})
}

// canonicalName returns one spelling for a package. PyPI and crates.io accept several.
func canonicalName(kind, name string) string {
	if kind != policy.PyPI && kind != policy.Crates {
		return name
	}
	name = strings.NewReplacer("_", "-", ".", "-").Replace(strings.ToLower(name))
	for kind == policy.PyPI && strings.Contains(name, "--") {
		name = strings.ReplaceAll(name, "--", "-")
	}
	return name
}
