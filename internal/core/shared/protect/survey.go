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

// Where there is no guard, protected paths are found by a walk: before the run
// to mount them read-only, and after it to see what is new.

// Existing returns the protected paths that exist, each with its reason. The
// reason is "" for a link that only lies on the way to one. The notes are for Planted.
// Indexes must stay writable, so they are only there, each with the time of its last change.
func (r *Rules) Existing() (found map[string]string, notes []string) {
	r.Approach(r.workspace)
	found = map[string]string{}
	r.survey(func(_ hostfs.Entry, name string, kind uint32, verdict Verdict) {
		if verdict.Class == Index {
			notes = append(notes, withTime(name))
		} else if r.Inspect(name, kind); verdict.Class != Free {
			found[name] = verdict.Reason
		} else if path.Base(name) == "hooks" && IsGitDir(parent(name)) && !r.IsLifted(name) {
			found[name] = hooksReason
		} else if path.Base(parent(name)) == "worktrees" && r.isOutOfView(name) {
			found[name] = outOfViewReason
		}
	})
	maps.Copy(found, r.listed)
	for name := range r.ways {
		if r.classify(name, unix.S_IFREG).Class == Free {
			found[name] = ""
		}
	}
	maps.DeleteFunc(found, func(name, _ string) bool { return !exists(name) || r.IsLifted(name) })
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

const wasMark = "\x00was "

// replacement reports whether a kept path is another file now. A mount falls off when the host
// replaces its file, so the command may have written to that one.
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
		r.Examine(r.workspace)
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

// survey visits the outermost protected paths, and git's folders. It walks the
// workspace and its repository, and only the top of any other writable place:
// that may be a whole home, or shared with other programs.
func (r *Rules) survey(visit func(entry hostfs.Entry, name string, kind uint32, verdict Verdict)) {
	for _, root := range slices.Compact(slices.Sorted(slices.Values(append([]string{r.workspace}, r.roots...)))) {
		if r.Root(root) == "" {
			continue
		}
		whole := root == r.workspace || root == r.repository
		_ = hostfs.With(root, false, func(top hostfs.Entry) error {
			return r.surveyFolder(top, root, whole, visit)
		})
	}
}

// surveyFolder goes on past what it cannot list: the command could not have written there.
func (r *Rules) surveyFolder(dir hostfs.Entry, base string, whole bool, visit func(hostfs.Entry, string, uint32, Verdict)) error {
	inGits, inProtected := strings.EqualFold(dir.Name, "hooks") || dir.Name == "worktrees", r.LeadsToLifted(base)
	return dir.Each(0, func(child hostfs.Entry, kind uint32) error {
		name := base + "/" + child.Name
		var verdict Verdict
		if inGits || inProtected || kind == unix.S_IFLNK || r.mayMatter(name, child.Name) {
			verdict = r.classifyFound(name, kind)
			visit(child, name, kind, verdict)
		}
		if kind == unix.S_IFDIR && verdict.Class == Free && (whole || isDotGit(child.Name)) {
			_ = r.surveyFolder(child, name, true, visit)
		}
		return nil
	})
}

// mayMatter is a quick test of a path whose folder is free.
func (r *Rules) mayMatter(name, base string) bool {
	return len(r.patterns) > 0 || isDotGit(base) || gitFile(base).Class != Free || paths.ProtectionOf(base) != "" ||
		r.denied[name] != "" || r.listed[name] != ""
}
