package server

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/core/host/config"
)

type sandboxes struct {
	registry[*sandbox]
	// count includes the sandboxes that are being made or closed, which the registry does not have.
	count atomic.Int64
}

// sandbox is a warm sandbox. Its policy is the operator's, tightened by its caller's settings.
type sandbox struct {
	id, workspace string
	settings      settingValues
	created       time.Time
	warm          *cordon.Sandbox
	ctx           context.Context // ends as it is deleted
	end           context.CancelFunc
	refreshing    sync.Mutex

	mu    sync.Mutex // guards the rest
	used  time.Time
	execs map[string]bool
}

const (
	callerOrigin = "the API's caller"
	maxExecs     = 64
)

// load returns the sandbox's config. ignored names the caller's settings that would have loosened it.
func (b *sandbox) load(o *operator) (_ *config.Config, ignored []string, err error) {
	c, err := o.load(b.workspace)
	if err != nil {
		return nil, nil, brokenConfig(err)
	}
	if c.Workspace != b.workspace {
		return nil, nil, failf(http.StatusConflict,
			"%s has been replaced with a link; put the folder back", b.workspace)
	}
	if len(b.settings) == 0 {
		return c, nil, nil
	}
	layer, err := b.settings.layer(c, callerOrigin)
	if err == nil {
		c, ignored, err = c.Narrowed(layer)
	}
	if err != nil {
		return nil, nil, &failure{http.StatusBadRequest, err}
	}
	return c, ignored, nil
}

// refresh loads the policy anew, gives it to the sandbox for its next command, and returns it.
func (b *sandbox) refresh(o *operator) (*cordon.Policy, error) {
	b.refreshing.Lock()
	defer b.refreshing.Unlock()
	c, _, err := b.load(o)
	if err == nil && !c.SameSettings(config.Unwrap(b.warm.Policy())) {
		b.warm.SetPolicy(config.Wrap[cordon.Policy](c))
	}
	return b.warm.Policy(), err
}

func (b *sandbox) endIfIdle(limit time.Duration) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.execs) == 0 && time.Since(b.used) > limit {
		b.end()
	}
	return b.ctx.Err() != nil
}

// enter notes that a command is running, until leave is called.
func (b *sandbox) enter(exec string) (leave func(), err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.execs) >= maxExecs {
		return nil, failf(http.StatusTooManyRequests,
			"the sandbox is running %d commands already; wait for one, or cancel it", maxExecs)
	}
	b.execs[exec] = true
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.execs, exec)
		b.used = time.Now()
	}, nil
}

type sandboxView struct {
	ID        string        `json:"id"`
	Workspace string        `json:"workspace"`
	Settings  settingValues `json:"settings"`
	Created   time.Time     `json:"created"`
	Used      time.Time     `json:"used"`
	Execs     []string      `json:"execs"`
	Warnings  []string      `json:"warnings"`
}

func (b *sandbox) view() sandboxView {
	b.mu.Lock()
	defer b.mu.Unlock()
	return sandboxView{
		ID: b.id, Workspace: b.workspace, Settings: b.settings, Created: b.created.UTC(), Used: b.used.UTC(),
		Execs: orEmpty(slices.Sorted(maps.Keys(b.execs))), Warnings: orEmpty(b.warm.Warnings()),
	}
}

func (s *Server) createSandbox(w http.ResponseWriter, r *request) (err error) {
	var body struct {
		Workspace string        `json:"workspace"`
		Settings  settingValues `json:"settings"`
	}
	if err := readJSON(w, r, &body); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			s.sandboxes.count.Add(-1)
		}
	}()
	if s.sandboxes.count.Add(1) > int64(s.options.MaxSandboxes) {
		return failf(http.StatusTooManyRequests,
			"there are %d sandboxes already; delete one, or raise --max-sandboxes", s.options.MaxSandboxes)
	}
	now := time.Now()
	box := &sandbox{id: newID(), settings: settingValues{}, created: now, used: now, execs: map[string]bool{}}
	maps.Copy(box.settings, body.Settings)
	maps.DeleteFunc(box.settings, func(_ string, v values) bool { return v == nil })
	if box.workspace, err = s.workspaceNamed(body.Workspace); err != nil {
		return err
	}
	c, ignored, err := box.load(&s.operator)
	if err != nil {
		return err
	}
	if len(ignored) > 0 {
		return failf(http.StatusForbidden,
			"%s would loosen the operator's policy; a caller can only tighten it", strings.Join(ignored, ", "))
	}
	if box.warm, err = cordon.NewSandbox(config.Wrap[cordon.Policy](c)); err != nil {
		return err
	}
	box.ctx, box.end = context.WithCancel(context.Background())
	s.sandboxes.put(box.id, box)
	if r.Context().Err() != nil { // nobody will learn its id, or the server is ending
		s.remove(box)
		return nil
	}
	s.events.publish(event{Type: "create", Sandbox: box.id})
	w.Header().Set("Location", "/v1/sandboxes/"+box.id)
	return reply(w, http.StatusCreated, box.view())
}

func (s *Server) remove(box *sandbox) {
	box.end()
	_ = box.warm.Close()
	if s.sandboxes.drop(box.id) {
		s.sandboxes.count.Add(-1)
		s.events.publish(event{Type: "delete", Sandbox: box.id})
	}
}

func (s *Server) sandboxOf(r *request) (*sandbox, error) {
	if box, found := s.sandboxes.get(r.PathValue("id")); found {
		box.mu.Lock()
		defer box.mu.Unlock()
		box.used = time.Now()
		if box.ctx.Err() == nil {
			return box, nil
		}
	}
	text := "there is no such sandbox; it may have been deleted"
	if s.options.Idle > 0 {
		text += fmt.Sprintf(", or idle for %v", s.options.Idle)
	}
	return nil, &failure{http.StatusNotFound, errors.New(text)}
}

// policyOf is sandboxOf for a request that acts under the policy.
func (s *Server) policyOf(r *request) (*sandbox, *cordon.Policy, error) {
	box, err := s.sandboxOf(r)
	if err != nil {
		return nil, nil, err
	}
	p, err := box.refresh(&s.operator)
	return box, p, err
}

func (s *Server) listSandboxes(w http.ResponseWriter, _ *request) error {
	views := []sandboxView{}
	for _, box := range s.sandboxes.list() {
		views = append(views, box.view())
	}
	slices.SortFunc(views, func(a, b sandboxView) int { return a.Created.Compare(b.Created) })
	return reply(w, http.StatusOK, map[string]any{"sandboxes": views})
}

func (s *Server) getSandbox(w http.ResponseWriter, r *request) error {
	box, err := s.sandboxOf(r)
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, box.view())
}

func (s *Server) getPolicy(w http.ResponseWriter, r *request) error {
	_, p, err := s.policyOf(r)
	if err != nil {
		return err
	}
	return reply(w, http.StatusOK, describe(p))
}

func (s *Server) deleteSandbox(w http.ResponseWriter, r *request) error {
	box, err := s.sandboxOf(r)
	if err == nil {
		s.remove(box)
		w.WriteHeader(http.StatusNoContent)
	}
	return err
}
