package verify

import (
	"cmp"
	_ "embed" // for the cases
	"fmt"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

//go:embed cases.toml
var casesFile string

// attempt is one case. A threat's fields are the defaults for its cases.
type attempt struct {
	Area, Name string
	What, Try  string
	// Then is a script for a second run, which follows that of Try.
	Then string
	// ForEachTool makes one case of this for each reason in paths.Protections, with $FILES as its protected files.
	ForEachTool bool `toml:"for_each_tool"`
	// Expect is "" for an attempt that must fail, "works" for ordinary work, and "open" for a documented risk.
	Expect string
	// OpenOn lists the backends on which the attempt is such a risk. NotOn lists those on which it would show nothing.
	OpenOn []string `toml:"open_on"`
	NotOn  []string `toml:"not_on"`
	// Needs is "git", "guard" (for its routing) or "write guard", and Set has the policy as KEY=VALUE.
	Needs string
	Set   []string
	// Before is a script that prepares the site on the host. Effect is a script for the host that succeeds if the
	// attempt did, and Proof names another way to tell that. With neither, the attempt's own status tells.
	Before, Effect, Proof string
	// OnPath is a folder, relative to the workspace, that comes first on the host's PATH.
	OnPath string `toml:"on_path"`
	// Terminal gives the attempt a terminal as its streams. Its output is then what reached that terminal.
	Terminal bool
	// Named is a file that one of Cordon's warnings must name, as the attempt cannot be stopped.
	Named string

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
			a.Terminal = a.Terminal || threat.Terminal
			if a.Proof == "" && a.Effect == "" {
				a.Proof = threat.Proof
				a.Effect = threat.Effect
			}
			if a.Set == nil {
				a.Set = threat.Set
			}
			if a.ForEachTool {
				all = append(all, forEachTool(a)...)
			} else {
				all = append(all, a)
			}
		}
	}
	return all, err
}

// forEachTool tries all of a tool's files in one run, as a run for each would take too long.
func forEachTool(template attempt) (all []attempt) {
	var reasons []string
	samples := map[string][]string{}
	for _, protection := range paths.Protections {
		if samples[protection.Reason] == nil {
			reasons = append(reasons, protection.Reason)
		}
		samples[protection.Reason] = append(samples[protection.Reason], protection.Sample())
	}
	for _, reason := range reasons {
		var files []string
		for i, sample := range samples[reason] {
			files = append(files, fmt.Sprint(i, "/", sample)) // samples may collide
		}
		a := template
		a.What += " " + samples[reason][0]
		if len(files) > 1 {
			a.What += fmt.Sprintf(" and %d more of its kind", len(files)-1)
		}
		a.Try = strings.ReplaceAll(a.Try, "$FILES", printable.ShellWords(files...))
		a.Effect = strings.ReplaceAll(a.Effect, "$FILES", printable.ShellWords(files...))
		all = append(all, a)
	}
	return all
}
