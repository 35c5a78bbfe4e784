package gateway

import (
	"context"
	"errors"
	"net/http"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/feature/cooldown"
)

// cooled sends the requests for one target, by way of the cooldown if that is a registry.
type cooled struct {
	*Gateway
	transport http.RoundTripper
	target    policy.Target
}

func (c cooled) RoundTrip(request *http.Request) (*http.Response, error) {
	if !c.Cooldown.Covers(c.target) {
		return c.transport.RoundTrip(request)
	}
	dropOverrides(request.Header)
	response, err := c.Cooldown.RoundTrip(request, c.target, c.send)
	if cause, ok := errors.AsType[*cooldown.Refusal](err); ok {
		refusal := &Refusal{Category: "cooldown", What: cause.What, Hint: cause.Hint}
		c.Blocked(refusal)
		return nil, refusal
	}
	return response, err
}

// send holds the cooldown's own requests to the policy too, as the command chooses what is looked up.
func (c cooled) send(request *http.Request, target policy.Target) (*http.Response, error) {
	target, err := c.admitTarget(target)
	if err == nil {
		err = c.applyRules(request, target)
	}
	if err != nil {
		return nil, err
	}
	return c.transport.RoundTrip(request.WithContext(context.WithValue(request.Context(), targetKey{}, target)))
}
