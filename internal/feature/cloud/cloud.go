// Package cloud lets a sandbox call a model with the user's AWS or Google account, and never hold its keys. The
// sandbox signs in with a placeholder, and the gateway replaces that by the real signature or token.
//
// It finds an account in variables and files, or asks the user's own aws or gcloud program. It never asks a metadata
// service, as that would lend the sandbox the machine's own identity.
package cloud

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Host is where the user's accounts are.
type Host struct {
	Getenv func(name string) string
	Home   string
	// ReadFile refuses a file that a sandbox could have written.
	ReadFile func(name string) ([]byte, error)
	// Run returns what a program on the host prints. env sets its variables, and unsets those with no value.
	Run func(argv []string, env ...string) ([]byte, error)
}

var errForeign = errors.New("it is not signed in with this run's placeholder, and no other key goes there")

// Renewing keeps a value until shortly before it expires. It is safe for concurrent use.
type Renewing[T any] struct {
	mu      sync.Mutex
	value   T
	expires time.Time
}

// Get returns the value, and calls fetch if that is due. fetch returns the zero time for a value that lasts.
func (r *Renewing[T]) Get(fetch func() (T, time.Time, error)) (T, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// Round drops the monotonic clock, which stands still while a laptop sleeps.
	now := time.Now().Round(0)
	if now.Before(r.expires) {
		return r.value, nil
	}
	value, expires, err := fetch()
	if err != nil {
		return value, err
	}
	if expires.IsZero() {
		expires = now.AddDate(1, 0, 0)
	}
	const margin = time.Minute
	r.value, r.expires = value, expires.Add(-margin)
	return value, nil
}

// Forget makes the next Get fetch anew.
func (r *Renewing[T]) Forget() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.expires = time.Time{}
}

func newPlaceholder() string { return "cordon-" + strings.ToLower(rand.Text()) }

func isSame(a, b string) bool { return subtle.ConstantTimeCompare([]byte(a), []byte(b)) == 1 }

// send sends a request that holds secrets, and takes them out of an error's text. AWS, for one, quotes the whole
// request when a signature is wrong. A model's answer passes as it is, so that a binary stream does not lag.
func send(r *http.Request, next http.RoundTripper, secrets ...string) (*http.Response, error) {
	const longestError = 1 << 20
	r.Header.Set("Accept-Encoding", "identity")
	response, err := next.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	var pairs []string
	for _, secret := range secrets {
		if secret != "" {
			pairs = append(pairs, secret, "[redacted]", strings.ReplaceAll(secret, "/", `\/`), "[redacted]")
		}
	}
	redactor := strings.NewReplacer(pairs...)
	for _, values := range response.Header {
		for i, value := range values {
			values[i] = redactor.Replace(value)
		}
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response, nil
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, longestError))
	if err != nil {
		return nil, err
	}
	if response.Header.Get("Content-Encoding") != "" {
		body = nil
		response.Header.Del("Content-Encoding")
	}
	return answer(r, response.StatusCode, response.Header, []byte(redactor.Replace(string(body)))), nil
}

func answer(r *http.Request, status int, header http.Header, body []byte) *http.Response {
	header.Set("Content-Length", strconv.Itoa(len(body)))
	return &http.Response{
		StatusCode: status, Header: header, Request: r,
		Body: io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
	}
}

// detached returns a context for a request of the gateway's own, whose answer other clients may be waiting for too.
func detached(r *http.Request) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(r.Context()), time.Minute)
}
