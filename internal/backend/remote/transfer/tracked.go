package transfer

import (
	"io"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

// isTracked reports whether a checkout of a local branch would take the same step.
func (c *Changes) isTracked(s step, rules *protect.Rules) bool {
	repo, entries := c.branchesAt(s.path, rules)
	holds := func(data []byte, modes ...uint32) bool {
		return slices.ContainsFunc(entries, func(e gitrepo.Entry) bool {
			return slices.Contains(modes, e.Mode) && (data == nil || repo.IsBlob(e.ID, data))
		})
	}
	switch {
	case s.to.isDir():
		return holds(nil, gitrepo.ModeTree, gitrepo.ModeModule)
	case s.to.exists() && s.size <= gitrepo.MaxObject:
		data, err := io.ReadAll(s.content(c.spool.file))
		return err == nil && holds(data, gitMode(s.to.mode))
	case s.to.exists() || s.was.isDir():
		return false
	}
	// Only what could be checked out again may go.
	tree, data := rules.TreeOf(s.path), []byte{}
	err := hostfs.With(s.path, false, func(entry hostfs.Entry) (err error) {
		if target, err := entry.Readlink(); err == nil {
			data = []byte(target)
			return nil
		}
		data, err = entry.Read(gitrepo.MaxObject)
		return err
	})
	return err == nil && tree != nil && holds(data, gitMode(s.was.mode)) && (holds(nil, 0) || rules.IsDisposable(tree))
}

func gitMode(mode uint32) uint32 {
	switch {
	case kindOf(mode) == unix.S_IFLNK:
		return gitrepo.ModeLink
	case mode&0o111 != 0:
		return gitrepo.ModeProgram
	}
	return gitrepo.ModeFile
}

// branchesAt is Rules.Tracked, but also knows a linked work tree that these changes add.
func (c *Changes) branchesAt(name string, rules *protect.Rules) (*gitrepo.Repo, []gitrepo.Entry) {
	for top := parent(name); top != ""; top = parent(top) {
		pointer := c.steps[top+"/.git"]
		if pointer.was.exists() || !pointer.to.exists() {
			continue
		}
		if c.sent[name].exists() { // a new work tree has no old file
			return nil, nil
		}
		data, _ := io.ReadAll(io.LimitReader(pointer.content(c.spool.file), unix.PathMax))
		gitDir := path.Clean(strings.TrimPrefix(strings.TrimSpace(string(data)), "gitdir: "))
		common := gitrepo.CommonDir(gitDir)
		// A bare repository may have come with the workspace.
		isUsers := strings.Contains(gitDir, "/.git/") || rules.Root(common) == common
		if common == gitDir || !isUsers || !c.sent[common].isDir() || !rules.MayCheckOut(top, common, name) {
			return nil, nil
		}
		if c.repos[common] == nil {
			c.repos[common] = gitrepo.Open(common)
			c.repos[common].Snapshot()
		}
		return c.repos[common], c.repos[common].Held(name[len(top)+1:])
	}
	return rules.Tracked(name)
}
