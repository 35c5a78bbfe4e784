package undo

import (
	"maps"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/feature/undo/derived"
)

// isUnchanged reports whether a span leaves nothing to take back.
func (c *changes) isUnchanged(name string, s *span) bool {
	if !s.ended || s.before.Mode != s.after.Mode || s.after.slot != "" {
		return false
	}
	before, after := c.saved(name, s.before), s.after
	switch {
	case !before.hasContent():
		return true
	case c.rewritten[before.slot] && before.source == "", before.Size > MaxRewritten && before.Info == after.Info:
		return before.Info == after.Info
	case before.isFile() && before.Modified != after.Modified && c.partAt(name) == plainFile:
		return false
	case before.isFile() && before.Links > 1 && before.Inode != after.Inode:
		return false
	case before.source == "" || inodeOf(hostfs.Lstat(before.source)) == inodeOf(after.Info):
		return before.isUntouched(after.Info) // it is the very file, and was never opened for writing
	}
	// Tools such as `cp -p` keep the time, so a saved file goes only if its content is the same.
	return after.digest != "" && after.digest == before.sum()
}

func (c *changes) dropUnchanged() {
	cameAndWent := func(name string) bool {
		return c.isMade(name) && c.last(name).ended && !c.last(name).after.exists()
	}
	maps.DeleteFunc(c.folders, func(folder string, _ bool) bool { return cameAndWent(folder) })
	maps.DeleteFunc(c.objects, func(name, _ string) bool {
		repo, _ := repoAround(c.repos, name)
		return repo != nil && cameAndWent(repo.dir+"/HEAD")
	})
	maps.DeleteFunc(c.repos, func(dir string, _ *repoChanges) bool { return cameAndWent(dir + "/HEAD") })
	// A name that is as it was still shows undo where a file's other names belong.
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
		c.setSpans(name, slices.DeleteFunc(spans, func(s *span) bool { return unchanged[s] && !isNeeded[s.before.slot] }))
	}
}

// isEmpty reports whether nothing changed that anyone would take back.
func (c *changes) isEmpty() bool {
	for _, repo := range c.repos {
		if len(repo.moves) > 0 {
			return false
		}
	}
	// Objects go last, as each has to be read.
	for _, isObject := range []bool{false, true} {
		for name, spans := range c.paths {
			if c.isObject(name) == isObject && !c.isNoise(name, spans[0]) {
				return false
			}
		}
	}
	return !slices.ContainsFunc(sortedKeys(c.folders), func(folder string) bool { return !derived.IsCache(folder) })
}

// isNoise reports whether a change is a cache's, or only git's note to itself.
func (c *changes) isNoise(name string, first *span) bool {
	repo, rel := repoAround(c.repos, name)
	_, isFolder := c.folders[name]
	switch part := partOf(rel); {
	case isFolder && derived.IsCache(name):
		return true
	case repo == nil || c.isMade(repo.dir+"/HEAD"):
		return false
	case first.after.exists() && !first.after.isFile() && !first.after.isDir(), part == objectFile && isForged(name):
		return false
	case part == objectFile, strings.HasPrefix(rel, "objects/") && first.after.isDir():
		return !first.before.exists()
	default:
		return part == scratchFile || part == cacheFile || (part == lockFile && !first.after.exists())
	}
}

// isMade reports whether a path was absent before the run changed it.
func (c *changes) isMade(name string) bool {
	spans := c.paths[name]
	return len(spans) > 0 && !spans[0].before.exists()
}
