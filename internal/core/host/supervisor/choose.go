package supervisor

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/backend/none"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/kernel"
)

// attempt is one way to start a sandbox.
type attempt struct {
	backend backend.Backend
	stage   stage
}

// stage says why an attempt is made. On one backend the stages only go forward, so each happens at most once.
type stage int

const (
	firstTry     stage = iota
	afterBuild         // the backend's image has just been built
	replanned          // the host's files changed before they were copied
	withoutGuard       // the host cannot run the write guard
	withoutWalls       // commands.outside, or the fallback; no attempt follows
)

// TryBackends resolves the request's policy, and calls start with a new Sandbox for each attempt, until one succeeds or
// no other is allowed. start must take the steps that Sandbox lists. The errors are *Failure.
func (sup *Supervisor) TryBackends(request Request, start func(*Sandbox) error) error {
	request, err := sup.resolvePolicy(request)
	if err != nil {
		return err
	}
	c := choice{request: request, order: backendOrder{catalog: sup.Backends, config: request.Config}}
	current, err := c.first()
	for err == nil {
		failure := start(sup.newSandbox(request, current))
		if failure == nil {
			return nil
		}
		current, err = c.after(current, failure)
	}
	return err
}

// choice decides on the attempts for one request.
type choice struct {
	request Request
	order   backendOrder
}

func (c *choice) first() (attempt, error) {
	if c.request.outside != nil {
		return attempt{none.Backend{}, withoutWalls}, nil
	}
	return c.backendOrFallback(c.order.first())
}

// after returns the attempt that follows a failure, or the error that ends the start. These are all the retries.
func (c *choice) after(failed attempt, failure error) (attempt, error) {
	same := failed.backend
	builder, isBuilder := same.(backend.ImageBuilder)
	mayDropGuard := c.request.NeedsGuard() == "" && !isUnfit(failure)
	switch {
	case failed.stage == withoutWalls:
		return attempt{}, failure
	case failed.stage < afterBuild && isBuilder && builder.LacksImage(failure):
		return attempt{same, afterBuild}, builder.BuildImage()
	case failed.stage < replanned && errors.Is(failure, backend.ErrOutdated):
		return attempt{same, replanned}, nil
	case failed.stage < withoutGuard && errors.Is(failure, ErrNoGuard) && mayDropGuard:
		return attempt{same, withoutGuard}, nil
	}
	return c.backendOrFallback(c.order.after(same, failure))
}

// backendOrFallback takes an answer of backendOrder.
func (c *choice) backendOrFallback(next backend.Backend, failure error) (attempt, error) {
	switch {
	case failure == nil:
		return attempt{next, firstTry}, nil
	case !errors.Is(failure, ErrHostLacks):
		// If any failure led to the fallback, a workspace could cause one to be rid of the walls.
		return attempt{}, failure
	case !c.request.mayFallBack():
		return attempt{}, &Failure{Unavailable, failure}
	}
	c.request.OnWarning(fallbackWarning(c.request.Config.Policy, failure))
	return attempt{none.Backend{}, withoutWalls}, nil
}

func fallbackWarning(p *policy.Policy, cause error) string {
	const format = "running unconfined, with NO sandbox, as fallback = true (%s) allows: %v"
	return fmt.Sprintf(format, p.Origin(policy.Fallback), cause)
}

// backendOrder goes through the backends that a policy may have.
type backendOrder struct {
	catalog   backend.Catalog
	config    *config.Config
	remaining []backend.Backend
	// reason is reported if every backend is ruled out: the usual backend's failure, or else the first.
	reason error
}

func (o *backendOrder) first() (backend.Backend, error) {
	p := o.config.Policy
	name := p.Text(policy.Backend)
	switch {
	case !p.Walled():
		return none.Backend{}, nil
	case name == policy.Auto:
		o.remaining = o.catalog.Automatic(o.config)
		return o.next()
	case slices.Contains(o.catalog.Names(), name):
		return o.catalog.Named(o.config, name), nil
	}
	system := "Linux"
	if runtime.GOOS == "darwin" {
		system = "macOS"
	}
	return nil, fmt.Errorf("%w: the %s backend (%s) is not in this version of Cordon for %s; use one of %s",
		ErrHostLacks, name, p.Origin(policy.Backend), system, strings.Join(o.catalog.Names(), ", "))
}

// after returns the backend to try after a failure, or the error to report. A backend is passed over only if the host
// lacks something for it, or if it cannot enforce the policy and the usual backend is still to come.
func (o *backendOrder) after(failed backend.Backend, failure error) (backend.Backend, error) {
	usualFollows := slices.ContainsFunc(o.remaining, o.isUsual)
	mayGoOn := errors.Is(failure, ErrHostLacks) || (isUnfit(failure) && usualFollows)
	if !mayGoOn {
		return nil, failure
	}
	if o.reason == nil || o.isUsual(failed) {
		o.reason = failure
	}
	return o.next()
}

func (o *backendOrder) next() (backend.Backend, error) {
	if len(o.remaining) > 0 {
		next := o.remaining[0]
		o.remaining = o.remaining[1:]
		return next, nil
	}
	if o.reason == nil {
		return nil, &Failure{Unavailable, errors.New("this build of Cordon has no backend to choose from")}
	}
	name := o.config.Policy.Text(policy.Backend)
	if (name == policy.Auto || name == policy.Native) && kernel.LandlockABI() > 0 {
		return nil, fmt.Errorf("%w. Or use --backend landlock, which is weaker, but needs no namespace", o.reason)
	}
	return nil, o.reason
}

func (o *backendOrder) isUsual(b backend.Backend) bool { return b.Name() == o.catalog.Names()[0] }
