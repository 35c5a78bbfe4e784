package undo

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/feature/undo/gitedit"
)

// restaging is the runs' last change to what is staged at a path.
type restaging struct{ from, to gitedit.Staged }

// restoreIndex takes back what the runs staged or unstaged, path by path. What the user has staged since stays.
func (r *repoUndo) restoreIndex() {
	name := r.dir + "/index"
	if r.paths[name] == nil {
		return
	}
	var left []Left
	original := r.before(name, r.paths[name][r.rewind(name)])
	// Git trusts the times in an index only for files that are older than that, so it must not get newer.
	modified := original.Modified
	if found, _ := hostfs.Look(name); found.Mode != 0 && (modified == 0 || found.Modified < modified) {
		modified = found.Modified
	}
	err := r.editor.Rewrite("index", modified, func(now []byte) (restored []byte, err error) {
		old, err := original.read(gitrepo.MaxIndex)
		if err != nil {
			return nil, err
		}
		restored, left, err = r.mergeIndex(name, old, now)
		return restored, err
	})
	if err != nil {
		r.leave(name, err.Error(), false)
	}
	r.Left = append(r.Left, left...)
}

// mergeIndex returns old itself where that is the outcome, as it has git's caches too.
func (r *repoUndo) mergeIndex(name string, old, now []byte) (merged []byte, left []Left, err error) {
	repo, head := r.open(), gitrepo.OpenRefs(r.dir).HeadCommit()
	staged, nowErr := gitedit.ReadIndex(repo, now)
	moves, err := r.restagings(repo, name)
	if err = cmp.Or(nowErr, err); err != nil {
		return r.wholeIndex(name, old, now, head, err)
	}
	changes := map[string]gitedit.Staged{}
	for _, file := range sortedKeys(moves) {
		m := moves[file]
		committed, _ := repo.At(r.head, file)
		wasStaged := m.from != gitedit.StagedFrom(committed)
		// What was as in HEAD is to be so again, also where that has stayed on a later commit.
		target := m.from
		if onHead, isKnown := repo.At(head, file); !wasStaged && head != r.head && isKnown {
			target = gitedit.StagedFrom(onHead)
		}
		switch what := "the staged " + file; {
		case staged[file] == target:
		case staged[file] != m.to:
			if blob := gitedit.Blob(repo, m.from); wasStaged && blob != "" {
				why := "it has been staged anew since the run; `git show " + blob + "` has what was staged before"
				left = append(left, Left{what, why, true})
			}
		case wasStaged && !gitedit.HasBlobs(repo, target):
			left = append(left, Left{what, "the repository no longer has its content", false})
		default:
			changes[file] = target
		}
	}
	if len(changes) == 0 {
		return now, left, nil
	}
	maps.Copy(staged, changes)
	maps.DeleteFunc(staged, func(_ string, s gitedit.Staged) bool { return s == "" })
	if before, err := gitedit.ReadIndex(repo, old); err == nil && maps.Equal(staged, before) {
		return old, left, nil
	}
	merged, err = gitedit.MergeIndex(repo, now, changes)
	return merged, left, err
}

// restagings compares each index that the runs found with the one that they left.
func (r *repoUndo) restagings(repo *gitrepo.Repo, name string) (map[string]restaging, error) {
	read := func(v *version) (map[string]gitedit.Staged, error) {
		data, err := v.read(gitrepo.MaxIndex)
		if err != nil {
			return nil, err
		}
		return gitedit.ReadIndex(repo, data)
	}
	moves := map[string]restaging{}
	for _, s := range r.paths[name] {
		after := r.after(name, s)
		if now, _ := current(name); after.source == "" && after.sameAs(now) {
			after = now // there was no room for a copy
		}
		from, fromErr := read(r.before(name, s))
		to, toErr := read(after)
		if err := cmp.Or(fromErr, toErr); err != nil {
			return nil, err
		} else if !s.ended {
			return nil, errNotSaved
		}
		note := func(file string) {
			if earlier, isMoved := moves[file]; isMoved && earlier.to == from[file] {
				moves[file] = restaging{earlier.from, to[file]}
			} else {
				moves[file] = restaging{from[file], to[file]}
			}
		}
		for file, was := range from {
			if to[file] != was {
				note(file)
			}
		}
		for file := range to {
			if from[file] == "" {
				note(file)
			}
		}
	}
	maps.DeleteFunc(moves, func(_ string, m restaging) bool { return m.from == m.to })
	return moves, nil
}

// wholeIndex is for an index that cannot be taken apart. It goes back only if nobody has changed it or HEAD since.
func (r *repoUndo) wholeIndex(name string, old, now []byte, head string, cause error) ([]byte, []Left, error) {
	steps := r.paths[name]
	last := steps[len(steps)-1]
	found, _ := current(name)
	if bytes.Equal(old, now) || (last.ended && found.sameAs(r.after(name, last)) && head == r.head) {
		return old, nil, nil
	} else if errors.Is(cause, errNotSaved) {
		return nil, nil, errors.New(changedSince)
	}
	return nil, nil, fmt.Errorf("%s, and cannot be taken back in part: %w", changedSince, cause)
}
