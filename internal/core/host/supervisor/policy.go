package supervisor

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// resolvePolicy does the part of the policy step that is the same for every backend.
func (sup *Supervisor) resolvePolicy(request Request) (Request, error) {
	request.Config = sup.withPresets(request.Config)
	request.OnWarning = NewWarningLog(request.OnWarning).Add // attempts repeat each other's warnings
	p := request.Config.Policy
	warnings, err := checkEnforceable(p)
	for _, warning := range append(p.Warnings(), warnings...) {
		request.OnWarning(warning)
	}
	if err != nil {
		return request, err
	}
	if err := sup.checkFeatures(request); err != nil {
		return request, err
	}
	request.outside, err = sup.FindOutside(request)
	if request.outside != nil {
		request.Argv = request.outside.Argv
		request.IsScript = false
		request.Judged = ""
		request.Reply = nil
	}
	return request, err
}

func (sup *Supervisor) withPresets(c *config.Config) *config.Config {
	if sup.ExpandPresets == nil {
		return c // checkFeatures refuses a policy that has any
	}
	return sup.ExpandPresets(c)
}

// FindOutside returns nil unless commands.outside takes the request out of the sandbox.
func (sup *Supervisor) FindOutside(request Request) (*Outside, error) {
	if !request.mayRunOutside() {
		return nil, nil
	}
	if sup.CommandRules == nil {
		return nil, missingFeature("command rules")
	}
	return sup.CommandRules.FindOutside(request)
}

// checkFeatures refuses a request that needs a feature which is not connected. The gateway checks for interception.
func (sup *Supervisor) checkFeatures(request Request) error {
	p := request.Config.Policy
	if err := p.CheckExpanded(); err != nil {
		return &Failure{Unavailable, err}
	}
	switch {
	case sup.OpenSecrets == nil && namesSecrets(p):
		return missingFeature("secrets and credentials")
	case sup.CommandRules == nil && request.hasCommandRules():
		return missingFeature("command rules")
	case sup.Limits == nil && p.Limits() != policy.Limits{}:
		return missingFeature("limits")
	case sup.NewSaver == nil && request.saves() != journal.SavesNone:
		return missingFeature("undo")
	case sup.Advise == nil && request.Explain:
		return missingFeature("--explain")
	}
	return nil
}

func missingFeature(name string) error {
	return &Failure{Unavailable, fmt.Errorf("the policy needs %s, which this build of Cordon does not have", name)}
}

func namesSecrets(p *policy.Policy) bool {
	isSecret := func(entry policy.Entry) bool { return strings.HasPrefix(entry.Text, policy.SecretPrefix) }
	used, err := p.UsedCredentials()
	return err != nil || len(used) > 0 || p.Permits(paths.PullRequest) ||
		slices.ContainsFunc(p.Entries(policy.EnvSet), isSecret)
}

// checkEnforceable refuses a restriction that no backend could enforce. A setting with no effect is only a warning.
func checkEnforceable(p *policy.Policy) (warnings []string, err error) {
	warned := map[policy.Key]bool{}
	warn := func(entry policy.Entry, text string) {
		warnings = append(warnings, fmt.Sprintf("%s: %s %s", entry.Origin, entry.Key, text))
	}
	for entry := range p.All() {
		key := entry.Key
		if warned[key] || entry.HasNoEffect() {
			continue
		}
		if err := checkDenial(entry); err != nil {
			return warnings, err
		}
		switch {
		case p.Walled():
			if why := p.Cancelled(entry); why != "" {
				warn(entry, entry.Text+" has no effect, as "+why)
			}
		case key == policy.CommandsDeny || key == policy.CommandsAllow:
			warned[key] = true
			warn(entry, "is checked only before the command starts, as the sandbox is disabled")
		case entry.NeedsWalls() && key != policy.Backend && !key.IsLimit() && entry.Origin != paths.AgentOrigin:
			warned[key] = true
			warn(entry, "is not in force, as the sandbox is disabled")
		}
	}
	return warnings, nil
}

// checkDenial refuses to deny a preset whose hosts could not be found, which would deny nothing.
func checkDenial(entry policy.Entry) error {
	if entry.Key == policy.Deny && entry.IsEmptyPreset() {
		const format = "%s: cannot deny %s, as its hosts are not known; name them instead"
		return &Failure{Unavailable, fmt.Errorf(format, entry.Origin, entry.Text)}
	}
	return nil
}

// FitPolicy is the first step of a start. It refuses a request that this backend cannot enforce, and applies the
// backend's own defaults. It makes nothing, so its failures leave no record.
func (s *Sandbox) FitPolicy() error {
	if err := s.checkRecipe(); err != nil {
		return err
	}
	if block, isLost := guardLostToWorkspace(s.Config().Policy, s.backend); isLost {
		return s.blocks.Refuse(block)
	}
	fitted, err := s.supervisor.fitConfig(s.Config(), s.backend, s.request.OnWarning)
	if err != nil {
		return err
	}
	s.request.Config = fitted
	s.saves = s.request.saves()
	if s.request.Purpose == Warm && s.transport.IsBridged() && !s.backend.StaysWarmOverBridge() {
		return fmt.Errorf("%w on the %s backend", ErrNotWarm, s.backend.Name())
	}
	return s.decideOnGuard()
}

func (s *Sandbox) checkRecipe() error {
	builder, isBuilder := s.backend.(backend.ImageBuilder)
	if !isBuilder {
		return nil
	}
	err := builder.CheckRecipe()
	if refusal, isRefusal := errors.AsType[*Refusal](err); isRefusal {
		return s.blocks.Refuse(refusal.Block)
	}
	return err
}

// decideOnGuard sets whether the guard judges writes. It fails if the request needs a guard that it will not get.
func (s *Sandbox) decideOnGuard() error {
	needs := s.request.NeedsGuard()
	noGuard := s.backend.NoGuard()
	if noGuard != nil && (needs != "" || s.request.hasCommandRules()) {
		return unfitError{fmt.Errorf("%w: %w", ErrNoGuard, noGuard)}
	}
	s.shape = s.backend.Shape()
	s.shape.Copied = s.HasCopies()
	s.shape.Guarded = s.isWalled() && s.Config().Policy.On(policy.Guard) && noGuard == nil && s.stage != withoutGuard
	if !s.shape.Guarded && needs != "" {
		return fmt.Errorf("%s needs the write guard, which is off; `cordon policy` shows why", needs)
	}
	return nil
}

// guardLostToWorkspace catches an untrusted workspace that would be rid of the guard by asking for a stronger backend.
func guardLostToWorkspace(p *policy.Policy, b backend.Backend) (block Block, isLost bool) {
	if b.NoGuard() == nil || !p.On(policy.Guard) || !p.WorkspaceRaisedBackend() {
		return Block{}, false
	}
	what := p.Origin(policy.Backend) + " asks for the " + p.Text(policy.Backend) + " backend, which has no write guard"
	return Block{Category: "trust", What: what, Hint: "approve it with `cordon trust`, or remove that line"}, true
}

// fitConfig returns the config as a backend would enforce it. With an error, it returns c.
func (sup *Supervisor) fitConfig(c *config.Config, b backend.Backend, warn func(string)) (*config.Config, error) {
	if b.NeedsScratch() && sup.Scratch == nil {
		return c, missingFeature("a scratch folder for the " + b.Name() + " backend")
	}
	if err := b.CheckConfig(); err != nil {
		return c, unfitError{err}
	}
	p, name, refuses := c.Policy, b.Name(), b.Refuses()
	for entry := range p.All() {
		why := refuses[entry.Key]
		switch {
		case why == "" || entry.IsDefault() || p.Cancelled(entry) != "":
		case entry.Origin == paths.AgentOrigin:
			warn(fmt.Sprintf("the agent's default for %s is not in force on the %s backend", entry.Key, name))
		default:
			const format = "%s: %s cannot be enforced by the %s backend: %s"
			return c, unfitError{fmt.Errorf(format, entry.Origin, entry.Key, name, why)}
		}
	}
	limits := p.Limits()
	if b.Cgroups() == backend.NoCgroups && float64(backend.Cores(limits)) != limits.CPUs {
		const format = "%s: %s = %s cannot be enforced by the %s backend; use a whole number"
		return c, unfitError{fmt.Errorf(format, p.Origin(policy.CPUs), policy.CPUs, p.Text(policy.CPUs), name)}
	}
	settings := b.Settings()
	if len(settings) == 0 {
		return c, nil
	}
	fitted, err := c.WithSettings(settings)
	if err != nil {
		return c, err
	}
	return sup.withPresets(fitted), nil
}
