// Package probe tries whether a backend works on this host, with nothing of a workspace's. Start with Try.
package probe

import (
	"errors"
	"fmt"

	"github.com/cordon/cordon/internal/backend/scratch"
	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// Try starts an init with no workspace and no command, to learn whether this host allows the walls and the guard.
func Try(b backend.Backend) error {
	shape := b.Shape()
	shape.Guarded = b.NoGuard() == nil
	if b.NeedsScratch() {
		folder, err := scratch.Temporary()
		if err != nil {
			return err
		}
		defer folder.Remove()
		shape.Scratch = folder.Path
	}
	plan, err := minimalPlan(b, shape)
	if err != nil {
		return err
	}
	init, err := b.Start(plan)
	if err != nil {
		return supervisor.HostFailure(b, err)
	}
	defer init.End()
	_ = init.Link.Send(link.NewProbe(plan.Walls)) // Receive fails too
	for {
		message, fds, err := init.Link.Receive()
		link.CloseAll(fds)
		if err != nil {
			return init.ExplainEarlyEnd(err)
		}
		if message.Kind == link.Failed {
			return readAnswer(b, message)
		}
	}
}

func minimalPlan(b backend.Backend, shape layout.Shape) (*layout.Plan, error) {
	if b.StartsEarly() {
		proc := link.Mount{Op: link.Proc, Flags: link.Create, Path: "/proc"}
		return &layout.Plan{Walls: link.Walls{Mounts: []link.Mount{proc}}}, nil
	}
	plan, err := layout.Minimal(shape)
	if err != nil {
		return nil, err
	}
	return plan, supervisor.CreateHostFiles(plan)
}

// readAnswer reads init's answer, which is always a Failed message.
func readAnswer(b backend.Backend, answer *link.Message) error {
	switch {
	case answer.FailReason() == link.FailHost:
		return supervisor.HostFailure(b, errors.New(answer.Text))
	case b.NoGuard() != nil:
		return fmt.Errorf("%w: %w", supervisor.ErrNoGuard, b.NoGuard())
	case answer.FailReason() == link.FailGuard:
		return fmt.Errorf("%w: %s", supervisor.ErrNoGuard, answer.Text)
	}
	return nil
}
