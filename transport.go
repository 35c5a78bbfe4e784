package cordon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/assemble"
	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/feature/intercept"
)

// Transport is an http.RoundTripper that reaches only what a sandbox under its
// policy could. An http.Client sends it each redirect, so those are judged too.
// It is safe for concurrent use. Its fields must not change after the first request.
type Transport struct {
	// Policy is nil for the one that Load gives.
	Policy *Policy
	// MaxBytes bounds a response's body, after it is decompressed. Zero means 32 MiB.
	MaxBytes int64
	// Timeout bounds a request and the redirects that follow it, to the end of the body. Zero means a minute.
	Timeout time.Duration

	once   sync.Once
	client *intercept.Client
	policy *Policy
	err    error
}

// ErrTooLarge is the error of a response that is over a Transport's MaxBytes.
var ErrTooLarge = errors.New("the response is over the size limit")

func (t *Transport) prepare() {
	t.policy = t.Policy
	if t.policy == nil {
		if t.policy, t.err = Load(Options{}); t.err != nil {
			return
		}
	}
	if t.client, t.err = assemble.NewClient(t.policy.loaded()); t.err != nil {
		t.err = startError(t.err)
	}
}

// deadlineKey carries the deadline from a request to its redirect.
type deadlineKey struct{}

// RoundTrip makes one request. When the time is over, its error is context.DeadlineExceeded.
func (t *Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	t.once.Do(t.prepare)
	if t.err != nil {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, t.err
	}
	deadline := time.Now().Add(cmp.Or(t.Timeout, time.Minute))
	if request.Response != nil && request.Response.Request != nil {
		if earlier, ok := request.Response.Request.Context().Value(deadlineKey{}).(time.Time); ok {
			deadline = earlier
		}
	}
	ctx, cancel := context.WithDeadline(request.Context(), deadline)
	response, err := t.client.RoundTrip(ctx, request)
	if refusal, ok := errors.AsType[*gateway.BlockedError](err); ok {
		err = &BlockedError{newBlock(supervisor.BlockOf(refusal).Shown(t.policy.loaded().Policy.Hint()))}
	}
	if err != nil {
		cancel()
		return nil, err
	}
	response.Request = request.WithContext(context.WithValue(request.Context(), deadlineKey{}, deadline))
	limit := cmp.Or(t.MaxBytes, 32<<20)
	body := &limitedBody{ReadCloser: response.Body, limit: limit, left: limit, cancel: cancel}
	response.Body = body
	isRedirect := response.StatusCode/100 == 3
	if response.ContentLength > limit && request.Method != http.MethodHead && !isRedirect {
		_ = body.Close()
		return nil, body.tooLarge()
	}
	return response, nil
}

// CloseIdleConnections closes the connections that are kept for later requests.
func (t *Transport) CloseIdleConnections() {
	t.once.Do(t.prepare)
	if t.err == nil {
		t.client.CloseIdleConnections()
	}
}

// limitedBody fails past its limit: a body that just ended there would pass for whole.
type limitedBody struct {
	io.ReadCloser
	limit, left int64
	cancel      context.CancelFunc
}

func (b *limitedBody) tooLarge() error { return fmt.Errorf("%w of %d bytes", ErrTooLarge, b.limit) }

func (b *limitedBody) Read(buffer []byte) (int, error) {
	if b.left < 0 {
		return 0, b.tooLarge()
	}
	size, err := b.ReadCloser.Read(buffer)
	b.left -= int64(size)
	if b.left < 0 {
		return size + int(b.left), b.tooLarge()
	}
	return size, err
}

func (b *limitedBody) Close() error {
	defer b.cancel()
	return b.ReadCloser.Close()
}
