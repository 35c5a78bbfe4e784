// Package server is `cordon serve`: warm sandboxes over HTTP, and the dashboard. openapi.yaml is its contract.
//
// Start at routes, in server.go. access.go checks each request's origin and token, config.go loads the operator's
// policy, and exec.go runs a command.
package server

import (
	"context"
	"embed"
	"errors"
	"io/fs"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Options are the operator's choices.
type Options struct {
	Host    config.Host
	Sources config.Sources
	// Workspaces, if it is set, is the folder whose children a caller may choose from.
	Workspaces   string
	Tokens       Tokens
	MaxSandboxes int
	MaxOutput    int64
	// Idle, unless it is 0, is how long a sandbox lasts with no request.
	Idle time.Duration
	Say  func(line string)
}

// Server is safe for concurrent use.
type Server struct {
	options   Options
	state     string
	operator  operator
	sandboxes sandboxes
	execs     registry[*execution]
	ownRuns   ownRuns
	events    events
	metrics   metrics
}

//go:embed openapi.yaml dashboard/*.html dashboard/*.css dashboard/*.js dashboard/*.svg
var embedded embed.FS

// New checks that the operator's policy loads.
func New(options Options) (*Server, error) {
	s := &Server{options: options, state: hostfs.Resolve(options.Host.StateDir()).Path}
	s.operator.host = options.Host
	s.operator.sources = options.Sources
	if err := s.fixWorkspaces(); err != nil {
		return nil, err
	}
	c, err := s.operator.load("")
	if err != nil {
		return nil, err
	}
	s.operator.announced = c
	return s, nil
}

// Warnings returns the warnings of the operator's policy as it was at the start.
func (s *Server) Warnings() []string {
	warnings := config.Wrap[cordon.Policy](s.operator.announced).Warnings()
	if !s.operator.announced.Policy.Walled() {
		warnings = append(warnings, "commands will run with NO sandbox")
	}
	return warnings
}

// route is one operation of openapi.yaml.
type route struct {
	pattern string
	needs   role
	serve   func(*Server, http.ResponseWriter, *request) error
}

func routes() []route {
	return []route{
		{"GET /v1/sandboxes", caller, (*Server).listSandboxes},
		{"POST /v1/sandboxes", caller, (*Server).createSandbox},
		{"GET /v1/sandboxes/{id}", caller, (*Server).getSandbox},
		{"DELETE /v1/sandboxes/{id}", caller, (*Server).deleteSandbox},
		{"GET /v1/sandboxes/{id}/policy", caller, (*Server).getPolicy},
		{"POST /v1/sandboxes/{id}/exec", caller, (*Server).exec},
		{"GET /v1/sandboxes/{id}/file", caller, (*Server).readFile},
		{"PUT /v1/sandboxes/{id}/file", caller, (*Server).writeFile},
		{"POST /v1/execs/{id}/stdin", caller, (*Server).feedExec},
		{"DELETE /v1/execs/{id}", caller, (*Server).cancelExec},
		{"GET /v1/config", caller, (*Server).getConfig},
		{"PUT /v1/config", admin, (*Server).putConfig},
		{"POST /v1/config/allow", admin, (*Server).allowHost},
		{"GET /v1/tools", caller, (*Server).listTools},
		{"GET /v1/runs", caller, (*Server).listRuns},
		{"GET /v1/runs/{id}", caller, (*Server).getRun},
		{"GET /v1/runs/{id}/diff", caller, (*Server).diffRun},
		{"POST /v1/runs/{id}/undo", caller, (*Server).undoRun},
		{"GET /v1/events", caller, (*Server).streamEvents},
		{"GET /v1/openapi.yaml", caller, (*Server).getContract},
		{"GET /metrics", caller, (*Server).getMetrics},
	}
}

func (*Server) getContract(w http.ResponseWriter, _ *request) error {
	data, err := embedded.ReadFile("openapi.yaml")
	w.Header().Set("Content-Type", "application/yaml")
	_, _ = w.Write(data)
	return err
}

func (s *Server) handler() http.Handler {
	mux := http.NewServeMux()
	methods := map[string][]string{}
	for _, route := range routes() {
		mux.Handle(route.pattern, s.authorized(route))
		method, name, _ := strings.Cut(route.pattern, " ")
		methods[name] = append(methods[name], method)
	}
	for name, allowed := range methods {
		list := strings.Join(allowed, " or ")
		wrongMethod := func(_ *Server, w http.ResponseWriter, r *request) error {
			w.Header().Set("Allow", strings.Join(allowed, ", "))
			return failf(http.StatusMethodNotAllowed, "this route takes %s, and not %s", list, r.Method)
		}
		mux.Handle(name, s.authorized(route{needs: caller, serve: wrongMethod}))
	}
	mux.Handle("/", s.authorized(route{needs: caller, serve: func(*Server, http.ResponseWriter, *request) error {
		return failf(http.StatusNotFound, "there is no such route; /v1/openapi.yaml lists them")
	}}))
	// A browser cannot send a token for a page. These files are the same for everyone.
	pages, _ := fs.Sub(embedded, "dashboard")
	mux.Handle("GET /{$}", http.FileServerFS(pages))
	mux.Handle("GET /assets/{name}", http.StripPrefix("/assets", http.FileServerFS(pages)))
	return s.sameOriginOnly(mux)
}

// Serve takes over the listeners. It returns when ctx has ended, and every sandbox with it.
func (s *Server) Serve(ctx context.Context, listeners []net.Listener) error {
	const patience = 5 * time.Second
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	web := &http.Server{
		Handler:           s.handler(),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ErrorLog:          log.New(lineWriter(s.options.Say), "cordon: ", 0),
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
	}
	var working sync.WaitGroup
	for _, listener := range listeners {
		working.Go(func() { stop(web.Serve(listener)) })
	}
	working.Go(func() { s.maintain(ctx) })
	<-ctx.Done()
	last, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if web.Shutdown(last) != nil {
		_ = web.Close()
	}
	working.Wait()
	for _, box := range s.sandboxes.list() {
		working.Go(func() { s.remove(box) })
	}
	working.Wait()
	if failure, ok := errors.AsType[*net.OpError](context.Cause(ctx)); ok {
		return failure
	}
	return nil
}

// maintain ends idle sandboxes, and applies changes in the config files to the others. Otherwise a background process
// could keep an old policy. The pause between rounds grows with how long a round takes.
func (s *Server) maintain(ctx context.Context) {
	const shortest = 2 * time.Second
	for pause := shortest; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		start := time.Now()
		for _, box := range s.sandboxes.list() {
			if s.options.Idle > 0 && box.endIfIdle(s.options.Idle) {
				s.remove(box)
			}
		}
		s.applyConfig()
		pause = min(max(shortest, 50*time.Since(start)), 15*shortest)
	}
}

// lineWriter passes each line of a log to a function.
type lineWriter func(string)

func (say lineWriter) Write(line []byte) (int, error) {
	say(strings.TrimSpace(string(line)))
	return len(line), nil
}
