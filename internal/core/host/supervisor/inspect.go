package supervisor

import (
	"cmp"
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
	"github.com/cordon/cordon/internal/feature/credentials"
)

// Inspection is what a run would get on this host.
type Inspection struct {
	Backend    string
	Mechanisms []Mechanism
	// Policy has the hosts of its presets and credentials.
	Policy   *policy.Policy
	Plan     *layout.Plan // nil if none can be made
	Warnings []string
	// NoGuard says why this host cannot run the guard.
	NoGuard error
	// Routes means that a client reaches the gateway even if it ignores the proxy variables.
	Routes bool
	// Problems are why a run would not start.
	Problems []error
}

// Inspect takes the steps of Start that have no effect on the host.
func (sup *Supervisor) Inspect(c *config.Config) *Inspection {
	c = c.WithPresets()
	in := &Inspection{Backend: c.Policy.Text(policy.Backend)}
	note := func(err error) {
		if err != nil {
			in.Problems = append(in.Problems, err)
		}
	}
	warnings, err := checkEnforceable(c.Policy)
	in.Warnings = append(c.Policy.Warnings(), warnings...)
	note(err)
	var chosen backend.Backend
	var noGuard error
	asked := c
	err = firstWorking(asked, func(b backend.Backend) (err error) {
		c, noGuard, err = in.try(asked, b)
		if err == nil || chosen == nil || isUsual(b) {
			chosen = b
		}
		return err
	})
	if errors.Is(err, errHost) && c.Policy.On(policy.Fallback) {
		in.Warnings = append(in.Warnings, fallbackWarning(c.Policy, err))
		c, chosen, err = asked, backend.None(), nil
	}
	var traits initproc.Traits
	if note(err); chosen != nil {
		in.Backend, traits = chosen.Name(), chosen.Traits()
		for _, how := range chosen.Describe() {
			in.Mechanisms = append(in.Mechanisms, Mechanism{"walls", how})
		}
	}
	walled := in.Backend != policy.None
	in.NoGuard, in.Routes = noGuard, noGuard == nil || traits.Bridged
	if !c.Policy.On(policy.Guard) {
		noGuard = fmt.Errorf("%s is false (%s)", policy.Guard, c.Policy.Origin(policy.Guard))
	}
	if walled && noGuard == nil {
		in.Mechanisms = append(in.Mechanisms, Mechanism{"protected paths", "the write guard, at any depth"})
	} else if walled {
		in.Mechanisms = append(in.Mechanisms, Mechanism{"protected paths", "read-only mounts and a final sweep; " + noGuard.Error()})
	}
	if walled {
		in.Mechanisms = append(in.Mechanisms, networkMechanisms(in.NoGuard)...)
		_, err = gatewayOptions(c)
		note(err)
	}
	switch {
	case !c.Policy.HasCommandRules():
	case !walled:
		in.Mechanisms = append(in.Mechanisms, Mechanism{"command rules", "a check before the command starts"})
	case in.NoGuard != nil:
		note(noRulesWithout(in.NoGuard))
	default:
		in.Mechanisms = append(in.Mechanisms, Mechanism{"command rules", "a check before the command starts, and the guard at each exec"})
	}
	in.Mechanisms = append(in.Mechanisms, limitMechanisms(c, walled, traits)...)
	for i, mechanism := range in.Mechanisms {
		in.Mechanisms[i].How = cmp.Or(traits.Mechanisms[mechanism.Key], mechanism.How)
	}
	_, err = planLimits(c, walled, traits)
	note(err)
	secrets, err := credentials.Open(c, walled)
	note(err)
	if in.Policy = secrets.Config.Policy; secrets.Authority != nil {
		in.Mechanisms = append(in.Mechanisms, Mechanism{"credentials and rules", "the gateway, which opens TLS to their hosts"})
	}
	shape := traits.Shape
	if shape.Guarded = noGuard == nil; traits.NeedsScratch {
		shape.Scratch = scratch.Example(c.Host.StateDir())
	}
	if in.Plan, err = planFor(secrets, walled, shape); err == nil {
		in.Warnings = slices.Concat(in.Warnings, secrets.Warnings, in.Plan.Warnings)
	}
	note(err)
	return in
}

// try returns the config as a backend would enforce it, and why that has no guard here.
func (in *Inspection) try(c *config.Config, b backend.Backend) (fitted *config.Config, noGuard, err error) {
	traits := b.Traits()
	if block, isLost := lostGuard(c.Policy, traits); isLost {
		return c, nil, &Refusal{block}
	}
	fitted, err = fit(c, b.Name(), traits, func(warning string) { in.Warnings = append(in.Warnings, warning) })
	if err == nil && traits.NoGuard != nil && c.Policy.HasCommandRules() {
		err = unfit{noRulesWithout(traits.NoGuard)}
	} else if err == nil {
		if err = probe(b); errors.Is(err, errGuard) {
			noGuard, err = err, nil
		}
	}
	return fitted, noGuard, err
}

// networkMechanisms is given why this host cannot run the guard, which also routes connections.
func networkMechanisms(noGuard error) []Mechanism {
	network, sockets := "the gateway, for every client", "the guard"
	if noGuard != nil {
		network, sockets = "the gateway, only for clients that read the proxy variables", "nothing: those in a readable folder are reachable"
	}
	if sandboxinit.ConfinesSockets() {
		sockets = "Landlock"
	}
	return []Mechanism{{"network", network}, {"the host's sockets", sockets}}
}
