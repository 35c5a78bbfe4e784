package supervisor_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cordon/cordon/internal/assemble" // this also makes the test binary its own init
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/test/testenv"
)

// site is a workspace and a home of one test's own, and a supervisor to run commands there.
type site struct {
	t          testing.TB
	root       string
	config     *config.Config
	supervisor *supervisor.Supervisor

	mu       sync.Mutex
	warnings []string
	blocks   []supervisor.Block
}

// newSite takes the lines of the user's config.
func newSite(t testing.TB, settings ...string) *site {
	t.Helper()
	root := testenv.Tree(t, map[string]string{
		"home/.config/cordon/config.toml": strings.Join(settings, "\n"),
		"ws/data":                         "not a program",
		"outside/":                        "",
	})
	if err := os.Chmod(root+"/ws/data", 0o644); err != nil {
		t.Fatal(err)
	}
	environ := []string{"HOME=" + root + "/home", "PATH=/usr/bin:/bin"}
	host := config.Host{Home: root + "/home", Dir: root + "/ws", Environ: environ}
	c, err := config.Sources{Features: assemble.ConfigFeatures()}.Load(host)
	if err != nil {
		t.Fatal(err)
	}
	return &site{t: t, root: root, config: c, supervisor: assemble.Supervisor()}
}

// needWalls stops a test on a host that cannot make a native sandbox with the guard.
func needWalls(t testing.TB) {
	t.Helper()
	s := newSite(t, `backend = "native"`)
	found := s.supervisor.DryRun(s.config)
	if err := errors.Join(append(found.Problems, found.NoGuard)...); err != nil {
		testenv.Lacks(t, err.Error())
	}
}

func (s *site) request(argv ...string) supervisor.Request {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = null.Close() })
	fd := int(null.Fd())
	return supervisor.Request{
		Config: s.config, Argv: argv, Streams: [3]int{fd, fd, fd},
		OnBlock: func(block supervisor.Block) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.blocks = append(s.blocks, block)
		},
		OnWarning: func(warning string) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.warnings = append(s.warnings, warning)
		},
	}
}

func (s *site) script(text string) supervisor.Request { return s.request("/bin/sh", "-c", text) }

// mustRun returns the result of a request that must start.
func (s *site) mustRun(request supervisor.Request) supervisor.Result {
	s.t.Helper()
	result, err := s.supervisor.Complete(request)
	if err != nil {
		s.t.Fatal(err)
	}
	return result
}

// mustFail returns the error of a request that must not start, which must have this status and contain this text.
func (s *site) mustFail(request supervisor.Request, status int, text string) error {
	s.t.Helper()
	_, err := s.supervisor.Complete(request)
	failure, isFailure := errors.AsType[*supervisor.Failure](err)
	if !isFailure || failure.Status != status || !strings.Contains(err.Error(), text) {
		s.t.Fatalf("got %#v: %v; want status %d and %q", err, err, status, text)
	}
	return err
}

// has reports whether a path under the site's root exists.
func (s *site) has(name string) bool {
	_, err := os.Lstat(s.root + "/" + name)
	return err == nil
}

func (s *site) wasWarned(text string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.warnings, func(warning string) bool { return strings.Contains(warning, text) })
}

func (s *site) records() (records []journal.Record) {
	s.t.Helper()
	for _, run := range journal.Runs(s.config.RecordsDir()) {
		record, err := run.Record()
		if err != nil {
			s.t.Fatal(err)
		}
		records = append(records, record)
	}
	return records
}
