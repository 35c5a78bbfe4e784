package intercept

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/httppipe"
	"github.com/cordon/cordon/internal/feature/requestrules"
)

// serveRequest checks one request, puts in the credentials, sends it on, and cleans the response. It follows no
// redirect.
func (in *interceptor) serveRequest(w http.ResponseWriter, r *http.Request, c *connection) {
	c.sawRequest.Store(true)
	// After an upgrade to anything but WebSocket, requests could not be judged, nor responses cleaned.
	asksForWebSocket := len(r.Header["Upgrade"]) == 1 && strings.EqualFold(r.Header.Get("Upgrade"), "websocket")
	if r.Method != http.MethodGet || !asksForWebSocket {
		r.Header.Del("Upgrade")
	}
	_ = http.NewResponseController(w).EnableFullDuplex()
	keys := in.newKeyCheck(c.target)
	r = r.WithContext(r.Context()) // a copy, as the server goes on using the body that it made
	if in.answerRefresh(w, r, c) {
		return
	}
	if err := in.checkRequest(r, c, keys); err != nil {
		writeError(w, err)
		discardBody(w, r)
		return
	}
	if keys != nil {
		defer r.Body.Close() // which ends a check that the server did not wait for
	}
	replacers, err := in.putCredentials(r, c.target, c.encryption)
	if err != nil {
		writeError(w, err)
		discardBody(w, r)
		return
	}
	ctx, cancel := context.WithCancel(requestContext(r, c))
	defer cancel()
	cleaner := &responseCleaner{ResponseWriter: w, replacers: replacers, isChecked: keys != nil}
	defer cleaner.cleanHeader(w.Header()) // which holds the trailers by then
	proxy := &httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) {
			httppipe.PointAt(p, c.target, c.encryption)
			cleaner.askForCheckable(p.Out.Header)
		},
		Transport: in.withLogins(in.limited(targetTransport{in, in.upstream(), c.target}, c.target), c, cleaner),
		ModifyResponse: func(response *http.Response) error {
			c.sawResponse.Store(true)
			err := cleaner.clean(response)
			if err == nil && keys != nil {
				keys.learn(response)
				keys.checkMessages(response)
			}
			return err
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			if keys != nil && keys.refusal.Load() != nil {
				err = keys.refusal.Load()
			}
			if ctx.Err() == nil {
				c.dialFailed.CompareAndSwap(false, isDialError(err))
				writeError(w, in.reportFailure(err, c.target))
			}
		},
		BufferPool:    bufferPool{},
		FlushInterval: 5 * time.Millisecond,
		ErrorLog:      httppipe.NoLog(),
	}
	proxy.ServeHTTP(cleaner, r.WithContext(ctx))
}

// checkRequest applies the rules, and keys unless that is nil.
func (in *interceptor) checkRequest(r *http.Request, c *connection, keys *keyCheck) error {
	if r.Method == http.MethodConnect || r.URL.Opaque != "" {
		return in.gateway.Block(r.Method+" on a connection to "+c.target.String(),
			"only requests for a path are sent there; no flag allows another")
	}
	if !c.isBaseURL && r.Host != "" && !in.gateway.IsHostPort(c.target) {
		if err := in.gateway.CheckAuthority(c.target, r.Host, "Host header"); err != nil {
			return err
		}
	}
	if err := in.applyRules(r, c.target); err != nil {
		return err
	}
	in.gateway.NoteRequest(c.target, r.URL.RawQuery, slices.Concat(slices.Collect(maps.Values(r.Header))...))
	if keys == nil {
		return nil
	}
	return keys.checkRequest(r)
}

// requestContext returns the context in which a request is sent on.
func requestContext(r *http.Request, c *connection) context.Context {
	ctx := r.Context()
	if r.TLS == nil && r.ProtoMajor == 1 && !c.isBaseURL {
		// net/http cancels when the client stops sending, but a client of plain HTTP/1 may still want its answer. The
		// reverse proxy needs the server in the context, to abort a response that breaks off.
		ctx = context.WithValue(c.ctx, http.ServerContextKey, ctx.Value(http.ServerContextKey))
	}
	return withTarget(ctx, c.target)
}

// applyRules judges a request by network.rules, and rewrites it to have exactly the path that was judged.
func (in *interceptor) applyRules(r *http.Request, target policy.Target) error {
	const maxQuoted = 200
	if !in.gateway.Policy.HasRules(target) {
		return nil
	}
	request := requestrules.NewRequest(r.Method, r.URL.EscapedPath(), r.URL.RawQuery)
	if r.Method == "" {
		request.Method = http.MethodGet
	}
	if request.Method == http.MethodGet && r.Header.Get("Upgrade") != "" {
		request.Method = requestrules.WebSocket
	}
	entry, forbidden := requestrules.Forbids(in.gateway.Policy, target, request)
	if forbidden || r.Method == requestrules.WebSocket {
		asked := printable.Short(request.Method+" "+request.Path, maxQuoted)
		method, path, _ := strings.Cut(asked, " ")
		hint := "add " + strconv.Quote(asked) + " to network.rules in " + entry.Origin
		return in.gateway.Block(method+" "+target.Pattern()+path, hint)
	}
	r.URL.Path, _ = url.PathUnescape(request.Path)
	r.URL.RawPath = request.Path
	r.URL.RawQuery = request.Query
	requestrules.DropOverrides(r.Header)
	return nil
}

// discardBody lets a client that is still sending a refused request finish, so that it reads the answer.
func discardBody(w http.ResponseWriter, r *http.Request) {
	if r.ProtoMajor == 1 && r.ContentLength != 0 && r.Header.Get("Expect") == "" {
		control := http.NewResponseController(w)
		_ = control.SetReadDeadline(time.Now().Add(gateway.Linger))
		_, _ = io.Copy(io.Discard, r.Body)
	}
}

// reportFailure reports a request that failed, and returns the error that the client may see. Any error from after the
// request was sent is replaced, as it could quote a real value.
func (in *interceptor) reportFailure(err error, target policy.Target) error {
	_, isUnverified := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case gateway.IsBlocked(err):
	case errors.Is(err, errEncoding):
		return in.gateway.Block("an answer from "+target.String(), err.Error())
	case isUnverified:
		err = in.gateway.Block(target.String(),
			"its certificate cannot be verified; if you trust its issuer, pass that with --ca-file")
	case !isDialError(err):
		return errors.New(target.String() + " gave no valid answer")
	}
	in.gateway.LogFailure(gateway.Connection{Host: target.Name, Port: target.Port}, err)
	return err
}

func writeError(w http.ResponseWriter, err error) {
	http.Error(w, "cordon: "+err.Error(), gateway.HTTPStatus(err))
}

// bufferPool is an httputil.BufferPool.
type bufferPool struct{}

var spareBuffers sync.Pool

func (bufferPool) Get() []byte {
	if buffer, ok := spareBuffers.Get().(*[]byte); ok {
		return *buffer
	}
	return make([]byte, copyBufferSize)
}

func (bufferPool) Put(buffer []byte) { spareBuffers.Put(&buffer) }
