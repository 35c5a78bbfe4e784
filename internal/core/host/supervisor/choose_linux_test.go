package supervisor_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/backend/native"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// catalog has these backends, and tries them in this order. The usual one is called "native".
type catalog []backend.Backend

func (k catalog) Names() []string {
	names := []string{policy.Native}
	for _, b := range k {
		names = append(names, b.Name())
	}
	return names
}

func (k catalog) Named(_ *config.Config, name string) backend.Backend {
	return k[slices.IndexFunc(k, func(b backend.Backend) bool { return b.Name() == name })]
}

func (k catalog) Automatic(*config.Config) []backend.Backend { return k }

// fake is the native backend with other traits, and failures on demand.
type fake struct {
	native.Backend
	name string
	// isLate makes it start after the plan, as all but the native backend do.
	isLate  bool
	noGuard error
	refuses map[policy.Key]string
	// onStart, if it is set, may fail a start, or answer for it. The plan is a probe's if its IsTrial is set.
	onStart func(plan *layout.Plan) (*initproc.Process, error)

	starts int // not counting probes
	init   *initproc.Process
}

func (f *fake) Name() string                   { return f.name }
func (f *fake) StartsEarly() bool              { return !f.isLate }
func (f *fake) NoGuard() error                 { return f.noGuard }
func (f *fake) Refuses() map[policy.Key]string { return f.refuses }
func (f *fake) Diagnose(cause error) error     { return cause }

func (f *fake) Start(plan *layout.Plan) (_ *initproc.Process, err error) {
	if plan == nil || !plan.IsTrial {
		f.starts++
	}
	if f.onStart != nil {
		if init, err := f.onStart(plan); init != nil || err != nil {
			return init, err
		}
	}
	f.init, err = f.Backend.Start(nil)
	return f.init, err
}

func always(err error) func(*layout.Plan) (*initproc.Process, error) {
	return func(*layout.Plan) (*initproc.Process, error) { return nil, err }
}

// unlessProbed fails as a backend does because of a workspace.
func unlessProbed(err error) func(*layout.Plan) (*initproc.Process, error) {
	return func(plan *layout.Plan) (*initproc.Process, error) {
		if plan.IsTrial {
			return nil, nil
		}
		return nil, err
	}
}

// failedInit returns an init whose only message is that it has failed.
func failedInit(reason link.FailReason) (*initproc.Process, error) {
	ends, err := link.SocketPair()
	if err != nil {
		return nil, err
	}
	far := link.NewConn(ends[1], link.MaxToInit)
	end := func() { _ = far.Close() }
	near := link.NewConn(ends[0], link.MaxToSupervisor)
	return initproc.New(near, end, end), far.Send(link.NewFailed(reason, "as the test asks"))
}

func answering(reason link.FailReason) func(*layout.Plan) (*initproc.Process, error) {
	return func(*layout.Plan) (*initproc.Process, error) { return failedInit(reason) }
}

var errTest = errors.New("as the test asks")

func TestOnlyAHostsLackLeadsToTheFallback(t *testing.T) {
	needWalls(t)
	for _, c := range []struct {
		name      string
		backend   fake
		fallsBack bool
	}{
		{"namespaces are barred", fake{onStart: always(syscall.EPERM)}, true},
		{"init says that the host lacks something", fake{onStart: answering(link.FailHost)}, true},
		{"a probe fails too", fake{isLate: true, onStart: always(errTest)}, true},
		{"only this workspace fails", fake{isLate: true, onStart: unlessProbed(errTest)}, false},
		{"no process is left", fake{onStart: always(syscall.EAGAIN)}, false},
		{"no memory is left", fake{isLate: true, onStart: always(syscall.ENOMEM)}, false},
		{"no descriptor is left", fake{onStart: always(syscall.EMFILE)}, false},
		{"the backend forbids it", fake{isLate: true, onStart: always(backend.NoFallbackError{Err: errTest})}, false},
		{"a mount fails", fake{onStart: answering(link.FailSetup)}, false},
		{"the plan stays outdated", fake{isLate: true, onStart: always(backend.ErrOutdated)}, false},
		{"the guard never runs", fake{onStart: answering(link.FailGuard)}, false},
		{"a key is refused", fake{refuses: map[policy.Key]string{policy.NoFile: "no"}}, false},
	} {
		for _, isAllowed := range []bool{true, false} {
			t.Run(fmt.Sprint(c.name, "/", isAllowed), func(t *testing.T) {
				s := newSite(t, fmt.Sprint("fallback = ", isAllowed), "limits.nofile = 500")
				b := c.backend
				b.name = policy.Native
				s.supervisor.Backends = catalog{&b}
				result, err := s.supervisor.Complete(s.request("touch", s.root+"/outside/made"))
				want := c.fallsBack && isAllowed
				if s.has("outside/made") != want || s.wasWarned("NO sandbox") != want || (err == nil) != want {
					t.Error(result, err, s.warnings)
				}
				if records := s.records(); len(records) > 1 || (want && records[0].Backend != policy.None) {
					t.Error("each attempt has left a record:", records)
				}
			})
		}
	}
}

func TestAWarmSandboxHasNoFallback(t *testing.T) {
	s := newSite(t, "fallback = true")
	s.supervisor.Backends = catalog{&fake{name: policy.Native}}
	request := s.request("true")
	request.Purpose = supervisor.Warm
	var tried []string
	err := s.supervisor.TryBackends(request, func(sandbox *supervisor.Sandbox) error {
		tried = append(tried, sandbox.BackendName())
		return supervisor.ErrHostLacks
	})
	if !errors.Is(err, supervisor.ErrHostLacks) || !slices.Equal(tried, []string{policy.Native}) {
		t.Error(err, tried)
	}
}

func TestWhichBackendIsNext(t *testing.T) {
	needWalls(t)
	unfit := map[policy.Key]string{policy.NoFile: "it has no such limit"}
	absent := func(name string) *fake { return &fake{name: name, onStart: always(errors.New("no " + name))} }
	for _, c := range []struct {
		name     string
		backends catalog
		// want is the backend that runs the command, or else part of the error.
		want string
	}{
		{"the first that works", catalog{absent("native"), &fake{name: "bwrap"}}, "bwrap"},
		{"unfit, before the usual", catalog{&fake{name: "gvisor", refuses: unfit}, &fake{name: "native"}}, "native"},
		{"unfit, and the usual", catalog{&fake{name: "native", refuses: unfit}, &fake{name: "bwrap"}}, "no such limit"},
		{"all absent", catalog{absent("gvisor"), absent("native"), absent("bwrap")}, "made: no native"},
		{
			"another failure",
			catalog{&fake{name: "native", onStart: answering(link.FailSetup)}, &fake{name: "bwrap"}},
			"as the test asks",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newSite(t, "limits.nofile = 500")
			s.supervisor.Backends = c.backends
			result, err := s.supervisor.Complete(s.request("true"))
			if result.Backend != c.want && (err == nil || !strings.Contains(err.Error(), c.want)) {
				t.Error(result, err)
			}
		})
	}
}

// guardless is a backend on a host that cannot run the guard.
func guardless() *fake {
	return &fake{name: policy.Native, isLate: true, onStart: func(plan *layout.Plan) (*initproc.Process, error) {
		if plan.Guarded {
			return failedInit(link.FailGuard)
		}
		return nil, nil
	}}
}

func TestARunGoesWithoutTheGuardOnlyIfItCan(t *testing.T) {
	needWalls(t)
	s := newSite(t)
	b := guardless()
	s.supervisor.Backends = catalog{b}
	s.mustRun(s.script("touch made " + s.root + "/outside/made"))
	if b.starts != 2 || !s.has("ws/made") || s.has("outside/made") || len(s.records()) != 1 {
		t.Error(b.starts, s.records())
	}

	explained := s.request("true")
	explained.Explain = true
	_ = s.mustFail(explained, supervisor.Unavailable, "--explain needs the guard")
	if b.starts != 3 {
		t.Error("it was tried without the guard")
	}

	s = newSite(t, `commands.deny = ["rm"]`)
	b = &fake{name: policy.Native, noGuard: errTest}
	s.supervisor.Backends = catalog{b}
	_ = s.mustFail(s.request("true"), supervisor.Unavailable, "commands.deny and commands.allow cannot be enforced")
	if b.starts != 0 {
		t.Error("it was started")
	}
}

func TestAnOutdatedPlanIsMadeAgainOnce(t *testing.T) {
	needWalls(t)
	for failures, wantsError := range map[int]bool{1: false, 2: true} {
		s := newSite(t)
		b := &fake{name: policy.Native, isLate: true}
		b.onStart = func(*layout.Plan) (*initproc.Process, error) {
			if b.starts <= failures {
				return nil, backend.ErrOutdated
			}
			return nil, nil
		}
		s.supervisor.Backends = catalog{b}
		if _, err := s.supervisor.Complete(s.request("true")); (err != nil) != wantsError || b.starts != 2 {
			t.Error(failures, b.starts, err)
		}
	}
}

// builder is a backend whose image is absent until it is built.
type builder struct {
	fake
	recipeErr, buildErr error
	builds              int
}

var errNoImage = errors.New("no image")

func (b *builder) CheckRecipe() error            { return b.recipeErr }
func (b *builder) LacksImage(failure error) bool { return errors.Is(failure, errNoImage) }

func (b *builder) BuildImage() error {
	b.builds++
	if b.buildErr == nil {
		b.onStart = nil
	}
	return b.buildErr
}

func TestAnImageIsBuiltOnceAndNeverLeadsToTheFallback(t *testing.T) {
	needWalls(t)
	start := func(b *builder) *site {
		s := newSite(t, "fallback = true")
		b.fake = fake{name: policy.Native, isLate: true, onStart: always(errNoImage)}
		s.supervisor.Backends = catalog{b}
		return s
	}
	b := new(builder)
	s := start(b)
	if result := s.mustRun(s.request("true")); result.Backend != policy.Native || b.builds != 1 {
		t.Error(result, b.builds)
	}

	s = start(&builder{buildErr: &supervisor.Failure{Status: supervisor.BuildFailed, Err: errTest}})
	_ = s.mustFail(s.request("true"), supervisor.BuildFailed, errTest.Error())

	s = start(&builder{recipeErr: &supervisor.Refusal{Block: supervisor.Block{Category: "trust", What: "the lock"}}})
	_ = s.mustFail(s.request("true"), supervisor.Refused, "the lock")
	if len(s.blocks) != 1 {
		t.Error(s.blocks)
	}
}

func TestStartOrder(t *testing.T) {
	needWalls(t)
	s := newSite(t)
	var steps []string
	note := func(step string) {
		steps = append(steps, fmt.Sprintf("%s: %d records, ran %v", step, len(s.records()), s.has("ws/ran")))
	}
	openSecrets := s.supervisor.OpenSecrets
	s.supervisor.OpenSecrets = func(c *config.Config, b backend.Backend) (supervisor.Secrets, error) {
		note("plan")
		return openSecrets(c, b)
	}
	s.supervisor.ExpandPresets = func(c *config.Config) *config.Config {
		note("policy")
		return c
	}
	noteWalls := func(*layout.Plan) (*initproc.Process, error) {
		note("walls")
		return nil, nil
	}
	s.supervisor.Backends = catalog{&fake{name: policy.Native, isLate: true, onStart: noteWalls}}
	request := s.request("touch", "ran")
	request.Prepare = func() error {
		note("prepare")
		return nil
	}
	s.mustRun(request)
	note("end")
	want := []string{
		"policy: 0 records, ran false", "plan: 0 records, ran false", "prepare: 1 records, ran false",
		"walls: 1 records, ran false", "end: 1 records, ran true",
	}
	if !slices.Equal(steps, want) {
		t.Error(steps)
	}
}

// Each side waits for the other here, so the test hangs if they do not overlap.
func TestInitStartsWhileThePlanIsMade(t *testing.T) {
	needWalls(t)
	s := newSite(t)
	meeting := make(chan struct{})
	openSecrets := s.supervisor.OpenSecrets
	s.supervisor.OpenSecrets = func(c *config.Config, b backend.Backend) (supervisor.Secrets, error) {
		meeting <- struct{}{}
		return openSecrets(c, b)
	}
	meet := func(*layout.Plan) (*initproc.Process, error) {
		<-meeting
		return nil, nil
	}
	s.supervisor.Backends = catalog{&fake{name: policy.Native, onStart: meet}}
	s.mustRun(s.request("true"))
}
