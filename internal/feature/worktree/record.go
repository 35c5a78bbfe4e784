package worktree

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// An agent knows a session by the folder that it ran in. So to resume one, its worktree is made again at the same path.
// Each worktree of an agent's has a folder of records, which is locked while a run has the worktree.

const recordFile = "record.json"

// record is what it takes to make a worktree again. It is a stored format.
type record struct {
	// Start is the commit that the worktree was first made from.
	Start string `json:"start"`
	// Branch has its files. It is "" if they are those of Start.
	Branch string `json:"branch"`
	// Head is a branch of the command's own choosing that it had checked out at the end, or "".
	Head string `json:"head,omitempty"`
	// GitDir is kept here, as a command may have changed the worktree's own .git.
	GitDir string `json:"git_dir"`
}

// Past is a worktree that a run can return to.
type Past struct {
	Dir string
	// Used is when a run last began or ended there, in nanoseconds.
	Used int64
}

// List returns the worktrees that have a record in a folder, newest first.
func List(c *config.Config, records string) (all []Past) {
	base, err := baseDir(c)
	if err != nil {
		return nil
	}
	entries, _, _ := hostfs.List(records, 0)
	for _, entry := range entries {
		if info := hostfs.Lstat(path.Join(records, entry.Name(), recordFile)); info.Mode != 0 {
			all = append(all, Past{path.Join(base, entry.Name()), info.Modified})
		}
	}
	slices.SortFunc(all, func(a, b Past) int { return cmp.Compare(b.Used, a.Used) })
	return all
}

// lock keeps other runs from returning to the worktree.
func (w *Worktree) lock() (err error) {
	if w.recordDir == "" {
		return nil
	}
	w.unlock, err = hostfs.LockWithin(w.recordDir, 100*time.Millisecond)
	if errors.Is(err, hostfs.ErrLocked) {
		return fmt.Errorf("the session's worktree, %s, is in use by another run; end that first", w.dir)
	}
	return err
}

func (w *Worktree) release() {
	if w.unlock != nil {
		w.unlock()
		w.unlock = nil
	}
}

func (w *Worktree) readRecord() (r record, err error) {
	name := path.Join(w.recordDir, recordFile)
	data, err := hostfs.ReadFile(name, 64<<10)
	if err != nil {
		return r, err
	}
	isBranch := func() bool { return r.Branch == "" || strings.HasPrefix(r.Branch, branchPrefix) }
	if json.Unmarshal(data, &r) != nil || !gitrepo.IsHexID(r.Start) || !isBranch() || !w.isOwnGitDir(r.GitDir) {
		return r, fmt.Errorf("%s is damaged; delete it to resume the session without its worktree", name)
	}
	return r, nil
}

func (w *Worktree) writeRecord(branch, head string) error {
	if w.recordDir == "" {
		return nil
	}
	data, err := json.Marshal(record{w.start, branch, head, w.gitDir})
	if err != nil {
		return err
	}
	return hostfs.WriteState(path.Join(w.recordDir, recordFile), append(data, '\n'))
}

// ownHead returns the branch that the command has checked out in place of Branch, or "".
func (w *Worktree) ownHead() string {
	name, isBranch := strings.CutPrefix(gitrepo.OpenRefs(w.gitDir).Get(gitrepo.Head), gitrepo.Symbolic+heads)
	if !isBranch || name == w.Branch || strings.HasPrefix(name, "-") || !gitrepo.IsRefName(heads+name) {
		return ""
	}
	return name
}
