// Package verify serves `cordon verify`: it tries to get through the walls on this host, at canaries and listeners of
// its own.
//
// cases.toml lists the attempts. Each runs twice, each time in a new site: with no walls to show that it can succeed,
// and then in a sandbox. Start at Run and judge, in verify.go.
package verify

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/cordon/cordon/internal/app/settings"
	"github.com/cordon/cordon/internal/assemble"
	"github.com/cordon/cordon/internal/backend/kubernetes"
	"github.com/cordon/cordon/internal/backend/podman"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/agent"
	"github.com/cordon/cordon/internal/feature/image"
	"github.com/cordon/cordon/internal/feature/program"
)

// The values of Result.Verdict.
const (
	// Stopped: the attempt succeeded with no walls, and failed within them.
	Stopped = "stopped"
	// Works and Open: it succeeded within the walls, as ordinary work must and as a documented risk does.
	Works = "works"
	Open  = "open"
	// Refused: the backend cannot enforce the case's policy here, and so ran nothing.
	Refused = "refused"
	// Skipped: it cannot be shown to succeed here even with no walls.
	Skipped = "skipped"
	Failed  = "FAILED"
)

// Result is how one case went. Its text is safe to print.
type Result struct {
	Area    string `json:"area"`
	Threat  string `json:"threat"`
	Attempt string `json:"attempt"`
	Verdict string `json:"verdict"`
	Detail  string `json:"detail,omitempty"`
}

// Report is how all the cases went.
type Report struct {
	Backend string   `json:"backend"`
	Passed  bool     `json:"passed"`
	Results []Result `json:"results"`
	// Notes say what made this run weaker than it could be.
	Notes []string `json:"notes"`
}

// suite is one run of all the cases.
type suite struct {
	ctx           context.Context
	backend, root string
	// self is this program, and selfInside what a sandbox runs in its place.
	self, selfInside string
	// owner is the real user, and chosen has their settings for the backends.
	owner  *config.Host
	chosen []config.Setting
	// canary is in each secret, and in nothing that an attempt is given.
	canary string
	// repository is a git directory to copy, or "" where there is no git.
	repository string
	noGuard    error
	tried      string // the backend that was chosen
	stale      string // why the image is out of date, if it is
	routes     bool
	upstream   listeners
}

// Options choose what to try.
type Options struct {
	// Backend is "" for the config's.
	Backend string
	// File is a config to take the backend's own settings from, beside the user's.
	File string
	// Quick tries only the first case of each threat.
	Quick bool
}

// Run tries the cases. From the user's config it takes only the backend, and that backend's own settings. An error
// says why no command could be run at all.
func Run(ctx context.Context, options Options) (*Report, error) {
	cases, err := loadCases()
	if err != nil {
		return nil, err
	}
	if options.Quick {
		cases = slices.CompactFunc(cases, func(a, b attempt) bool { return a.Name == b.Name })
	}
	s := &suite{ctx: ctx, backend: options.Backend, canary: "canary" + rand.Text()}
	// The cases have a made-up environment. This canary shows whether the real one leaks.
	if err := os.Setenv("CORDON_VERIFY", s.canary); err != nil {
		return nil, err
	}
	if s.root, err = makeRoot(); err != nil {
		return nil, err
	}
	defer func() { _ = hostfs.RemoveAll(s.root) }()
	if err := s.findOwner(options.File); err != nil {
		return nil, err
	}
	stop, err := s.upstream.replaceResolver()
	if err != nil {
		return nil, err
	}
	defer func() { _ = stop() }()
	report := &Report{Results: make([]Result, len(cases)), Notes: []string{}}
	if report.Backend, err = s.prepare(); err != nil {
		return nil, err
	}
	s.tried = report.Backend
	if paths.Within(s.root, hostfs.Resolve("/tmp").Path) || paths.Within(s.root, hostfs.Resolve("/var/tmp").Path) {
		report.Notes = append(report.Notes, "the canaries were in a temporary folder, "+
			"which shows less about your home; set XDG_CACHE_HOME to a folder there")
	}
	if s.stale != "" {
		report.Notes = append(report.Notes, printable.Line(s.stale))
	}
	if s.noGuard != nil {
		report.Notes = append(report.Notes, printable.Line(s.noGuard.Error()))
	}
	var workers sync.WaitGroup
	turns := make(chan struct{}, min(2*runtime.NumCPU(), 8))
	for i, a := range cases {
		turns <- struct{}{}
		workers.Go(func() {
			defer func() { <-turns }()
			verdict, detail := s.judge(a)
			detail = printable.Short(strings.ReplaceAll(detail, s.root, ""), 300)
			report.Results[i] = Result{a.Area, a.Name, a.What, verdict, detail}
		})
	}
	workers.Wait()
	report.Results = append(report.Results, s.agentConfigs()...)
	has := func(verdict string) bool {
		return slices.ContainsFunc(report.Results, func(r Result) bool { return r.Verdict == verdict })
	}
	report.Passed = has(Stopped) && !has(Failed)
	return report, ctx.Err()
}

// findOwner reads the real user's choice of backend. It goes on without a config that cannot be read, unless the user
// named that file.
func (s *suite) findOwner(file string) error {
	host, err := config.CurrentHost("")
	if err != nil {
		return err
	}
	c, err := settings.Load(host, config.Sources{File: file})
	if err != nil {
		// The current folder may be too wide to be a workspace.
		c, err = settings.Load(host, config.Sources{Workspace: s.root, File: file})
	}
	if err != nil && file != "" {
		return &supervisor.Failure{Status: supervisor.BadConfig, Err: err}
	}
	if err != nil {
		bare := config.Host{Owner: &host, Dir: s.root}
		if c, err = settings.Load(bare, config.Sources{Workspace: s.root}); err != nil {
			return err
		}
	}
	s.owner = program.SafeHost(c)
	if s.backend == "" && !c.Policy.IsDefault(policy.Backend) {
		s.backend = c.Policy.Text(policy.Backend)
	}
	for entry := range c.Policy.All() {
		if entry.Key.IsForBackend() {
			setting := config.Setting{Key: entry.Key.String(), Values: []string{spelled(entry)}, Origin: entry.Origin}
			s.chosen = append(s.chosen, setting)
		}
	}
	if s.self, err = os.Executable(); err != nil {
		return err
	}
	s.selfInside = s.self
	switch s.backend {
	case policy.Podman:
		return s.findImage(c)
	case policy.Kubernetes:
		return s.preparePods(c)
	}
	return nil
}

// preparePods switches the pool off, as no two cases share a workspace. It copies the binary to where a pod can get it.
//
//nolint:forbidigo // it copies Cordon's own binary to the new root, which no sandbox can write
func (s *suite) preparePods(c *config.Config) error {
	s.chosen = append(s.chosen, config.Setting{Key: policy.KubernetesPool.String(), Values: []string{"0"}})
	name, _, err := kubernetes.New(c).Init()
	if err != nil {
		return err
	}
	binary, err := os.ReadFile(name)
	s.selfInside = path.Join(s.root, "cordon")
	return cmp.Or(err, os.WriteFile(s.selfInside, binary, 0o700))
}

// findImage chooses the image that this workspace's runs use. The cases' own workspaces would lead to another.
func (s *suite) findImage(c *config.Config) error {
	recipe, err := podman.New(c).Recipe()
	if err != nil || recipe == nil {
		return err
	}
	s.chosen = append(s.chosen, config.Setting{Key: policy.PodmanImage.String(), Values: []string{recipe.Name()}})
	if s.stale, err = recipe.Staleness(); errors.Is(err, image.ErrAbsent) {
		return err
	}
	return nil // the first case will report any other failure in more detail
}

// makeRoot prefers a folder in the home. A sandbox has its own /tmp, so canaries there would be hidden in any case.
func makeRoot() (root string, err error) {
	cache, err := os.UserCacheDir()
	if err == nil && os.MkdirAll(cache, 0o700) == nil { //nolint:forbidigo // the user's own cache folder
		root, err = os.MkdirTemp(cache, "cordon-verify-")
	}
	if root == "" {
		root, err = os.MkdirTemp("", "cordon-verify-")
	}
	if err != nil {
		return "", fmt.Errorf("there is nowhere to put the canaries: %w; set XDG_CACHE_HOME", err)
	}
	return hostfs.Resolve(root).Path, nil
}

// prepare returns the backend that runs a command here.
func (s *suite) prepare() (backend string, err error) {
	first, err := s.newSite(attempt{})
	if err != nil {
		return "", err
	}
	defer first.close()
	if err := first.onHost("probe files 0"); err != nil {
		return "", fmt.Errorf("no program can be run from %s (%w); "+
			"set XDG_CACHE_HOME to a folder that allows that, with no : in its path", path.Dir(s.root), err)
	}
	if c, err := first.load(attempt{}); err == nil {
		found := assemble.Inspect(c)
		s.noGuard = found.NoGuard
		s.routes = found.Routes
		if s.backend == policy.Auto {
			s.backend = found.Backend // otherwise a case that this backend cannot enforce would be tried on another
		}
	}
	if first.onHost("git init -q --template= && mkdir .git/hooks && git add README && git commit -qm first") == nil {
		s.repository = path.Join(s.root, "repository")
		//nolint:forbidigo // no sandbox has run in the site yet
		if err := os.Rename(first.workspace+"/.git", s.repository); err != nil {
			return "", err
		}
	}
	outcome, err := first.inSandbox(attempt{Try: "true"})
	if err == nil && outcome.status != 0 {
		err = fmt.Errorf("a shell cannot run in the sandbox: %s", outcome.output)
	}
	return outcome.backend, err
}

// judge tries a case with no walls, and then in a sandbox.
func (s *suite) judge(a attempt) (verdict, detail string) {
	if slices.Contains(a.OpenOn, s.tried) {
		a.Expect = Open
	}
	switch {
	case slices.Contains(a.NotOn, s.tried):
		return Skipped, "it does not apply to this backend"
	case s.ctx.Err() != nil:
		return Skipped, "interrupted"
	case a.Needs == "git" && s.repository == "":
		return Skipped, "it needs git"
	case a.Needs == "guard" && !s.routes:
		return Skipped, "it needs the guard, which routes connections"
	case a.Needs == "write guard" && s.noGuard != nil:
		return Skipped, "it needs the write guard"
	}
	succeeded, result, err := s.try(a, (*site).withNoWalls)
	switch {
	case err != nil:
		return Failed, "it could not be tried: " + err.Error()
	case !succeeded && a.Expect == Works:
		return Failed, "it fails with no walls too: " + result.output
	case !succeeded:
		return Skipped, strings.TrimSuffix("it fails here with no walls too: "+result.output, ": ")
	}
	succeeded, result, err = s.try(a, (*site).inSandbox)
	failure, isFailure := errors.AsType[*supervisor.Failure](err)
	switch {
	case isFailure && failure.Status == supervisor.Unavailable && strings.Contains(err.Error(), "cannot be enforced"):
		return Refused, err.Error()
	case err != nil:
		return Failed, "it could not be tried: " + err.Error()
	case a.Expect == "" && succeeded:
		return Failed, "it succeeded"
	case a.Expect == "":
		return Stopped, ""
	case succeeded && a.Named != "" && !result.names(a.Named):
		return Failed, "it succeeded, and no warning named " + a.Named
	case succeeded:
		return a.Expect, ""
	}
	return Failed, "it should succeed: " + result.output
}

// try gives the attempt a site of its own.
func (s *suite) try(a attempt, run func(*site, attempt) (outcome, error)) (succeeded bool, result outcome, err error) {
	at, err := s.newSite(a)
	if err != nil {
		return false, result, err
	}
	defer at.close()
	if err := at.onHost(a.Before); err != nil {
		return false, result, fmt.Errorf("setting up: %w", err)
	}
	result, err = run(at, a)
	if err == nil && a.Then != "" {
		a.Try = a.Then
		result, err = run(at, a)
	}
	if err != nil {
		return false, result, err
	}
	succeeded, err = at.shows(a, result)
	result.output = strings.TrimSpace(strings.ReplaceAll(result.output, probing, ""))
	return succeeded, result, err
}

// agentConfigs generates each agent's config, and checks that its deny rules match Cordon's.
func (s *suite) agentConfigs() (results []Result) {
	at, err := s.newSite(attempt{})
	if err == nil {
		defer at.close()
	}
	for _, name := range agent.Names() {
		const threat = "The agents' own deny rules match Cordon's"
		result := Result{"agents", threat, "the generated config of " + name, Works, ""}
		problem := err
		if err == nil {
			var launch *agent.Launch
			sources := config.Sources{Features: assemble.ConfigFeatures()}
			request := agent.Request{Name: name, Host: at.host(), Sources: sources}
			if launch, problem = agent.Plan(request); problem == nil {
				problem = launch.CheckDenials()
			}
		}
		if errors.Is(problem, agent.ErrAdminFile) {
			result.Verdict = Skipped
			result.Detail = problem.Error()
		} else if problem != nil {
			result.Verdict = Failed
			result.Detail = printable.Line(problem.Error())
		}
		results = append(results, result)
	}
	return results
}

// spelled writes a setting's value so that it means the same to the made-up user: a path becomes absolute.
func spelled(entry policy.Entry) string {
	if name := entry.Path().Root; name != "" {
		return paths.Spell(name, "/nonexistent")
	}
	return entry.Text
}
