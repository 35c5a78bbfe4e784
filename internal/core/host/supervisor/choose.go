package supervisor

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/scratch"
	"github.com/cordon/cordon/internal/core/inside/sandboxinit"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// unfit is the error of a backend that cannot do all that is asked, wherever it runs.
type unfit struct{ error }

func (u unfit) Unwrap() error { return u.error }

// firstWorking tries the policy's backends until one is not ruled out. If all are, it returns the usual one's reason.
func firstWorking(c *config.Config, try func(backend.Backend) error) (reason error) {
	candidates, err := backend.Candidates(c)
	if err != nil {
		return fmt.Errorf("%w: %w", errHost, err)
	}
	for i, b := range candidates {
		err := try(b)
		_, isUnfit := errors.AsType[unfit](err)
		mayGoOn := errors.Is(err, errHost) || (isUnfit && slices.ContainsFunc(candidates[i+1:], isUsual))
		if !mayGoOn {
			return err
		} else if reason == nil || isUsual(b) {
			reason = err
		}
	}
	if name := c.Policy.Text(policy.Backend); (name == policy.Auto || name == policy.Native) && sandboxinit.LandlockABI() > 0 {
		return fmt.Errorf("%w. Or use --backend landlock, which is weaker, but needs no namespace", reason)
	}
	return reason
}

func isUsual(b backend.Backend) bool { return b.Name() == backend.Names[0] }

// fit returns the config as a backend would enforce it.
func fit(c *config.Config, name string, traits initproc.Traits, warn func(string)) (fitted *config.Config, err error) {
	if traits.Unfit != nil {
		return c, unfit{traits.Unfit}
	}
	for entry := range c.Policy.All() {
		switch why := traits.Refuses[entry.Key]; {
		case why == "" || entry.IsDefault() || c.Policy.Cancelled(entry) != "":
		case entry.Origin == paths.AgentOrigin:
			warn(fmt.Sprintf("the agent's default for %s is not in force on the %s backend", entry.Key, name))
		default:
			return c, unfit{fmt.Errorf("%s: %s cannot be enforced by the %s backend: %s", entry.Origin, entry.Key, name, why)}
		}
	}
	if limits := c.Policy.Limits(); traits.NoCgroup && !traits.Quota && float64(initproc.Cores(limits)) != limits.CPUs {
		return c, unfit{fmt.Errorf("%s: %s = %s cannot be enforced by the %s backend; use a whole number", c.Policy.Origin(policy.CPUs), policy.CPUs, c.Policy.Text(policy.CPUs), name)}
	}
	if len(traits.Settings) == 0 {
		return c, nil
	} else if fitted, err = c.Setting(traits.Settings); err != nil {
		return c, err
	}
	return fitted.WithPresets(), nil
}

// lostGuard is the block of a workspace that would be rid of the guard by asking for a stronger backend.
func lostGuard(p *policy.Policy, traits initproc.Traits) (block Block, isLost bool) {
	return Block{
		Category: "trust", What: p.Origin(policy.Backend) + " asks for the " + p.Text(policy.Backend) + " backend, which has no write guard",
		Hint: "approve it with `cordon trust`, or remove that line",
	}, traits.NoGuard != nil && p.On(policy.Guard) && p.WorkspaceRaisedBackend()
}

// shapeFor makes the folder that a backend needs, if any.
func shapeFor(traits initproc.Traits, guarded bool, makeFolder func() (*scratch.Folder, error)) (shape layout.Shape, folder *scratch.Folder, err error) {
	shape = traits.Shape
	shape.Guarded = guarded
	if traits.NeedsScratch {
		if folder, err = makeFolder(); err == nil {
			shape.Scratch = folder.Path
		}
	}
	return shape, folder, err
}

// createHostFiles makes what a plan needs on the host.
func createHostFiles(plan *layout.Plan) error {
	for _, folder := range plan.Folders {
		if err := hostfs.MakeDir(folder.Path, folder.Mode); err != nil {
			return fmt.Errorf("cannot make %w; private homes go where XDG_STATE_HOME says", err)
		}
	}
	for name, content := range plan.Files {
		if err := scratch.Write(name, content); err != nil {
			return err
		}
	}
	return nil
}

// probe starts an init with nothing of the workspace's, and ends it once it has shown that the host allows walls, and the guard.
func probe(b backend.Backend) error {
	traits := b.Traits()
	if b.Name() == policy.None {
		return nil
	}
	plan := &layout.Plan{Walls: link.Walls{Mounts: []link.Mount{{Op: link.Proc, Flags: link.Create, Path: "/proc"}}}}
	if !traits.Early {
		shape, folder, err := shapeFor(traits, traits.NoGuard == nil, scratch.Temporary)
		defer folder.Remove()
		if err == nil {
			plan, err = layout.Minimal(shape)
		}
		if err == nil {
			err = createHostFiles(plan)
		}
		if err != nil {
			return err
		}
	}
	init, err := b.Start(plan)
	if err != nil {
		return hostFailure(b, err)
	}
	defer init.End()
	_ = init.Link.Send(&link.Message{Kind: link.Build, Number: link.Probe, Walls: plan.Walls})
	for {
		message, fds, err := init.Link.Receive()
		switch link.CloseAll(fds); {
		case err != nil:
			return err
		case message.Kind != link.Failed:
		case message.Number == link.FailHost:
			return hostFailure(b, errors.New(message.Text))
		case traits.NoGuard != nil:
			return fmt.Errorf("%w: %w", errGuard, traits.NoGuard)
		case message.Number == link.FailGuard:
			return fmt.Errorf("%w: %s", errGuard, message.Text)
		default:
			return nil
		}
	}
}
