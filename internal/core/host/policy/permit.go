package policy

import (
	"slices"

	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Permits returns the values that commands.permit takes.
func Permits() []string { return append([]string{paths.PullRequest, paths.Dangerous}, CommandSets...) }

func parsePermit(_ Base, _, text string) (any, error) {
	if !slices.Contains(Permits(), text) {
		return nil, notOneOf(text, Permits())
	}
	return nil, nil
}

// Permits reports whether commands.permit has a name, or has @dangerous and the name is one of its sets.
func (p *Policy) Permits(name string) bool {
	return slices.ContainsFunc(p.entries[CommandsPermit], func(entry Entry) bool {
		return entry.Text == name || (entry.Text == paths.Dangerous && slices.Contains(CommandSets, name))
	})
}

// liftPermitted takes the permitted sets out of an agent's default denial. What a person has denied stays.
func (p *Policy) liftPermitted() {
	if len(p.entries[CommandsPermit]) == 0 {
		return
	}
	var denied []Entry
	for _, entry := range p.entries[CommandsDeny] {
		switch {
		case entry.Origin != paths.AgentOrigin:
			denied = append(denied, entry)
		case entry.Text == paths.Dangerous && slices.ContainsFunc(CommandSets, p.Permits):
			for _, set := range slices.DeleteFunc(slices.Clone(CommandSets), p.Permits) {
				entry.Text = set
				denied = append(denied, entry)
			}
		case !p.Permits(entry.Text):
			denied = append(denied, entry)
		}
	}
	p.entries[CommandsDeny] = denied
}
