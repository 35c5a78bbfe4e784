package commandrules

import (
	"slices"
	"strings"
)

// Prefixes returns, sorted, the denials that can be written as the first words of a command, because agents' own rules
// can express nothing else. Any command that starts with one of them is denied.
func (r *Rules) Prefixes() (all [][]string) {
	const most = 2000
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.:@+"
	for _, patterns := range r.deny {
		for _, p := range patterns {
			if p.when != nil {
				continue
			}
			prefixes := [][]string{nil}
			for _, t := range append([]term{p.program}, p.terms...) {
				var longer [][]string
				for _, word := range t {
					for _, prefix := range prefixes {
						if word != "" && strings.Trim(word, plain) == "" && len(longer) < most {
							longer = append(longer, append(slices.Clip(prefix), word))
						}
					}
				}
				prefixes = longer
			}
			all = append(all, prefixes...)
		}
	}
	slices.SortFunc(all, slices.Compare)
	all = slices.CompactFunc(all, slices.Equal)
	return all[:min(len(all), most)]
}
