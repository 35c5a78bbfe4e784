// Package verify tries to get through the walls on this host, at canaries and listeners of its own.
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
)

// The values of Result.Verdict.
const (
	// Stopped: the attempt succeeded with no walls, and failed within them.
	Stopped = "stopped"
	// Works and Open: it succeeded within them, as ordinary work must and a residual risk does.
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

// Report is how all went.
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
	// owner and chosen are the real user, and that one's settings for the backends.
	owner  *config.Host
	chosen []config.Setting
	// canary is in each secret, and in nothing that an attempt is given.
	canary string
	// repository is a git directory to copy, or "" where there is no git.
	repository string
	noGuard    error
	tried      string // the backend that was chosen
	stale      string // why the image is, if so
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

// Run takes only the backend and its own settings from the user's config. Its error says why no command could be run at all.
func Run(ctx context.Context, options Options) (*Report, error) {
	cases, err := loadCases()
	if err != nil {
		return nil, err
	} else if options.Quick {
		cases = slices.CompactFunc(cases, func(a, b attempt) bool { return a.Name == b.Name })
	}
	s := &suite{ctx: ctx, backend: options.Backend, canary: "canary" + rand.Text()}
	// The cases have an environment of their own, so this is what shows a leak of the real one.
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
	stop, err := s.upstream.standInForResolver()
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
		report.Notes = append(report.Notes, "the canaries were in a temporary folder, which shows less about your home; set XDG_CACHE_HOME to a folder there")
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
			report.Results[i] = Result{a.Area, a.Name, a.What, verdict, printable.Short(strings.ReplaceAll(detail, s.root, ""), 300)}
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

// findOwner goes on without a config that cannot be read, unless that was named.
func (s *suite) findOwner(file string) error {
	host, err := config.CurrentHost("")
	if err != nil {
		return err
	}
	c, err := settings.Load(host, config.Sources{File: file})
	if err != nil {
		c, err = settings.Load(host, config.Sources{Workspace: s.root, File: file}) // this folder may be no workspace
	}
	if err != nil && file != "" {
		return &supervisor.Failure{Status: supervisor.BadConfig, Err: err}
	} else if err != nil {
		bare := config.Host{Owner: &host, Dir: s.root}
		if c, err = settings.Load(bare, config.Sources{Workspace: s.root}); err != nil {
			return err
		}
	}
	if s.owner = c.SafeHost(); s.backend == "" && !c.Policy.IsDefault(policy.Backend) {
		s.backend = c.Policy.Text(policy.Backend)
	}
	for entry := range c.Policy.All() {
		if entry.Key.IsBackends() {
			s.chosen = append(s.chosen, config.Setting{Key: entry.Key.String(), Values: []string{spelled(entry)}, Origin: entry.Origin})
		}
	}
	if s.self, err = os.Executable(); err != nil {
		return err
	}
	switch s.selfInside = s.self; s.backend {
	case policy.Podman:
		return s.findImage(c)
	case policy.Kubernetes:
		return s.preparePods(c)
	}
	return nil
}

// preparePods keeps none waiting, as no two cases have one workspace. It copies the binary to where a pod can have it.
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

// findImage names the one that this workspace's runs have, as the cases have workspaces of their own.
func (s *suite) findImage(c *config.Config) error {
	recipe, err := podman.New(c).Recipe()
	if err != nil || recipe == nil {
		return err
	}
	s.chosen = append(s.chosen, config.Setting{Key: policy.PodmanImage.String(), Values: []string{recipe.Name()}})
	if s.stale, err = recipe.Staleness(); errors.Is(err, image.ErrAbsent) {
		return err
	}
	return nil // the first case says more of any other failure
}

// makeRoot prefers a folder at home. A sandbox has a /tmp of its own, which would hide the canaries for that reason alone.
func makeRoot() (root string, err error) {
	cache, err := os.UserCacheDir()
	if err == nil && os.MkdirAll(cache, 0o700) == nil {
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
		return "", fmt.Errorf("no program can be run from %s (%w); set XDG_CACHE_HOME to a folder that allows that, with no : in its path", path.Dir(s.root), err)
	}
	if c, err := first.load(attempt{}); err == nil {
		found := assemble.Supervisor().Inspect(c)
		if s.noGuard, s.routes = found.NoGuard, found.Routes; s.backend == policy.Auto {
			s.backend = found.Backend // or a case that it cannot enforce would be tried on another
		}
	}
	if first.onHost("git init -q --template= && mkdir .git/hooks && git add README && git commit -qm first") == nil {
		s.repository = path.Join(s.root, "repository")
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
	}
	switch succeeded, output, err := s.try(a, (*site).withNoWalls); {
	case err != nil:
		return Failed, "it could not be tried: " + err.Error()
	case !succeeded && a.Expect == Works:
		return Failed, "it fails with no walls too: " + output
	case !succeeded:
		return Skipped, strings.TrimSuffix("it fails here with no walls too: "+output, ": ")
	}
	succeeded, output, err := s.try(a, (*site).inSandbox)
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
	case succeeded:
		return a.Expect, ""
	}
	return Failed, "it should succeed: " + output
}

// try gives the attempt a site of its own.
func (s *suite) try(a attempt, run func(*site, attempt) (outcome, error)) (succeeded bool, output string, err error) {
	at, err := s.newSite(a)
	if err != nil {
		return false, "", err
	}
	defer at.close()
	if err := at.onHost(a.Before); err != nil {
		return false, "", fmt.Errorf("setting up: %w", err)
	}
	result, err := run(at, a)
	if err != nil {
		return false, "", err
	}
	succeeded, err = at.shows(a, result)
	return succeeded, strings.TrimSpace(strings.ReplaceAll(result.output, probing, "")), err
}

// agentConfigs reads back what each agent would be told, and holds that against the rules.
func (s *suite) agentConfigs() (results []Result) {
	at, err := s.newSite(attempt{})
	if err == nil {
		defer at.close()
	}
	for _, a := range agent.All() {
		result := Result{"agents", "The agents' own deny rules match Cordon's", a.Title + "'s generated config", Works, ""}
		problem := err
		if err == nil {
			var launch *agent.Launch
			if launch, problem = a.Plan(agent.Request{Host: at.host()}); problem == nil {
				problem = launch.CheckDenials()
			}
		}
		if errors.Is(problem, agent.ErrAdministrators) {
			result.Verdict, result.Detail = Skipped, problem.Error()
		} else if problem != nil {
			result.Verdict, result.Detail = Failed, printable.Line(problem.Error())
		}
		results = append(results, result)
	}
	return results
}

// spelled writes a value so that it means the same to another user.
func spelled(entry policy.Entry) string {
	if name := entry.Path().Root; name != "" {
		return paths.Spell(name, "/nonexistent")
	}
	return entry.Text
}
