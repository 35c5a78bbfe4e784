package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/backend/none"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/scratch"
	"github.com/cordon/cordon/internal/core/shared/kernel"
)

// Inspection is what a run would get on this host.
type Inspection struct {
	Backend    string
	Mechanisms []Mechanism
	// Policy includes the hosts of its presets and credentials.
	Policy   *policy.Policy
	Plan     *layout.Plan // nil if none can be made
	Warnings []string
	// NoGuard says why this host cannot run the guard.
	NoGuard error
	// Routes means that a client reaches the gateway even if it ignores the proxy variables.
	Routes bool
	// Problems are the reasons why a run would not start.
	Problems []error
}

// Mechanism says how one part of a policy is enforced on this host, or would be.
type Mechanism struct{ Key, How string }

// inspector fills in an Inspection.
type inspector struct {
	Inspection
	supervisor *Supervisor
	config     *config.Config // as the backend would enforce it
	backend    backend.Backend
}

// Inspect takes the steps of Start that have no effect on the host. It goes on after a problem, to find them all.
func (sup *Supervisor) Inspect(c *config.Config) *Inspection {
	c = sup.withPresets(c)
	in := &inspector{supervisor: sup, config: c}
	warnings, err := checkEnforceable(c.Policy)
	in.Warnings = append(c.Policy.Warnings(), warnings...)
	in.note(err)
	in.note(sup.checkFeatures(Request{Config: c}))
	in.chooseBackend()
	in.describeWalls()
	in.describeCommandRules()
	in.describeLimits()
	replaced := in.backend.Mechanisms()
	for i, mechanism := range in.Mechanisms {
		in.Mechanisms[i].How = cmp.Or(replaced[mechanism.Key], mechanism.How)
	}
	in.makePlan()
	return &in.Inspection
}

func (in *inspector) note(problem error) {
	if problem != nil {
		in.Problems = append(in.Problems, problem)
	}
}

func (in *inspector) warn(warning string) { in.Warnings = append(in.Warnings, warning) }

func (in *inspector) describe(key, how string) {
	in.Mechanisms = append(in.Mechanisms, Mechanism{key, how})
}

// chooseBackend finds the backend that a start would use. If none works, it takes the one whose failure is reported.
func (in *inspector) chooseBackend() {
	asked := in.config
	order := backendOrder{catalog: in.supervisor.Backends, config: asked}
	candidate, err := order.first()
	for err == nil {
		failure := in.try(asked, candidate)
		if failure == nil || in.backend == nil || order.isUsual(candidate) {
			in.backend = candidate
		}
		if failure == nil {
			break
		}
		candidate, err = order.after(candidate, failure)
	}
	switch {
	case errors.Is(err, ErrHostLacks) && asked.Policy.On(policy.Fallback):
		in.warn(fallbackWarning(asked.Policy, err))
		in.config = asked
		in.backend = none.Backend{}
	case in.backend == nil:
		in.note(err)
		in.backend = absentBackend{name: asked.Policy.Text(policy.Backend)}
	default:
		in.note(err)
	}
	in.Backend = in.backend.Name()
}

// try fits the config to a backend, and probes the host. That the host cannot run the guard is noted, and is no error.
func (in *inspector) try(asked *config.Config, b backend.Backend) (err error) {
	in.config = asked
	in.NoGuard = nil
	if block, isLost := guardLostToWorkspace(asked.Policy, b); isLost {
		return &Refusal{block}
	}
	if in.config, err = in.supervisor.fitConfig(asked, b, in.warn); err != nil {
		return err
	}
	if b.NoGuard() != nil && asked.Policy.HasCommandRules() {
		return unfitError{rulesNeedGuard(b.NoGuard())}
	}
	err = probe(b)
	if errors.Is(err, ErrNoGuard) {
		in.NoGuard = err
		return nil
	}
	return err
}

// whyUnguarded says why the guard would not judge writes, or returns nil.
func (in *inspector) whyUnguarded() error {
	p := in.config.Policy
	if !p.On(policy.Guard) {
		return fmt.Errorf("%s is false (%s)", policy.Guard, p.Origin(policy.Guard))
	}
	return in.NoGuard
}

func (in *inspector) describeWalls() {
	for _, how := range in.backend.Describe() {
		in.describe("walls", how)
	}
	in.Routes = in.NoGuard == nil || in.backend.Transport().IsBridged()
	if !isWalled(in.backend) {
		return
	}
	protection := "the write guard, at any depth"
	if why := in.whyUnguarded(); why != nil {
		protection = "read-only mounts and a final sweep; " + why.Error()
	}
	// The guard also routes connections, even when it does not judge writes.
	network, sockets := "the gateway, for every client", "the guard"
	if in.NoGuard != nil {
		network = "the gateway, only for clients that read the proxy variables"
		sockets = "nothing: those in a readable folder are reachable"
	}
	if kernel.ConfinesSockets() {
		sockets = "Landlock"
	}
	in.describe(backend.TopicProtectedPaths, protection)
	in.describe(backend.TopicNetwork, network)
	in.describe(backend.TopicHostSockets, sockets)
	_, err := in.supervisor.gatewayOptions(in.config)
	in.note(err)
}

func (in *inspector) describeCommandRules() {
	switch {
	case !in.config.Policy.HasCommandRules():
	case !isWalled(in.backend):
		in.describe("command rules", "a check before the command starts")
	case in.NoGuard != nil:
		in.note(rulesNeedGuard(in.NoGuard))
	default:
		in.describe("command rules", "a check before the command starts, and the guard at each exec")
	}
}

func (in *inspector) describeLimits() {
	if limits := in.supervisor.Limits; limits != nil {
		in.Mechanisms = append(in.Mechanisms, limits.Mechanisms(in.config, in.backend)...)
	}
	_, err := in.supervisor.planLimits(in.config, in.backend)
	in.note(err)
}

func (in *inspector) makePlan() {
	secrets, err := in.supervisor.openSecrets(in.config, in.backend)
	in.note(err)
	in.Policy = secrets.Config.Policy
	if len(secrets.Inside.Root) > 0 {
		in.describe("credentials and rules", "the gateway, which opens TLS to their hosts")
	}
	shape := in.backend.Shape()
	shape.Guarded = in.whyUnguarded() == nil
	if in.backend.NeedsScratch() {
		shape.Scratch = scratch.Example(in.config.Host.StateDir())
	}
	in.Plan, err = newPlan(secrets, in.backend, shape)
	if err == nil {
		in.Warnings = slices.Concat(in.Warnings, secrets.Warnings, in.Plan.Warnings)
	}
	in.note(err)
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
