package intercept

import (
	"errors"
	"net/http"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/core/host/policy"
)

// relaysFor returns the keys that take a hand in all requests to target, as one does that signs them.
func (in *interceptor) relaysFor(target policy.Target) (relays []*config.Key) {
	for _, c := range in.Credentials {
		if c.Key != nil && c.Key.Send != nil && c.Covers(target) {
			relays = append(relays, c.Key)
		}
	}
	return relays
}

// admitAndServe shows a request to its host's relays, and then serves it.
func (in *interceptor) admitAndServe(w http.ResponseWriter, r *http.Request, c *connection) {
	for _, relay := range in.relaysFor(c.target) {
		if relay.Admit == nil {
			continue
		}
		if err := relay.Admit(r); err != nil {
			c.sawRequest.Store(true)
			writeError(w, in.blockRelayed(c.target, err))
			discardBody(w, r)
			return
		}
	}
	in.serveRequest(w, r, c)
}

func (in *interceptor) blockRelayed(target policy.Target, reason error) error {
	block := &gateway.BlockedError{Category: categorySecret, What: "a request to " + target.String()}
	block.Hint = reason.Error()
	in.gateway.Blocked(block)
	return block
}

type sendFunc func(*http.Request) (*http.Response, error)

func (f sendFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// sendRelayed sends a request through each of the relays in turn.
func (t targetTransport) sendRelayed(request *http.Request, relays []*config.Key) (*http.Response, error) {
	response, err := relays[0].Send(request, sendFunc(func(r *http.Request) (*http.Response, error) {
		target, err := policy.ParseAuthority(r.URL.Host, map[string]uint16{"http": 80, "https": 443}[r.URL.Scheme])
		if err != nil {
			return nil, err
		}
		if target == t.target && len(relays) > 1 {
			return t.sendRelayed(r, relays[1:])
		}
		return t.transport.RoundTrip(r.WithContext(withTarget(r.Context(), target)))
	}))
	if showable, ok := errors.AsType[config.Showable](err); ok {
		return nil, t.in.blockRelayed(t.target, showable)
	}
	return response, err
}
