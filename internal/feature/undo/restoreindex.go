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

// stagedChange is the last change that the runs made to what is staged at a path.
type stagedChange struct{ from, to gitedit.Staged }

// restoreIndex takes back what the runs staged or unstaged, path by path. What the user has staged since stays.
func (r *repoUndo) restoreIndex() {
	name := r.dir + "/index"
	if r.paths[name] == nil {
		return
	}
	var left []Left
	original := r.before(name, r.paths[name][r.earliestUndoable(name)])
	// Git trusts the cached status only of files that are older than the index, so the index must not get newer.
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
		r.leave(name, err.Error())
	}
	r.Left = append(r.Left, left...)
}

// mergeIndex returns the index to write, given the index before the runs and the present one. If the result stages
// the same as old, it returns old itself, which also has git's caches.
func (r *repoUndo) mergeIndex(name string, old, now []byte) (merged []byte, left []Left, err error) {
	repo := r.open()
	head := gitrepo.OpenRefs(r.dir).HeadCommit()
	staged, nowErr := gitedit.ReadIndex(repo, now)
	moves, err := r.stagedChanges(repo, name)
	err = cmp.Or(nowErr, err)
	if err != nil {
		return r.wholeIndex(name, old, now, head, err)
	}
	changes := map[string]gitedit.Staged{}
	for _, file := range sortedKeys(moves) {
		m := moves[file]
		committed, _ := repo.At(r.head, file)
		wasStaged := m.from != gitedit.StagedFrom(committed)
		// A path that matched HEAD must match it again, even if HEAD has had to stay on a later commit.
		target := m.from
		if onHead, isKnown := repo.At(head, file); !wasStaged && head != r.head && isKnown {
			target = gitedit.StagedFrom(onHead)
		}
		what := "the staged " + file
		switch {
		case staged[file] == target:
		case staged[file] != m.to:
			if blob := gitedit.Blob(repo, m.from); wasStaged && blob != "" {
				why := "it has been staged anew since the run; `git show " + blob + "` has what was staged before"
				left = append(left, Left{What: what, Why: why, isFinal: true})
			}
		case wasStaged && !gitedit.HasBlobs(repo, target):
			left = append(left, Left{What: what, Why: "the repository no longer has its content"})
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

// stagedChanges compares each index that the runs found with the index that they left, and returns the changes by path.
func (r *repoUndo) stagedChanges(repo *gitrepo.Repo, name string) (map[string]stagedChange, error) {
	read := func(v *version) (map[string]gitedit.Staged, error) {
		data, err := v.read(gitrepo.MaxIndex)
		if err != nil {
			return nil, err
		}
		return gitedit.ReadIndex(repo, data)
	}
	moves := map[string]stagedChange{}
	for _, s := range r.paths[name] {
		after := r.after(name, s)
		if now, _ := current(name); after.source == "" && after.sameAs(now) {
			after = now // there was no room for a copy
		}
		from, fromErr := read(r.before(name, s))
		to, toErr := read(after)
		if err := cmp.Or(fromErr, toErr); err != nil {
			return nil, err
		}
		if !s.ended {
			return nil, errNotSaved
		}
		note := func(file string) {
			if earlier, isMoved := moves[file]; isMoved && earlier.to == from[file] {
				moves[file] = stagedChange{earlier.from, to[file]}
			} else {
				moves[file] = stagedChange{from[file], to[file]}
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
	maps.DeleteFunc(moves, func(_ string, m stagedChange) bool { return m.from == m.to })
	return moves, nil
}

// wholeIndex restores an index that cannot be edited by entry. It does so only if neither it nor HEAD has changed
// since.
func (r *repoUndo) wholeIndex(name string, old, now []byte, head string, cause error) ([]byte, []Left, error) {
	steps := r.paths[name]
	last := steps[len(steps)-1]
	found, _ := current(name)
	if bytes.Equal(old, now) || (last.ended && found.sameAs(r.after(name, last)) && head == r.head) {
		return old, nil, nil
	}
	if errors.Is(cause, errNotSaved) {
		return nil, nil, errors.New(changedSince)
	}
	return nil, nil, fmt.Errorf("%s, and cannot be taken back in part: %w", changedSince, cause)
}
