package protect

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Where there is no guard, protected paths are found by two walks: one before the run, to mount them read-only, and
// the sweep after it, to see what is new.

// Existing returns the protected paths that exist, each with its reason. The reason is "" for a link that only lies on
// the way to a protected path. The notes are for Planted. An index must stay writable, so it is only in the notes,
// with the time of its last change.
func (r *Rules) Existing() (found map[string]string, notes []string) {
	r.Approach(r.workspace)
	found = map[string]string{}
	r.survey(func(_ hostfs.Entry, name string, kind uint32, verdict Verdict) {
		if verdict.Class == Index {
			notes = append(notes, withTime(name))
			return
		}
		r.Inspect(name, kind)
		switch {
		case verdict.Class != Free:
			found[name] = verdict.Reason
		case isHooksFolder(name) && !r.isUnprotected(name):
			found[name] = hooksReason
		case path.Base(parent(name)) == "worktrees" && r.isOutOfView(name):
			found[name] = outOfViewReason
		}
	})
	maps.Copy(found, r.listed)
	for name := range r.linksOnPath {
		if r.classify(name, unix.S_IFREG).Class == Free {
			found[name] = ""
		}
	}
	maps.DeleteFunc(found, func(name, _ string) bool { return !exists(name) || r.isUnprotected(name) })
	for name, reason := range found {
		if reason == "" {
			continue
		}
		var content []byte
		if r.classify(name, unix.S_IFREG).Class == Config {
			content, _ = hostfs.ReadFile(name, Config.MaxSize())
		}
		notes = append(notes, name+wasMark+hostfs.Identity(name)+" "+string(content))
	}
	return found, notes
}

// wasMark follows the path in a note of what a protected file was. Notes are stored, so it must not change.
const wasMark = "\x00was "

// replacement reports whether a kept path is another file now. A mount falls off when the host replaces the file
// beneath it, so the command may have written to the new file.
func replacement(kept []string, name string) (old []byte, isReplaced bool) {
	if i, _ := slices.BinarySearch(kept, name+wasMark); i < len(kept) {
		if note, isNoted := strings.CutPrefix(kept[i], name+wasMark); isNoted {
			identity, content, _ := strings.Cut(note, " ")
			return []byte(content), identity != hostfs.Identity(name)
		}
	}
	return nil, false
}

func withTime(name string) string { return fmt.Sprint(name, "\x00", hostfs.Lstat(name).Changed) }

// Planted is the sweep. It returns the protected paths that are not among those kept, and that Decide refuses.
func (r *Rules) Planted(kept []string) (planted []Violation) {
	if r.trees[r.workspace] == nil && slices.Contains(kept, r.workspace+"/.git/config") {
		r.examineFolder(r.workspace)
	}
	slices.Sort(kept)
	r.survey(func(entry hostfs.Entry, name string, kind uint32, verdict Verdict) {
		key := name
		if verdict.Class == Index {
			key = withTime(name)
		}
		old, isReplaced := replacement(kept, name)
		if _, isKept := slices.BinarySearch(kept, key); (isKept && !isReplaced) || verdict.Class == Free {
			return
		}
		w := Write{Act: Found, Path: name, Kind: kind, Entry: entry}
		if isReplaced {
			w.Replaced = &Replaced{Config: old}
		}
		if decision := r.Decide(w); decision.Outcome != Allow {
			planted = append(planted, Violation{name, decision.Verdict, isReplaced, old})
		}
	})
	return planted
}

type visitor func(entry hostfs.Entry, name string, kind uint32, verdict Verdict)

// depth is how far a survey goes into a folder.
type depth uint8

const (
	topOnly depth = iota
	wholeTree
)

// survey visits the outermost protected paths, and git's folders. It walks the
// workspace and its repository, and only the top of any other writable place:
// that may be a whole home, or shared with other programs.
func (r *Rules) survey(visit visitor) {
	for _, root := range slices.Compact(slices.Sorted(slices.Values(append([]string{r.workspace}, r.roots...)))) {
		if r.Root(root) == "" {
			continue
		}
		reach := topOnly
		if root == r.workspace || root == r.repository {
			reach = wholeTree
		}
		_ = hostfs.With(root, false, func(top hostfs.Entry) error {
			return r.surveyFolder(top, root, reach, visit)
		})
	}
}

// surveyFolder goes on past a folder that it cannot list, as the command could not have written there either.
func (r *Rules) surveyFolder(dir hostfs.Entry, base string, reach depth, visit visitor) error {
	// Elsewhere, the folder is free, so only a few names can matter.
	allMatter := gitFile(dir.Name).Class == Hook || dir.Name == "worktrees" || r.leadsToUnprotected(base)
	return dir.Each(0, func(child hostfs.Entry, kind uint32) error {
		name := base + "/" + child.Name
		var verdict Verdict
		if allMatter || kind == unix.S_IFLNK || r.mayMatter(name, child.Name) {
			verdict = r.classifyFound(name, kind)
			visit(child, name, kind, verdict)
		}
		if kind == unix.S_IFDIR && verdict.Class == Free && (reach == wholeTree || isDotGit(child.Name)) {
			_ = r.surveyFolder(child, name, wholeTree, visit)
		}
		return nil
	})
}

// mayMatter is a quick test of a path whose folder is free.
func (r *Rules) mayMatter(name, base string) bool {
	return len(r.patterns) > 0 || isDotGit(base) || gitFile(base).Class != Free || paths.ProtectionOf(name) != "" ||
		r.denied[name] != "" || r.listed[name] != ""
}
