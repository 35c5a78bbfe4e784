package supervisor

import (
	"errors"
	"slices"

	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/backend/none"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
)

// Forecast is what a run would get on this host.
type Forecast struct {
	Backend backend.Backend
	// Config is as the backend would enforce it. The one in Secrets also allows the hosts of its credentials.
	Config   *config.Config
	Secrets  Secrets
	Plan     *layout.Plan // nil if none can be made
	Warnings []string
	// NoGuard says why this host cannot run the guard.
	NoGuard error
	// Problems are the reasons why a run would not start.
	Problems []error

	supervisor *Supervisor
}

// DryRun takes the steps of Start that have no effect on the host. It goes on after a problem, to find them all.
func (sup *Supervisor) DryRun(c *config.Config) *Forecast {
	c = sup.withPresets(c)
	f := &Forecast{supervisor: sup, Config: c}
	warnings, err := checkEnforceable(c.Policy)
	f.Warnings = append(c.Policy.Warnings(), warnings...)
	f.note(err)
	f.note(sup.checkFeatures(Request{Config: c}))
	f.chooseBackend()
	if isWalled(f.Backend) {
		_, err = sup.gatewayOptions(f.Config)
		f.note(err)
		if f.NoGuard != nil && f.Config.Policy.HasCommandRules() {
			f.note(rulesNeedGuard(f.NoGuard))
		}
	}
	_, err = sup.planLimits(f.Config, f.Backend)
	f.note(err)
	f.makePlan()
	return f
}

func (f *Forecast) note(problem error) {
	if problem != nil {
		f.Problems = append(f.Problems, problem)
	}
}

func (f *Forecast) warn(warning string) { f.Warnings = append(f.Warnings, warning) }

// chooseBackend finds the backend that a start would use. If none works, it takes the one whose failure is reported.
func (f *Forecast) chooseBackend() {
	asked := f.Config
	order := backendOrder{catalog: f.supervisor.Backends, config: asked}
	candidate, err := order.first()
	for err == nil {
		failure := f.try(asked, candidate)
		if failure == nil || f.Backend == nil || order.isUsual(candidate) {
			f.Backend = candidate
		}
		if failure == nil {
			break
		}
		candidate, err = order.after(candidate, failure)
	}
	switch {
	case errors.Is(err, ErrHostLacks) && asked.Policy.On(policy.Fallback):
		f.warn(fallbackWarning(asked.Policy, err))
		f.Config = asked
		f.Backend = none.Backend{}
	case f.Backend == nil:
		f.note(err)
		f.Backend = absentBackend{name: asked.Policy.Text(policy.Backend)}
	default:
		f.note(err)
	}
}

// try fits the config to a backend, and probes the host. That the host cannot run the guard is noted, and is no error.
func (f *Forecast) try(asked *config.Config, b backend.Backend) (err error) {
	f.Config = asked
	f.NoGuard = nil
	if block, isLost := guardLostToWorkspace(asked.Policy, b); isLost {
		return &Refusal{block}
	}
	if f.Config, err = f.supervisor.fitConfig(asked, b, f.warn); err != nil {
		return err
	}
	if b.NoGuard() != nil && asked.Policy.HasCommandRules() {
		return unfitError{rulesNeedGuard(b.NoGuard())}
	}
	err = f.supervisor.probe(b)
	if errors.Is(err, ErrNoGuard) {
		f.NoGuard = err
		return nil
	}
	return err
}

func (f *Forecast) makePlan() {
	secrets, err := f.supervisor.openSecrets(f.Config, f.Backend)
	f.note(err)
	f.Secrets = secrets
	shape := f.Backend.Shape()
	shape.Guarded = f.Config.Policy.On(policy.Guard) && f.NoGuard == nil
	if f.Backend.NeedsScratch() && f.supervisor.Scratch != nil {
		shape.Scratch = f.supervisor.Scratch.Example(f.Config.Host.StateDir())
	}
	f.Plan, err = newPlan(secrets, f.Backend, shape)
	if err == nil {
		f.Warnings = slices.Concat(f.Warnings, secrets.Warnings, f.Plan.Warnings)
	}
	f.note(err)
}

// absentBackend stands for a backend that this build lacks, so that the rest of the policy can still be described.
type absentBackend struct {
	backend.Defaults
	name string
}

func (b absentBackend) Name() string { return b.name }

func (b absentBackend) Start(*layout.Plan) (*initproc.Process, error) { return nil, ErrHostLacks }

func (absentBackend) Diagnose(cause error) error { return cause }

func (absentBackend) Describe() []string { return nil }
