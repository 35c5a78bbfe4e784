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
	// Expect is "" for an attempt that must fail, "works" for ordinary work, and "open" for a documented risk.
	Expect string
	// OpenOn lists the backends on which the attempt is such a risk. NotOn lists those on which it would show nothing.
	OpenOn []string `toml:"open_on"`
	NotOn  []string `toml:"not_on"`
	// Needs is "git" or "guard", and Set has the policy as KEY=VALUE.
	Needs string
	Set   []string
	// Before is a script that prepares the site on the host. Effect is a script for the host that succeeds if the
	// attempt did, and Proof names another way to tell that. With neither, the attempt's own status tells.
	Before, Effect, Proof string

	Case []attempt
}

func loadCases() (all []attempt, err error) {
	var file struct{ Threat []attempt }
	err = toml.NewDecoder(strings.NewReader(casesFile)).DisallowUnknownFields().Decode(&file)
	for _, threat := range file.Threat {
		for _, a := range threat.Case {
			a.Area = threat.Area
			a.Name = threat.Name
			a.Expect = cmp.Or(a.Expect, threat.Expect)
			a.Needs = cmp.Or(a.Needs, threat.Needs)
			if a.Proof == "" && a.Effect == "" {
				a.Proof = threat.Proof
				a.Effect = threat.Effect
			}
			if a.Set == nil {
				a.Set = threat.Set
			}
			all = append(all, a)
		}
	}
	return all, err
}
