package intercept

import (
	"net/http"
	"time"

	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/core/host/policy"
)

// ownClient is for the requests that the gateway makes to renew a key. Their hosts need not be open to the sandbox.
// It follows no redirect.
func (in *interceptor) ownClient() *http.Client {
	return &http.Client{
		Transport:     ownTransport{in},
		Timeout:       time.Minute,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

type ownTransport struct{ in *interceptor }

func (t ownTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	port := uint16(443)
	if request.URL.Scheme == "http" {
		port = 80
	}
	target, err := policy.ParseAuthority(request.URL.Host, port)
	if err != nil {
		return nil, err
	}
	transport := t.in.newTransport(gateway.ByCredential)
	transport.DisableKeepAlives = true
	return transport.RoundTrip(request.WithContext(withTarget(request.Context(), target)))
}
