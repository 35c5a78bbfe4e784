package intercept

import (
	"net/http"

	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/core/host/policy"
)

// Limit narrows what a credential may do at a target. It returns a transport that gets each request with the real value
// in it, and either sends it on by next, or calls report and answers it.
type Limit func(next http.RoundTripper, target policy.Target, report func(*gateway.BlockedError)) http.RoundTripper

func (in *interceptor) limited(next http.RoundTripper, target policy.Target) http.RoundTripper {
	if in.Limit == nil {
		return next
	}
	return in.Limit(next, target, in.gateway.Blocked)
}
