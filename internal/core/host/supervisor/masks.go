package supervisor

import (
	"errors"
	"time"

	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/remask"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// LiveMasks starts the watch on the masks ahead of Serve, and returns them. It returns nil if they cannot follow the
// host's files. It must not be called once Serve has begun.
func (s *Sandbox) LiveMasks() layout.LiveMasks {
	s.watchMasks()
	if s.masks == nil || !s.plan.Guarded {
		return nil
	}
	return s.masks
}

// watchMasks keeps hidden paths hidden when the host replaces their files, and hides new credential files.
func (s *Sandbox) watchMasks() {
	if s.masks != nil || s.HasCopies() || !s.isWalled() {
		return
	}
	walls := remask.Walls{Pid: s.init.Pid, Unmounted: s.shape.Unmounted, Masks: s.plan.Masks, Frozen: s.plan.Frozen}
	if s.backend.NeedsScratch() {
		walls.OwnDir = s.plan.OwnDirOnHost()
	}
	s.masks = remask.New(s.ctx, walls)
	s.masks.Keep(remask.Credentials{
		Folders: s.plan.SearchedFolders, Skips: s.plan.SkipsFolder, Disguise: s.plan.Disguise, Guarded: s.plan.Guarded,
		IsCandidate: func(name string) bool { return s.plan.Format(name) != paths.NoFormat },
		Lock:        s.lockWorkspace, Exposed: s.warnOfExposed,
		Covered: s.ignoreInGit, IsWritten: s.plan.IsWritten,
	}, s.maskLost)
}

// lockWorkspace waits only briefly, as other files may be waiting for their masks.
func (s *Sandbox) lockWorkspace() (unlock func(), isLocked bool) {
	if s.recordsDir == "" {
		return func() {}, true
	}
	unlock, err := hostfs.LockWithin(s.recordsDir, 20*time.Millisecond)
	if err != nil {
		return func() {}, !errors.Is(err, hostfs.ErrLocked) // some file systems have no locks
	}
	return unlock, true
}

// ignoreInGit keeps `git add -A` working. If it fails, the guard still refuses to stage the file.
func (s *Sandbox) ignoreInGit(name string) {
	_ = s.masks.Append(layout.IgnoreFile, s.plan.IgnoreLine(name))
	if s.ignored != nil && s.plan.IsInWorkTree(name) {
		s.ignored.Add(name)
	}
}

func (s *Sandbox) warnOfExposed(name string) {
	reason := "this backend cannot hide it during a run"
	if !s.plan.Guarded {
		reason = "without the write guard it cannot be told from the command's own files"
	}
	s.warn(paths.Spell(name, s.Config().Workspace) + " has new credentials that the command can read, as " + reason +
		"; a new run will hide them")
}

// showDisguise makes the sandbox show content in place of the regular file at a real path. It may be called from any
// goroutine once Serve has begun.
func (s *Sandbox) showDisguise(name string, content []byte) error {
	if s.masks == nil {
		return errors.New("this sandbox has no masks over the host's files")
	}
	return s.masks.Show(name, content)
}

// maskLost ends the sandbox, as a secret that has come into view must not stay there.
func (s *Sandbox) maskLost(name string, err error) {
	hint := "the host replaced it and it cannot be hidden again, so the run ends: " + err.Error()
	s.blocks.Force(Block{Category: "read", What: name, Hint: hint})
	s.Workload.Abort()
}
