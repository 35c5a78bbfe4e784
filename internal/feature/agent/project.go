package agent

import "slices"

// ProjectNames returns the project files of all built-in profiles.
func ProjectNames() (names []string) {
	for _, name := range Names() {
		if a, err := Named(name); err == nil {
			names = append(names, a.Project...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
