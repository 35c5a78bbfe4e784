package layout

import (
	"bytes"
	"path"
	"slices"

	"github.com/cordon/cordon/internal/gitrepo"
	"github.com/cordon/cordon/internal/hostfs"
	"github.com/cordon/cordon/internal/journal"
	"github.com/cordon/cordon/internal/policy"
)

// hideDotenv hides the .env files at the top of a work tree, unless git has them too.
func (p *planner) hideDotenv(top, gitDir string) {
	for _, base := range p.dotenvNames(top) {
		name := path.Join(top, base)
		place := p.fs.Resolve(name)
		isSecret := place.Barrier != "" || (place.Exists && place.Mode.IsRegular() && !isCommitted(gitDir, top, place.Path))
		if isSecret && !p.isAskedFor(name) {
			p.deny(p.hidden, name, restriction{origin: "an untracked .env file", grant: name})
		}
	}
}

// dotenvNames is complete, even if a command has locked the folder or filled it.
func (p *planner) dotenvNames(dir string) []string {
	list := func() (names []string) {
		_ = hostfs.With(dir, false, func(folder hostfs.Entry) error {
			return folder.Each(0, func(child hostfs.Entry, _ uint32) error {
				if policy.IsDotenv(child.Name) {
					names = append(names, child.Name)
				}
				return nil
			})
		})
		return names
	}
	if hostfs.IsLarge(dir) && p.Host.StateDir() != "" {
		return journal.Remembered(journal.Shelf(p.Host.StateDir(), p.Origin), dir, list)
	}
	return list()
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
