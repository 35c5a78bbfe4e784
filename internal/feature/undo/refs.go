package undo

import (
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/journal"
)

// Refs returns the branches, tags, HEADs and stashes that moved. It leaves out remote branches, and the repositories
// that the runs made.
func (set *Set) Refs() (moved []journal.RefChange) {
	for _, dir := range sortedKeys(set.repos) {
		repo := set.repos[dir]
		if !set.isChosen(dir) || set.wasCreated(dir+"/HEAD") {
			continue
		}
		for _, name := range sortedKeys(repo.moves) {
			moves := repo.moves[name]
			change, isMoved := set.refChange(dir, name, moves[0].from, moves[len(moves)-1].to)
			if isMoved && !strings.HasPrefix(name, "refs/remotes/") {
				moved = append(moved, change)
			}
		}
	}
	return moved
}

// refChange describes a move for a person. isMoved is false if the two values would be shown alike.
func (set *Set) refChange(dir, name, from, to string) (change journal.RefChange, isMoved bool) {
	shown := func(value string) string {
		if target := (gitrepo.Ref{Name: name, Value: value}).Target(); target != "" {
			return target
		}
		return strings.TrimPrefix(value, gitrepo.Symbolic)
	}
	change = journal.RefChange{Name: name, From: shown(from), To: shown(to), Repository: set.relative(dir)}
	if strings.HasPrefix(name, gitrepo.Stash) {
		change.Name = gitrepo.StashRef
	}
	return change, change.From != change.To
}

// DescribeRef says what became of a ref, in a few words.
func DescribeRef(change journal.RefChange) string {
	brief := func(value string) string {
		if (gitrepo.Ref{Value: value}).Target() != "" {
			return value[:7]
		}
		return strings.TrimPrefix(value, "refs/heads/")
	}
	name := refTitle(change.Name)
	from, to := brief(change.From), brief(change.To)
	text := "moved " + name + " from " + from + " to " + to
	isStash := change.Name == gitrepo.StashRef
	switch {
	case isStash && to == "":
		text = "dropped stash " + from
	case isStash:
		text = "added stash " + to
	case to == "":
		text = "deleted " + name + " (was " + from + ")"
	case from == "":
		text = "added " + name + " at " + to
	}
	if change.Repository != ".git" {
		text += " in " + strings.TrimSuffix(change.Repository, "/.git")
	}
	return text
}

// refTitle names a ref for a person, as in "branch main".
func refTitle(name string) string {
	if branch, isBranch := strings.CutPrefix(name, "refs/heads/"); isBranch {
		return "branch " + branch
	}
	if tag, isTag := strings.CutPrefix(name, "refs/tags/"); isTag {
		return "tag " + tag
	}
	if commit, isStash := strings.CutPrefix(name, gitrepo.Stash); isStash {
		return "stash " + commit[:min(len(commit), 7)]
	}
	return name
}
