package layout

import (
	"bytes"
	"path"
	"slices"

	"github.com/cordon/cordon/internal/gitrepo"
	"github.com/cordon/cordon/internal/hostfs"
	"github.com/cordon/cordon/internal/policy"
)

// hideDotenv hides the .env files at the top of a work tree, unless git has them too.
func (p *planner) hideDotenv(top, gitDir string) {
	for _, base := range namesIn(top) {
		if !policy.IsDotenv(base) {
			continue
		}
		name := path.Join(top, base)
		place := p.fs.Resolve(name)
		if place.Exists && place.Mode.IsRegular() && !p.isAskedFor(name) && !isCommitted(gitDir, top, place.Path) {
			p.deny(p.hidden, name, restriction{origin: "an untracked .env file", grant: name})
		}
	}
}

// namesIn returns the names in dir, or the usual protected names where
// listing it is slow or not allowed.
func namesIn(dir string) (names []string) {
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
	return names
}

// isAskedFor is false for a grant of a folder: that is not a choice to show its secrets.
func (p *planner) isAskedFor(name string) bool {
	return slices.ContainsFunc(slices.Concat(p.Policy.Entries(policy.Read), p.Policy.Entries(policy.Unprotect)), func(entry policy.Entry) bool {
		return entry.Path().Covers(name) && !entry.Path().Covers(path.Dir(name))
	})
}

// isCommitted goes by content. A command can put any name in the index, but
// not the digest of a file that it cannot read.
func isCommitted(gitDir, top, name string) (found bool) {
	if gitDir == "" || name == top || !policy.Within(name, top) {
		return false
	}
	repo, rel := gitrepo.Open(gitrepo.CommonDir(gitDir)), []byte(name[len(top)+1:])
	repo.Index(gitDir, func(entry gitrepo.IndexEntry) bool {
		order := bytes.Compare(entry.Path, rel)
		if order == 0 {
			data, err := hostfs.ReadFile(name, maxGitFile)
			found = err == nil && repo.IsBlob(string(entry.ID), data)
		}
		return order < 0
	})
	return found
}
