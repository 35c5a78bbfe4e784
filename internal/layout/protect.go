package layout

import (
	"path"
	"slices"

	"github.com/cordon/cordon/internal/hostfs"
	"github.com/cordon/cordon/internal/policy"
)

// protectDefaults makes the built-in protected paths read-only, where they can
// be found with no walk: at the top of each writable folder, on the way down
// to the starting directory, and in the repository and its submodules.
func (p *planner) protectDefaults() {
	folders := map[string]bool{p.Workspace: true}
	for name, g := range p.grants {
		if g.writable && g.mode.IsDir() {
			folders[name] = true
		}
	}
	for dir := p.plan.Dir; dir != p.Workspace; dir = path.Dir(dir) {
		folders[dir] = true
	}
	seen := map[string]bool{}
	for _, dir := range parentsFirst(folders) {
		p.protectWorkTree(dir, seen)
	}
	if p.gitDir != "" {
		p.protectGitDir(p.gitDir, p.Workspace, seen)
	}
}

func (p *planner) protectWorkTree(dir string, seen map[string]bool) {
	if seen[dir] {
		return
	}
	seen[dir] = true
	for _, name := range candidates(dir) {
		if reason := policy.ProtectionOf(name); reason != "" {
			// People name Python environments .env too, and install into them.
			if name != ".env" || !p.fs.Exists(path.Join(dir, name, "pyvenv.cfg")) {
				p.protect(path.Join(dir, name), reason)
			}
		} else if name == ".git" {
			p.protectRepository(dir, seen)
		}
	}
}

// candidates returns the names in dir, or the usual protected names where
// listing it is slow or not allowed.
func candidates(dir string) []string {
	var names []string
	if !hostfs.IsLarge(dir) {
		if entries, complete, _ := hostfs.List(dir, 0); complete {
			for _, entry := range entries {
				names = append(names, entry.Name())
			}
			return names
		}
	}
	for _, protection := range policy.Protections {
		names = append(names, protection.Name)
	}
	return append(names, ".git")
}

func (p *planner) isUnprotected(name string) bool {
	return slices.ContainsFunc(p.Policy.Entries(policy.Unprotect), func(entry policy.Entry) bool { return entry.Path().Covers(name) })
}

func (p *planner) protect(name, reason string) {
	if p.isUnprotected(name) {
		return
	}
	r := restriction{origin: reason}
	for _, entry := range p.Policy.Entries(policy.Unprotect) {
		if pattern := entry.Path(); policy.Within(pattern.Root, name) {
			if r.reopened == nil {
				r.reopened = map[string]bool{}
			}
			for place := range p.reopen([]policy.Path{pattern}) {
				r.reopened[place] = true
			}
		}
	}
	p.deny(p.frozen, name, r)
}
