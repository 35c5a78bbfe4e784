package cordon

import (
	"github.com/cordon/cordon/internal/assemble"
	"github.com/cordon/cordon/internal/core/host/policy"
)

// Description is a policy as it would be enforced on this host now. As JSON it
// is what `cordon policy --json` prints. Its text is not escaped.
type Description struct {
	Workspace string `json:"workspace"`
	Backend   string `json:"backend"`
	Sandboxed bool   `json:"sandboxed"`
	// Settings holds each value of each key.
	Settings []Line `json:"settings"`
	// Presets has a preset such as "@npm" as Key, and one of its hosts as Value.
	Presets []Line `json:"presets,omitempty"`
	// Paths has the access as Key and the path as Value. A deeper path overrides a shallower one.
	Paths []Line `json:"paths"`
	// Enforcement has "walls", "protected paths", "network", "the host's sockets", "command rules" or a limit
	// as Key, and the mechanism as Value.
	Enforcement []Line `json:"enforcement"`
	// Environment holds the names of the command's variables.
	Environment []string `json:"environment"`
	Warnings    []string `json:"warnings"`
	// Problems say why a command would not start.
	Problems []string `json:"problems"`
}

// Line is one fact in a Description.
type Line struct {
	Key    string `json:"key"`
	Value  string `json:"value"`
	Origin string `json:"origin,omitempty"`
}

// Describe tries the backend and works out the sandbox, without running anything in it.
func (p *Policy) Describe() *Description {
	found := assemble.Inspect(p.loaded())
	d := &Description{
		Workspace: p.Workspace(), Backend: found.Backend, Sandboxed: found.Backend != policy.None,
		Paths: []Line{}, Environment: []string{}, Problems: []string{},
		Warnings: append([]string{}, found.Warnings...),
	}
	for entry := range found.Policy.All() {
		line := Line{entry.Key.String(), entry.Text, entry.Origin}
		if entry.Name != "" {
			line.Value = entry.Name + "=" + entry.Text
		}
		if entry.ListID > 0 {
			line.Origin += " (applies as well)"
		}
		d.Settings = append(d.Settings, line)
		sites, _ := entry.Sites()
		for _, site := range sites {
			d.Presets = append(d.Presets, Line{entry.Text, site.Pattern(), site.Origin})
		}
	}
	for _, mechanism := range found.Mechanisms {
		d.Enforcement = append(d.Enforcement, Line{Key: mechanism.Key, Value: mechanism.How})
	}
	for _, problem := range found.Problems {
		d.Problems = append(d.Problems, problem.Error())
	}
	if found.Plan != nil {
		d.Environment = found.Plan.VariableNames()
		for _, place := range found.Plan.Paths {
			d.Paths = append(d.Paths, Line{place.Access, place.Path, place.Origin})
		}
	}
	return d
}
