package supervisor

import (
	"errors"

	"github.com/cordon/cordon/internal/core/host/remask"
)

// watchMasks keeps hidden paths hidden when the host replaces their files.
func (s *Sandbox) watchMasks() {
	if s.HasCopies() || !s.isWalled() {
		return
	}
	walls := remask.Walls{Pid: s.init.Pid, Unmounted: s.shape.Unmounted, Masks: s.plan.Masks, Frozen: s.plan.Frozen}
	if s.backend.NeedsScratch() {
		walls.OwnDir = s.plan.OwnDirOnHost()
	}
	s.masks = remask.New(s.ctx, walls)
	s.masks.Keep(s.maskLost)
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
