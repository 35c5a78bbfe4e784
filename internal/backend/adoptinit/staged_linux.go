package adoptinit

import (
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/sandboxinit"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/spawn"
)

// Staged is the mode link.Staged. Init makes only the file tree. Its command is runsc, which makes walls of its own in
// that tree, and which Landlock and seccomp would keep from doing so.
type Staged struct {
	sandboxinit.Namespaced
	root *sandboxinit.Root
}

// Begin mounts the new root.
func (m *Staged) Begin(s *sandboxinit.Sandbox) (err error) {
	if err := sandboxinit.ShieldInit(); err != nil {
		return err
	}
	m.root, err = sandboxinit.NewRoot(s)
	return err
}

// Build makes the mounts. It opens no port, and masks nothing in /proc.
func (m *Staged) Build(s *sandboxinit.Sandbox) error {
	if err := s.ReceivePlan(); err != nil {
		return err
	}
	if err := s.PlaceMounts(m.root.Mount); err != nil {
		return err
	}
	return s.AnswerProbe()
}

// Enter moves into the new root.
func (m *Staged) Enter(s *sandboxinit.Sandbox, request *sandboxinit.Request) error {
	if err := m.root.Enter(request); err != nil {
		return err
	}
	// A mask that the supervisor mounts again must reach the copies that runsc makes of this tree.
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, ""); err != nil {
		return err
	}
	return s.PrepareGuard(request, nil) // with no Landlock, this only refuses a request that needs the guard
}

// Confine does nothing.
func (*Staged) Confine(*sandboxinit.Sandbox, *spawn.Script, link.Limits) error { return nil }

// Lingers is false.
func (*Staged) Lingers() bool { return false }
