package undo

import (
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Scope says what is saved.
type Scope struct {
	Workspace string
	// Roots are the places that the run can write to. Only a folder beneath a root can count as derived.
	Roots []string
	// Skip has the places within the roots that are not saved, because they are hidden or are not the user's.
	Skip []string
	// All also saves derived folders, and rewrites of files of any size.
	All bool
}

// ScopeOf returns the scope that a plan's rules describe. all is the value for Scope.All.
func ScopeOf(rules []link.Rule, all bool) Scope {
	scope := Scope{All: all}
	for _, rule := range rules {
		switch rule.Kind {
		case link.Workspace:
			scope.Workspace = rule.Path
		case link.Guarded:
			scope.Roots = append(scope.Roots, rule.Path)
		case link.Unsaved:
			scope.Skip = append(scope.Skip, rule.Path)
		default:
		}
	}
	if scope.rootOf(scope.Workspace) != scope.Workspace {
		// As a root, the workspace is saved even if it lies in a folder with a name such as "build".
		scope.Roots = append(scope.Roots, scope.Workspace)
	}
	return scope
}

func (s Scope) eachLine(emit func(line)) {
	for _, root := range s.Roots {
		emit(line{"root", root})
	}
	for _, skipped := range s.Skip {
		emit(line{"skip", skipped})
	}
	if s.All {
		emit(line{"all", ""})
	}
}

func (s Scope) skips(name string) bool {
	return slices.ContainsFunc(s.Skip, func(dir string) bool { return paths.Within(name, dir) })
}

// rootOf returns the innermost root that holds a path, or else the path.
func (s Scope) rootOf(name string) string {
	innermost := ""
	for _, root := range s.Roots {
		if paths.Within(name, root) && len(root) > len(innermost) {
			innermost = root
		}
	}
	if innermost == "" {
		return name
	}
	return innermost
}

// eachPath visits the roots and everything beneath them. It enters a folder only if visit returns true.
func (s Scope) eachPath(visit func(entry hostfs.Entry, name string, info hostfs.Info) bool) {
	unlessSkipped := func(entry hostfs.Entry, name string, info hostfs.Info) bool {
		return !s.skips(name) && visit(entry, name, info)
	}
	for _, root := range slices.Compact(slices.Sorted(slices.Values(s.Roots))) {
		parent := path.Dir(root)
		if root != "/" && (s.rootOf(parent) != parent || slices.Contains(s.Roots, parent)) {
			continue // the walk of an outer root covers it
		}
		_ = hostfs.With(root, false, func(top hostfs.Entry) error {
			info, err := top.Stat()
			if info.Mode == 0 || !unlessSkipped(top, root, info) || info.Kind() != unix.S_IFDIR {
				return err
			}
			return walk(top, root, unlessSkipped)
		})
	}
}
