package layout

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Which tools a run uses only decides what is worth its cost at the start, as the repository chooses its own markers.

// runnerWords are in commands that may start any tool: task runners, and the likes of `npm run` and `git commit`.
const runnerWords = "make gmake just task rake ninja cmake meson bazel tox nox turbo nx lefthook " +
	"run exec install commit push"

// scriptEndings are those of programs that may start any tool.
const scriptEndings = ".sh .bash .zsh .py .js .mjs .cjs .ts .rb .pl"

// findUses notes the command's words, and the names in each folder of the workspace that it starts in or mentions.
func (p *planner) findUses() {
	const mostNames, mostArguments = 2000, 32
	p.tools.words = strings.FieldsFunc(p.shape.Command, func(r rune) bool {
		return r != '-' && (r < '0' || r > '9') && (r < 'a' || r > 'z')
	})
	p.tools.usesAll = p.shape.Command == "" || hasAny(p.tools.words, runnerWords)
	dirs := p.withParents(p.plan.Dir, []string{p.Workspace, p.plan.Dir})
	isSeparator := func(r rune) bool { return strings.ContainsRune(" \t\n;&|()'\"=", r) }
	arguments := strings.FieldsFunc(p.shape.Command, isSeparator)
	for _, name := range arguments[:min(len(arguments), mostArguments)] {
		p.tools.usesAll = p.tools.usesAll || hasAny([]string{path.Ext(name)}, scriptEndings)
		if !path.IsAbs(name) {
			name = path.Join(p.plan.Dir, name)
		}
		if !paths.Within(name, p.Workspace) {
			continue
		}
		switch place := p.fs.Resolve(name); {
		case place.IsProgram():
			p.tools.usesAll = true
		case place.Mode.IsDir():
			dirs = p.withParents(place.Path, dirs)
		case place.Exists:
			dirs = p.withParents(path.Dir(place.Path), dirs)
		}
	}
	slices.Sort(dirs)
	for _, dir := range slices.Compact(dirs) {
		entries, _, _ := hostfs.List(dir, mostNames)
		for _, entry := range entries {
			p.tools.names = append(p.tools.names, entry.Name())
		}
	}
}

// withParents adds to a list the folders that lead from the top of the workspace to dir.
func (p *planner) withParents(dir string, list []string) []string {
	for ; dir != p.Workspace && paths.Within(dir, p.Workspace); dir = path.Dir(dir) {
		list = append(list, dir)
	}
	return list
}

// uses reports whether a run is likely to need a tool.
func (p *planner) uses(t *tool) bool {
	return p.tools.usesAll || hasAny(p.tools.words, t.words) || hasAny(p.tools.names, t.markers)
}

// usesPart is also true if the command names the part by its path.
func (p *planner) usesPart(part toolPart) bool {
	isNamed := func(spelling string) bool { return strings.Contains(p.shape.Command, spelling) }
	return p.uses(part.tool) || isNamed(part.path) || isNamed("~/"+part.name) || isNamed("$HOME/"+part.name)
}

func hasAny(list []string, words string) bool {
	for word := range strings.FieldsSeq(words) {
		if slices.Contains(list, word) {
			return true
		}
	}
	return false
}
