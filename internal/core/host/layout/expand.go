package layout

import (
	"io/fs"
	"maps"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// purpose says what a pattern is expanded for. A denial errs toward matching, and a grant away from it.
type purpose uint8

const (
	forGrant purpose = iota
	forDenial
)

// expand returns, for each entry, the paths that its pattern names now.
func (p *planner) expand(entries []policy.Entry, use purpose) [][]string {
	patterns := make([]policy.Path, len(entries))
	for i, entry := range entries {
		patterns[i] = entry.Path()
	}
	return p.expandPatterns(patterns, use)
}

// expandPatterns walks once from each root that has globs. For a denial it
// walks only what is visible, and takes a folder that it cannot list as a match.
func (p *planner) expandPatterns(patterns []policy.Path, use purpose) [][]string {
	denial := use == forDenial
	found := make([][]string, len(patterns))
	byRoot := map[string][]int{}
	for i, pattern := range patterns {
		// A glob may also be a plain name, such as app/[id].
		place := p.fs.Resolve(pattern.String())
		if place.Exists || (denial && (place.Barrier != "" || len(place.Links) > 0)) {
			found[i] = []string{pattern.String()}
		}
		if pattern.Glob != "" {
			byRoot[pattern.Root] = append(byRoot[pattern.Root], i)
		}
	}
	for _, root := range slices.Sorted(maps.Keys(byRoot)) {
		resolved := p.fs.Resolve(root).Path
		var globs globSet
		for _, i := range byRoot[root] {
			globs.add(patterns[i].Glob, i)
		}
		worthWalking := func(string) bool { return true }
		if denial {
			worthWalking = p.visibleOrAbove()
		}
		matches, unlisted := hostfs.Walk(resolved, func(rel string, entry fs.DirEntry) (match, descend bool) {
			match = globs.first(rel) >= 0
			return match, !match && entry.IsDir() && globs.mayHold(rel) && worthWalking(path.Join(resolved, rel))
		})
		for _, name := range matches {
			rel := strings.TrimPrefix(name[len(resolved):], "/")
			i := globs.first(rel)
			found[i] = append(found[i], path.Join(root, rel))
		}
		if denial {
			i := byRoot[root][0]
			found[i] = append(found[i], unlisted...)
		}
	}
	return found
}

// visibleOrAbove returns a test for whether a folder holds anything visible.
func (p *planner) visibleOrAbove() func(string) bool {
	above := map[string]bool{}
	for name := range p.grants {
		for ; name != "/" && !above[name]; name = path.Dir(name) {
			above[name] = true
		}
	}
	return func(name string) bool { return above[name] || p.isVisible(name) }
}

// globSet matches paths against many globs.
type globSet []glob

type glob struct {
	pattern string
	suffix  string   // every match ends in this
	folders []string // patterns for the leading folders, up to the first **
	depth   int      // the most folders that a match can lie in
	id      int
}

func (s *globSet) add(pattern string, id int) {
	g := glob{pattern: pattern, id: id, depth: strings.Count(pattern, "/")}
	g.suffix = pattern[strings.LastIndexAny(pattern, `*?]}\/`)+1:]
	if strings.Contains(pattern, "**") || strings.Contains(pattern, "[") {
		g.depth = math.MaxInt
	}
	for part := range strings.SplitSeq(pattern, "/") {
		if strings.Contains(part, "**") || strings.ContainsAny(part, `{[\`) {
			break
		}
		g.folders = append(g.folders, part)
	}
	*s = append(*s, g)
}

// first returns the id of the first glob that matches rel, or -1.
func (s globSet) first(rel string) int {
	for i := range s {
		if strings.HasSuffix(rel, s[i].suffix) && doublestar.MatchUnvalidated(s[i].pattern, rel) {
			return s[i].id
		}
	}
	return -1
}

// mayHold reports whether anything in the folder rel could match.
func (s globSet) mayHold(rel string) bool {
	parts := strings.Split(rel, "/")
	return slices.ContainsFunc(s, func(g glob) bool {
		for i := range min(len(parts), len(g.folders)) {
			if !doublestar.MatchUnvalidated(g.folders[i], parts[i]) {
				return false
			}
		}
		return len(parts) <= g.depth
	})
}
