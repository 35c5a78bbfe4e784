package config

import (
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/cordon/cordon/internal/core/host/approvals"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/reach"
)

// IsWritable reports whether this policy lets a command change a real path.
func (c *Config) IsWritable(name string) bool {
	return paths.Within(name, c.Workspace) || anyCovers(c.Policy.Entries(policy.Write), name)
}

// anyCovers resolves the grants anew on each call, as a link on the way to one may have changed.
func anyCovers(grants []policy.Entry, name string) bool {
	var granted reach.Map
	for _, entry := range grants {
		pattern := entry.Path()
		granted.AddWriteGrant(hostfs.Resolve(pattern.Root).Path, pattern.Glob)
	}
	return granted.At(name) == reach.Write
}

// WasWritable reports whether an approved cordon.toml ever let a command change a real path. A command can void an
// approval, which drops its grants, and the files that it wrote under them must still not pass for the user's.
func (c *Config) WasWritable(name string) bool { return anyCovers(c.formerGrants(), name) }

func (c *Config) findFormerGrants() []policy.Entry {
	var layer policy.Layer
	for _, text := range approvals.Open(c.Host.StateDir(), c.Origin).Texts(WorkspaceFile) {
		root, err := policy.NewDocument(WorkspaceFile, text).ParseTOML()
		if err != nil {
			continue
		}
		for _, leaf := range root.Leaves() {
			if strings.HasSuffix(strings.Join(leaf.Keys, "."), policy.Write.String()) {
				for _, value := range leaf.Values {
					// A value that is not a valid path granted nothing.
					_ = layer.Set(c.Base(), policy.Write.String(), value, WorkspaceFile)
				}
			}
		}
	}
	return policy.Defaults().Trusted(&layer).Entries(policy.Write)
}

// HostileTest returns a test for the real paths that this run or an earlier one could have changed. Besides the write
// grants, those are the enclosing work trees, the repository, the private homes, and the worktrees made for runs.
func (c *Config) HostileTest() func(string) bool {
	places := sync.OnceValue(c.sharedPlaces) // most runs never ask
	return func(name string) bool {
		holdsName := func(dir string) bool { return paths.Within(name, dir) }
		return c.IsWritable(name) || c.WasWritable(name) || slices.ContainsFunc(places(), holdsName)
	}
}

// sharedPlaces returns the folders outside the grants that other runs may have written to.
func (c *Config) sharedPlaces() []string {
	places := slices.Clone(c.workTrees)
	for _, dir := range []string{c.Host.StateDir(), c.Host.XDG("DATA", "cordon/worktrees")} {
		if dir != "" {
			places = append(places, hostfs.Resolve(dir).Path)
		}
	}
	if gitDir := gitrepo.GitDir(c.Workspace); gitDir != "" && hostfs.Resolve(path.Join(gitDir, "HEAD")).Exists {
		places = append(places, gitrepo.CommonDir(gitDir))
	}
	return places
}

// RecordsDir is the folder of the workspace's records.
func (c *Config) RecordsDir() string {
	return journal.RecordsDir(hostfs.Resolve(c.Host.StateDir()).Path, c.Origin)
}
