package verify

import (
	"cmp"
	_ "embed" // for the cases
	"strings"

	"github.com/pelletier/go-toml/v2"
)

//go:embed cases.toml
var casesFile string

// attempt is one case. A threat's fields are the defaults for its cases.
type attempt struct {
	Area, Name string
	What, Try  string
	// Expect is "" for an attempt that must fail, "works" for ordinary work, and "open" for a risk that the docs admit.
	Expect string
	// OpenOn lists the backends on which it is such a risk, and NotOn those on which it shows nothing.
	OpenOn []string `toml:"open_on"`
	NotOn  []string `toml:"not_on"`
	// Needs is "git" or "guard", and Set has the policy as KEY=VALUE.
	Needs string
	Set   []string
	// Before and Effect are scripts for the host. Proof is another way to tell that the attempt succeeded. With neither, its status tells.
	Before, Effect, Proof string

	Case []attempt
}

func loadCases() (all []attempt, err error) {
	var file struct{ Threat []attempt }
	err = toml.NewDecoder(strings.NewReader(casesFile)).DisallowUnknownFields().Decode(&file)
	for _, threat := range file.Threat {
		for _, a := range threat.Case {
			a.Area, a.Name = threat.Area, threat.Name
			a.Expect, a.Needs = cmp.Or(a.Expect, threat.Expect), cmp.Or(a.Needs, threat.Needs)
			if a.Proof == "" && a.Effect == "" {
				a.Proof, a.Effect = threat.Proof, threat.Effect
			}
			if a.Set == nil {
				a.Set = threat.Set
			}
			all = append(all, a)
		}
	}
	return all, err
}
