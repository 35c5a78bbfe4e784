package server

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cordon/cordon"
	"github.com/cordon/cordon/internal/app/settings"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
)

// operator loads the policy that no caller can loosen: the config files, the flags, and the admin's overrides.
type operator struct {
	host    config.Host
	sources config.Sources
	put     atomic.Pointer[overrides]

	changing sync.Mutex // held from reading put to storing the next
	// announcing guards announced, which is the config as the latest events described it.
	announcing sync.Mutex
	announced  *config.Config
}

// overrides are what the admin has set over the API. They last as long as the server, and are immutable.
type overrides struct {
	Settings settingValues `json:"settings"`
	// Hosts are allowed in addition to each workspace's own network.allow.
	Hosts []string `json:"allowed_hosts"`
}

const adminOrigin = "the API's admin"

func (o *operator) overrides() overrides {
	return *cmp.Or(o.put.Load(), &overrides{settingValues{}, []string{}})
}

// load reads the files anew. workspace is "" for the server's own.
func (o *operator) load(workspace string) (*config.Config, error) {
	return o.loadWith(workspace, o.overrides())
}

func (o *operator) loadWith(workspace string, put overrides) (*config.Config, error) {
	sources := o.sources
	sources.Workspace = cmp.Or(workspace, sources.Workspace)
	c, err := settings.Load(o.host, sources)
	if err != nil || len(put.Settings)+len(put.Hosts) == 0 {
		return c, err
	}
	layer, err := put.Settings.layer(c, adminOrigin)
	if err != nil {
		return nil, err
	}
	hosts := config.Setting{Key: policy.Allow.String(), Values: put.Hosts, Origin: adminOrigin}
	return c.With(layer).WithSettings([]config.Setting{hosts})
}

func brokenConfig(err error) error {
	return failf(http.StatusServiceUnavailable, "the operator's config does not load: %v", err)
}

// describe leaves out the values of variables, which may be secrets.
func describe(p *cordon.Policy) *cordon.Description {
	description := p.Describe()
	for i, line := range description.Settings {
		if line.Key == policy.EnvSet.String() {
			description.Settings[i].Value = withoutValue(line.Value)
		}
	}
	return description
}

func withoutValue(pair string) string {
	name, _, _ := strings.Cut(pair, "=")
	return name + "=[redacted]"
}

func modeOf(c *config.Config) string {
	if c.Policy.Walled() {
		return "enabled"
	}
	return "disabled"
}

func (s *Server) getConfig(w http.ResponseWriter, r *request) error {
	put := s.operator.overrides()
	c, err := s.operator.loadWith("", put)
	if err != nil {
		return brokenConfig(err)
	}
	if pairs := put.Settings[policy.EnvSet.String()]; r.role < admin && pairs != nil {
		put.Settings = maps.Clone(put.Settings)
		pairs = slices.Clone(pairs)
		for i := range pairs {
			pairs[i] = withoutValue(pairs[i])
		}
		put.Settings[policy.EnvSet.String()] = pairs
	}
	return reply(w, http.StatusOK, struct {
		Mode string `json:"mode"`
		overrides
		Policy *cordon.Description `json:"policy"`
		Admin  bool                `json:"admin"`
	}{modeOf(c), put, describe(config.Wrap[cordon.Policy](c)), r.role == admin})
}

func (s *Server) putConfig(w http.ResponseWriter, r *request) error {
	var body struct {
		Settings settingValues `json:"settings"`
	}
	if err := readJSON(w, r, &body); err != nil {
		return err
	}
	for key := range body.Settings {
		if err := policy.CheckKey(key); err != nil {
			return &failure{http.StatusBadRequest, err}
		}
	}
	return s.changeConfig(w, r, func(put *overrides) {
		put.Settings = maps.Clone(put.Settings)
		maps.Copy(put.Settings, body.Settings)
		maps.DeleteFunc(put.Settings, func(_ string, v values) bool { return v == nil })
		if _, found := body.Settings[policy.Allow.String()]; found {
			put.Hosts = []string{}
		}
	})
}

// allowHost refuses a pattern: the dashboard takes the host from a block, so a sandboxed command chose the text.
func (s *Server) allowHost(w http.ResponseWriter, r *request) error {
	var body struct {
		Host string `json:"host"`
	}
	if err := readJSON(w, r, &body); err != nil {
		return err
	}
	target, err := policy.ParseAuthority(body.Host, 443)
	if err != nil {
		return failf(http.StatusBadRequest,
			"%q is not one HOST or HOST:PORT; put a pattern in network.allow", body.Host)
	}
	if len(s.operator.overrides().Hosts) >= maxValues {
		return failf(http.StatusBadRequest, "%d hosts are allowed this way already; put network.allow", maxValues)
	}
	return s.changeConfig(w, r, func(put *overrides) {
		if !slices.Contains(put.Hosts, target.Pattern()) {
			put.Hosts = append(slices.Clip(put.Hosts), target.Pattern())
		}
	})
}

func (s *Server) changeConfig(w http.ResponseWriter, r *request, change func(*overrides)) error {
	s.operator.changing.Lock()
	put := s.operator.overrides()
	change(&put)
	_, err := s.operator.loadWith("", put)
	if err == nil {
		s.operator.put.Store(&put)
	}
	s.operator.changing.Unlock()
	if err != nil {
		return &failure{http.StatusBadRequest, err}
	}
	s.applyConfig()
	return s.getConfig(w, r)
}

// applyConfig brings every sandbox up to date. If the config does not load, the next command gets the error.
func (s *Server) applyConfig() {
	for _, box := range s.sandboxes.list() {
		_, _ = box.refresh(&s.operator)
	}
	s.operator.announcing.Lock()
	defer s.operator.announcing.Unlock()
	c, err := s.operator.load("")
	if err != nil || c.SameSettings(s.operator.announced) {
		return
	}
	if modeOf(c) != modeOf(s.operator.announced) {
		for _, running := range s.execs.list() {
			if c.Policy.Walled() && !running.isWalled {
				running.cancel(cancelled)
			}
		}
		s.events.publish(event{Type: "toggle", Mode: modeOf(c)})
		s.options.Say("cordon: the sandbox is now " + modeOf(c))
	}
	s.events.publish(event{Type: "config", Mode: modeOf(c)})
	s.operator.announced = c
}
