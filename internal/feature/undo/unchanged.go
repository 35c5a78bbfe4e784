package undo

import (
	"maps"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/feature/undo/derived"
)

// isUnchanged reports whether a span leaves nothing to take back.
func (c *changeLog) isUnchanged(name string, s *span) bool {
	if !s.ended || s.before.Mode != s.after.Mode || s.after.slot != "" {
		return false
	}
	before, after := c.saved(name, s.before), s.after
	switch {
	case !before.hasContent():
		return true
	case c.rewritten[before.slot] && before.source == "", before.Size > MaxRewritten && before.Info == after.Info:
		return before.Info == after.Info
	case before.isFile() && before.Modified != after.Modified && c.roleAt(name) == plainFile:
		return false
	case before.isFile() && before.Links > 1 && before.Inode != after.Inode:
		return false
	case before.source == "" || inodeOf(hostfs.Lstat(before.source)) == inodeOf(after.Info):
		return before.isUntouched(after.Info) // it is still the original file, which was never opened for writing
	}
	// Tools such as `cp -p` keep the mtime, so a saved copy is dropped only if the content is the same.
	return after.digest != "" && after.digest == before.sum()
}

// dropUnchanged removes from the log the temporary folders and repositories, and the spans that changed nothing.
func (c *changeLog) dropUnchanged() {
	cameAndWent := func(name string) bool {
		return c.wasCreated(name) && c.last(name).ended && !c.last(name).after.exists()
	}
	maps.DeleteFunc(c.folders, func(folder string, _ bool) bool { return cameAndWent(folder) })
	maps.DeleteFunc(c.objects, func(name, _ string) bool {
		repo, _ := repoAround(c.repos, name)
		return repo != nil && cameAndWent(repo.dir+"/HEAD")
	})
	maps.DeleteFunc(c.repos, func(dir string, _ *repoChanges) bool { return cameAndWent(dir + "/HEAD") })
	// An unchanged path stays if another hard link to its file has changed, as an undo must link the two again.
	isNeeded := map[string]bool{}
	unchanged := map[*span]bool{}
	for name, spans := range c.paths {
		for _, s := range spans {
			unchanged[s] = c.isUnchanged(name, s)
			if !unchanged[s] && s.before.Links > 1 && s.before.isFile() {
				isNeeded[s.before.slot] = true
			}
		}
	}
	for name, spans := range c.paths {
		canGo := func(s *span) bool { return unchanged[s] && !isNeeded[s.before.slot] }
		c.setSpans(name, slices.DeleteFunc(spans, canGo))
	}
}

// isEmpty reports whether nothing changed that anyone would take back.
func (c *changeLog) isEmpty() bool {
	for _, repo := range c.repos {
		if len(repo.moves) > 0 {
			return false
		}
	}
	// Check git's objects last, as each has to be read.
	for _, isObject := range []bool{false, true} {
		for name, spans := range c.paths {
			if c.isObject(name) == isObject && !c.isNoise(name, spans[0]) {
				return false
			}
		}
	}
	return !slices.ContainsFunc(sortedKeys(c.folders), func(folder string) bool { return !derived.IsCache(folder) })
}

// isNoise reports whether a change is only to a cache, or is git's own housekeeping.
func (c *changeLog) isNoise(name string, first *span) bool {
	repo, rel := repoAround(c.repos, name)
	_, isFolder := c.folders[name]
	switch role := roleOf(rel); {
	case isFolder && derived.IsCache(name):
		return true
	case repo == nil || c.wasCreated(repo.dir+"/HEAD"):
		return false
	case first.after.exists() && !first.after.isFile() && !first.after.isDir(), role == objectFile && isForged(name):
		return false
	case role == objectFile, strings.HasPrefix(rel, "objects/") && first.after.isDir():
		return !first.before.exists()
	default:
		return role == scratchFile || role == cacheFile || (role == lockFile && !first.after.exists())
	}
}

// wasCreated reports whether a path was absent before the run changed it.
func (c *changeLog) wasCreated(name string) bool {
	spans := c.paths[name]
	return len(spans) > 0 && !spans[0].before.exists()
}
