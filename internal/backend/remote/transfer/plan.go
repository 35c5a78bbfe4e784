package transfer

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

// phase is a stage of applying. The phases keep git's own order, so that no name leads to what has yet to come.
type phase int

const (
	makeWay phase = iota
	openFolders
	addObjects
	addMarkers
	addConfig
	addFiles
	addRefs
	addPointers
	// addVersions is for protected files, which are judged by the work tree that they lie in.
	addVersions
	// addIndexes follows, as in a checkout, so that an index is claimed against the files that have landed.
	addIndexes
	removeRest
	closeFolders
	phases
)

// plan puts the steps in order, and notes what can be known only before the first is taken.
func (c *Changes) plan(rules *protect.Rules) []step {
	var byPhase [phases][]step
	var idle []string
	contested, buffer := map[string]bool{}, make([]byte, bufferSize)
	for _, name := range slices.Sorted(maps.Keys(c.steps)) {
		s := c.steps[name]
		isReplaced := c.isReplaced(name)
		if !isReplaced && !c.review(&s, rules, buffer) {
			idle = append(idle, name)
			continue
		}
		if s.isContested && takesOver(name) {
			contested[storeOf(name)] = true
		}
		if isReplaced && s.was.exists() {
			byPhase[makeWay] = append(byPhase[makeWay], step{path: name, was: s.was, isPrivate: s.isPrivate})
			s.was = state{}
			if !s.to.exists() {
				continue
			}
		}
		// A folder that ends up closed to its owner is made open, and closed last.
		if open := s.to.mode | 0o700; s.to.isDir() && s.to.mode != open {
			closing := s
			s.to.mode = open
			if !s.was.exists() {
				closing.was = s.to
				byPhase[openFolders] = append(byPhase[openFolders], s)
			}
			s = closing
		}
		next := phaseOf(s, rules)
		byPhase[next] = append(byPhase[next], s)
	}
	for _, name := range idle { // the host's file stands for the sandbox's, so it is not sent again
		delete(c.steps, name)
	}
	// What git has dropped may have moved to a file that cannot be applied, as a branch does to packed-refs.
	byPhase[removeRest] = slices.DeleteFunc(byPhase[removeRest], func(s step) bool {
		store := storeOf(s.path)
		if store != "" && contested[store] {
			c.report.Notice("nothing is removed from " + store + ", as the host changed that too")
		}
		return store != "" && contested[store]
	})
	if c.isPartial { // a file may have moved to one that is left out
		byPhase[makeWay], byPhase[removeRest] = nil, nil
	}
	for _, childrenFirst := range []phase{makeWay, removeRest, closeFolders} {
		slices.Reverse(byPhase[childrenFirst])
	}
	return slices.Concat(byPhase[:]...)
}

// storeOf returns the folder of git's refs or objects that a path is part of, or "".
func storeOf(name string) string {
	top := gitDirOf(name)
	for part := range strings.SplitSeq(name[len(top):], "/") {
		switch {
		case top == "":
			return ""
		case part == "objects":
			return top + "/objects"
		case part == "refs" || part == "reftable" || part == "packed-refs":
			return top + "/refs"
		}
		top = path.Join(top, part)
	}
	return ""
}

// takesOver is true for a file that git moves others into.
func takesOver(name string) bool {
	return path.Base(name) == "packed-refs" ||
		strings.Contains(name, "/reftable/") || strings.Contains(name, "/objects/pack/")
}

func gitDirOf(name string) string {
	if at := strings.Index(name, "/.git/"); at >= 0 {
		return name[:at+len("/.git")]
	}
	return ""
}

// isReplaced reports whether a path, or one above it, turns from a folder into something else, or back.
func (c *Changes) isReplaced(name string) bool {
	for ; name != ""; name = parent(name) {
		if s := c.steps[name]; s.was.exists() && s.to.exists() && s.was.isDir() != s.to.isDir() {
			return true
		}
	}
	return false
}

func phaseOf(s step, rules *protect.Rules) phase {
	switch base := path.Base(s.path); {
	case !s.to.exists():
		return removeRest
	case s.to.isDir() && s.to.mode&0o700 != 0o700:
		return closeFolders
	case s.to.isDir():
		return openFolders
	case strings.Contains(s.path, "/objects/"):
		return addObjects
	case protect.IsMarker(base) && !s.was.exists():
		return addMarkers
	case base == "config":
		return addConfig
	case base == "HEAD" || base == "packed-refs" || base == "tables.list" || strings.Contains(s.path, "/refs/"):
		return addRefs
	case base == ".git":
		return addPointers
	case base == "index":
		return addIndexes
	case !s.isPrivate && gitDirOf(s.path) == "" && rules.Classify(s.path, kindOf(s.to.mode)).Class != protect.Free:
		return addVersions
	}
	return addFiles
}

// review compares a step with the host as it is now. It returns false if there is nothing to do.
func (c *Changes) review(s *step, rules *protect.Rules, buffer []byte) bool {
	var now, lists state
	var info hostfs.Info
	listed := c.listings[s.path]
	if c.hasSplitIndex(s.path) {
		listed = state{}
	}
	_ = hostfs.With(s.path, false, func(entry hostfs.Entry) error { // applying meets the same error
		info, _ = entry.Stat()
		now, _ = stateAt(entry, buffer)
		if listed.exists() {
			lists = listingAt(s.path, entry)
		}
		return nil
	})
	// Any `git status` rewrites the index, at either end. Only a change to what the index lists counts.
	if listed.exists() && kindOf(s.to.mode) == unix.S_IFREG && listing(s.path, s.content(c.spool.file)) == listed {
		return false
	}
	if listed.exists() && lists == listed {
		s.was = now
	}
	var verdict protect.Verdict
	if !s.isPrivate && len(s.path) < longestPath {
		verdict = rules.ClassOf(protect.Write{Path: s.path, Kind: kindOf(cmp.Or(s.to.mode, s.was.mode))})
	}
	if s.to == s.was {
		// Only its time is new, which a build may go by.
		isPlainFile := kindOf(s.to.mode) == unix.S_IFREG && verdict.Class == protect.Free
		return isPlainFile && now == s.was && info.Modified != s.modified
	}
	s.isContested = now != s.was && now != s.to && (!now.isDir() || !s.to.isDir())
	return true
}

func (c *Changes) hasSplitIndex(name string) bool {
	if !c.listings[name].exists() {
		return false
	}
	for other := range c.steps {
		if isSharedIndex(path.Base(other)) && parent(other) == parent(name) {
			return true
		}
	}
	return false
}
