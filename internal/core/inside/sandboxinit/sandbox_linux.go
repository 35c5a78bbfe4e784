package sandboxinit

import (
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/landlock"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// Sandbox is what init knows of the walls. A Mode fills it in, with the help of its methods.
type Sandbox struct {
	Supervisor Supervisor
	// Plan is set by ReceivePlan.
	Plan link.Walls
	// Ruleset is the Landlock ruleset for the command.
	Ruleset landlock.Ruleset
	// HasProc is set if /proc shows the sandbox's processes under the numbers that init knows them by.
	HasProc bool
	// Scratch lists the writable tmpfs mounts.
	Scratch []string
	// Sockets lists the host's Unix sockets that the policy names.
	Sockets []string
	Guard   GuardSlot

	features     Features
	mode         Mode
	isProbe      bool
	guardWritten []string               // the mounts that only the guard writes to
	inodes       map[string]hostfs.Info // of those mounts
	namePort     uint16                 // where the name server listens
	input        *inputFile             // nil unless standard input was opened again
	rules        []link.Rule
}

// ownMode returns the mode of that name if this package implements it, or nil.
func ownMode(name link.Mode) Mode {
	if name == link.Walled {
		return new(walled)
	}
	return nil
}

// ReceivePlan waits for the Build message.
func (s *Sandbox) ReceivePlan() error {
	build, _, err := s.Supervisor.Expect(link.Build)
	if err != nil {
		return err
	}
	s.Plan, s.isProbe = build.Walls, build.IsProbe()
	return nil
}

// PlaceMounts calls place for each of the plan's mounts, in order, and stops at the first error.
func (s *Sandbox) PlaceMounts(place func(link.Mount) error) error {
	for _, mount := range s.Plan.Mounts {
		if err := place(mount); err != nil {
			return fmt.Errorf("cannot set up %s: %w", mount.Path, err)
		}
	}
	return nil
}

// Grant gives the command its Landlock rights on a mount, which tree is a descriptor of.
func (s *Sandbox) Grant(tree int, m link.Mount) error {
	switch {
	case m.Flags&link.Socket != 0:
		// On a folder, the right would cover every socket beneath it.
		var stat unix.Stat_t
		if unix.Fstat(tree, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFSOCK {
			return unix.ENOTSOCK
		}
		s.Sockets = append(s.Sockets, m.Path)
		return s.Ruleset.Allow(tree, unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX)
	case m.Flags&link.GuardWritten != 0:
		return s.addGuardWritten(tree, m)
	}
	return s.Ruleset.Allow(tree, landlock.RightsFor(m.Flags))
}

func (s *Sandbox) addGuardWritten(tree int, m link.Mount) error {
	s.guardWritten = append(s.guardWritten, m.Path)
	var stat unix.Stat_t
	if err := unix.Fstat(tree, &stat); err != nil {
		return err
	}
	if s.inodes == nil {
		s.inodes = map[string]hostfs.Info{}
	}
	s.inodes[m.Path] = hostfs.InfoOf(&stat)
	return nil
}

// Seal is the end of Enter for a sandbox that has namespaces. It lets the command open its streams again, drops init's
// capabilities, and prepares the guard.
func (s *Sandbox) Seal(request *Request) error {
	if err := ReplaceHostNull(request.Streams); err != nil {
		return err
	}
	for _, fd := range request.Streams {
		s.Ruleset.AllowReopening(fd)
	}
	if err := s.DropCapabilities(); err != nil {
		return err
	}
	return s.PrepareGuard(request, nil)
}
