// Package inspect says what a run would get on this host, and what would enforce each part of its policy. It is for
// `cordon policy`, `cordon doctor` and `cordon verify`. Start with New.
package inspect

import (
	"cmp"
	"fmt"

	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/kernel"
	"github.com/cordon/cordon/internal/feature/limits"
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

	config  *config.Config // as the backend would enforce it
	backend backend.Backend
}

// Mechanism says how one part of a policy is enforced on this host, or would be.
type Mechanism struct{ Key, How string }

// New describes the result of a dry run.
func New(found *supervisor.Forecast) *Inspection {
	in := &Inspection{
		Backend: found.Backend.Name(), Policy: found.Secrets.Config.Policy, Plan: found.Plan,
		Warnings: found.Warnings, NoGuard: found.NoGuard, Problems: found.Problems,
		config: found.Config, backend: found.Backend,
	}
	in.describeWalls()
	in.describeCommandRules()
	for _, limit := range limits.Mechanisms(in.config, in.backend) {
		in.describe(limit.Key, limit.How)
	}
	replaced := in.backend.Mechanisms()
	for i, mechanism := range in.Mechanisms {
		in.Mechanisms[i].How = cmp.Or(replaced[mechanism.Key], mechanism.How)
	}
	if found.Secrets.Inside.Root != "" {
		in.describe("credentials and rules", "the gateway, which opens TLS to their hosts")
	}
	return in
}

func (in *Inspection) describe(key, how string) {
	in.Mechanisms = append(in.Mechanisms, Mechanism{key, how})
}

// whyUnguarded says why the guard would not judge writes, or returns nil.
func (in *Inspection) whyUnguarded() error {
	p := in.config.Policy
	if !p.On(policy.Guard) {
		return fmt.Errorf("%s is false (%s)", policy.Guard, p.Origin(policy.Guard))
	}
	return in.NoGuard
}

func (in *Inspection) describeWalls() {
	for _, how := range in.backend.Describe() {
		in.describe("walls", how)
	}
	in.Routes = in.NoGuard == nil || in.backend.Transport().IsBridged()
	if in.Backend == policy.None {
		return
	}
	protection := "the write guard, at any depth"
	if why := in.whyUnguarded(); why != nil {
		protection = "mounts and a final sweep; " + why.Error()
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
}

func (in *Inspection) describeCommandRules() {
	switch {
	case !in.config.Policy.HasCommandRules():
	case in.Backend == policy.None:
		in.describe("command rules", "a check before the command starts")
	case in.NoGuard == nil:
		in.describe("command rules", "a check before the command starts, and the guard at each exec")
	}
}
