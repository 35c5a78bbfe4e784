package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// overrides have some servers take a request for another.
var overrides = []string{"X-Http-Method-Override", "X-Http-Method", "X-Method-Override", "X-Original-Url", "X-Rewrite-Url"}

// applyRules judges a request, and gives it the path that was judged.
func (g *Gateway) applyRules(r *http.Request, target policy.Target) error {
	if !g.Policy.HasRules(target) {
		return nil
	}
	request := policy.NewRequest(r.Method, r.URL.EscapedPath(), r.URL.RawQuery)
	if r.Method == "" {
		request.Method = http.MethodGet
	}
	if request.Method == http.MethodGet && r.Header.Get("Upgrade") != "" {
		request.Method = policy.WebSocket
	}
	if entry, forbidden := g.Policy.Forbids(target, request); forbidden || r.Method == policy.WebSocket {
		asked := printable.Short(request.Method+" "+request.Path, 2*longestQuote)
		method, path, _ := strings.Cut(asked, " ")
		return g.refuse(method+" "+target.Pattern()+path, "add "+strconv.Quote(asked)+" to network.rules in "+entry.Origin, policy.Grant{})
	}
	r.URL.Path, _ = url.PathUnescape(request.Path)
	r.URL.RawPath, r.URL.RawQuery = request.Path, request.Query
	dropOverrides(r.Header)
	return nil
}

func dropOverrides(header http.Header) {
	for name := range header {
		for _, override := range overrides {
			if strings.EqualFold(strings.ReplaceAll(name, "_", "-"), override) {
				delete(header, name)
			}
		}
	}
}

// serveRequest passes on one request from an opened connection. It follows no redirect.
func (g *Gateway) serveRequest(w http.ResponseWriter, r *http.Request, o *opened) {
	o.hadHTTP.Store(true)
	// After any other upgrade, no request could be judged and no answer checked.
	if r.Method != http.MethodGet || len(r.Header["Upgrade"]) != 1 || !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		r.Header.Del("Upgrade")
	}
	var err error
	if r.Method == http.MethodConnect || r.URL.Opaque != "" {
		err = g.refuse(r.Method+" on a connection to "+o.target.String(), "only requests for a path are sent there; no flag allows another", policy.Grant{})
	} else if !o.isBase && r.Host != "" && !g.isHostPort(o.target) {
		err = g.checkAuthority(o.target, r.Host, "Host header")
	}
	if err == nil {
		err = g.applyRules(r, o.target)
	}
	if err != nil {
		answerFailure(w, err)
		drain(w, r)
		return
	}
	ctx := r.Context()
	if r.TLS == nil && r.ProtoMajor == 1 && !o.isBase {
		ctx = o.ctx // such a client may have closed only its half
	}
	ctx, cancel := context.WithCancel(context.WithValue(context.WithValue(ctx, http.ServerContextKey, r.Context().Value(http.ServerContextKey)), targetKey{}, o.target))
	defer cancel()
	_ = http.NewResponseController(w).EnableFullDuplex()
	answer := &answer{ResponseWriter: w, replacers: g.putCredentials(r.Header, o.target, o.secured)}
	defer answer.cleanHeader(w.Header()) // it then holds the trailers
	(&httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) {
			aim(p, o.target, o.secured)
			answer.prepare(p.Out.Header)
		},
		Transport: cooled{g, g.upstream(), o.target}, BufferPool: buffers{}, FlushInterval: 5 * time.Millisecond, ErrorLog: silent,
		ModifyResponse: func(response *http.Response) error {
			o.wasAnswered.Store(true)
			return answer.clean(response)
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if _, isUnreached := errors.AsType[dialFailure](err); ctx.Err() == nil {
				o.hasFailed.CompareAndSwap(false, isUnreached)
				answerFailure(w, g.explain(err, o.target))
			}
		},
	}).ServeHTTP(answer, r.WithContext(ctx))
}

// drain lets a client that is still sending hear the answer.
func drain(w http.ResponseWriter, r *http.Request) {
	if r.ProtoMajor == 1 && r.ContentLength != 0 && r.Header.Get("Expect") == "" {
		control := http.NewResponseController(w)
		_, _ = control.SetReadDeadline(time.Now().Add(linger)), control.EnableFullDuplex()
		_, _ = io.Copy(io.Discard, r.Body)
	}
}

// aim sends a request to target, whatever it names, and undoes what a reverse proxy would change.
func aim(p *httputil.ProxyRequest, target policy.Target, secured bool) {
	scheme, usualPort := "http", ":80"
	if secured {
		scheme, usualPort = "https", ":443"
	}
	p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.User, p.Out.URL.Opaque, p.Out.URL.RawQuery = scheme, target.String(), nil, "", p.In.URL.RawQuery
	p.Out.Host = strings.TrimSuffix(target.String(), usualPort)
	for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
		if values := p.In.Header[name]; values != nil {
			p.Out.Header[name] = values
		}
	}
}

// dialFailure is an error that comes before any request was sent, and so cannot quote one.
type dialFailure struct{ error }

func (d dialFailure) Unwrap() error { return d.error }

// explain returns what the client may be told of a request that failed.
func (g *Gateway) explain(err error, target policy.Target) error {
	_, isUnverified := errors.AsType[*tls.CertificateVerificationError](err)
	_, isUnreached := errors.AsType[dialFailure](err)
	switch {
	case isRefusal(err):
	case errors.Is(err, errEncoding):
		return g.refuse("an answer from "+target.String(), err.Error(), policy.Grant{})
	case isUnverified:
		err = g.refuse(target.String(), "its certificate cannot be verified; if you trust its issuer, pass that with --ca-file", policy.Grant{})
	case !isUnreached:
		return errors.New(target.String() + " gave no valid answer")
	}
	g.noteFailure(Connection{Host: target.Name, Port: target.Port}, err)
	return err
}

func answerFailure(w http.ResponseWriter, err error) {
	http.Error(w, "cordon: "+err.Error(), failureStatus(err))
}

func failureStatus(err error) int {
	if isRefusal(err) {
		return http.StatusForbidden
	}
	return http.StatusBadGateway
}

// newTransport dials the target that a request's context holds.
func (g *Gateway) newTransport() *http.Transport {
	return &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(g.serving, cancel)()
			target, _ := ctx.Value(targetKey{}).(policy.Target)
			conn, err := g.dial(ctx, target)
			if err != nil {
				return nil, dialFailure{err}
			}
			return conn, nil
		},
		TLSClientConfig:        &tls.Config{RootCAs: g.Roots},
		TLSHandshakeTimeout:    dialTimeout,
		ForceAttemptHTTP2:      true,
		MaxResponseHeaderBytes: 4 * maxHandshake,
		MaxIdleConns:           64,
		MaxIdleConnsPerHost:    16,
		IdleConnTimeout:        time.Minute,
	}
}

// newUpstream returns the transport of opened connections, which ends with the gateway.
func (g *Gateway) newUpstream() *http.Transport {
	transport := g.newTransport()
	transport.DisableCompression = true
	context.AfterFunc(g.serving, func() {
		transport.CloseIdleConnections()
		time.AfterFunc(linger, transport.CloseIdleConnections) // those whose requests were just cut off
	})
	return transport
}

type buffers struct{}

var spareBuffers sync.Pool

func (buffers) Get() []byte {
	if buffer, ok := spareBuffers.Get().(*[]byte); ok {
		return *buffer
	}
	return make([]byte, largeBuffer/2)
}

func (buffers) Put(buffer []byte) { spareBuffers.Put(&buffer) }
