package supervisor

import (
	"errors"
	"fmt"

	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/scratch"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// findCause decides whether the host is to blame for a failure before the command was sent. err may be nil.
//
// A backend that starts after the plan can fail because of the workspace. So only a probe, which involves nothing of
// the workspace's, may show that the host lacks something.
func (s *Sandbox) findCause(err error) error {
	if err == nil || s.backend.StartsEarly() {
		return err
	}
	if final, isFinal := errors.AsType[backend.NoFallbackError](err); isFinal {
		return final
	}
	if errors.Is(err, backend.ErrOutdated) {
		return err
	}
	lack := probe(s.backend)
	if errors.Is(lack, ErrHostLacks) || (lack != nil && layout.InsideSandbox()) {
		return lack
	}
	return err
}

// probe starts an init with no workspace and no command, to learn whether this host allows the walls and the guard.
func probe(b backend.Backend) error {
	if !isWalled(b) {
		return nil
	}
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
	plan, err := probePlan(b, shape)
	if err != nil {
		return err
	}
	init, err := b.Start(plan)
	if err != nil {
		return hostFailure(b, err)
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
			return probeResult(b, message)
		}
	}
}

func probePlan(b backend.Backend, shape layout.Shape) (*layout.Plan, error) {
	if b.StartsEarly() {
		proc := link.Mount{Op: link.Proc, Flags: link.Create, Path: "/proc"}
		return &layout.Plan{Walls: link.Walls{Mounts: []link.Mount{proc}}}, nil
	}
	plan, err := layout.Minimal(shape)
	if err != nil {
		return nil, err
	}
	return plan, createHostFiles(plan)
}

// probeResult reads init's answer, which is always a Failed message.
func probeResult(b backend.Backend, answer *link.Message) error {
	switch {
	case answer.FailReason() == link.FailHost:
		return hostFailure(b, errors.New(answer.Text))
	case b.NoGuard() != nil:
		return fmt.Errorf("%w: %w", ErrNoGuard, b.NoGuard())
	case answer.FailReason() == link.FailGuard:
		return fmt.Errorf("%w: %s", ErrNoGuard, answer.Text)
	}
	return nil
}
