// Package images serves `cordon build` and `cordon lock`, which make the images that podman and microVMs run.
//
// Build and Lock check the options and return a Job, which does the long work.
package images

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/cordon/cordon/internal/app/console"
	"github.com/cordon/cordon/internal/app/exit"
	"github.com/cordon/cordon/internal/app/settings"
	"github.com/cordon/cordon/internal/assemble"
	"github.com/cordon/cordon/internal/backend/microvm/vmimage"
	"github.com/cordon/cordon/internal/backend/podman"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/feature/image"
)

// Backends returns the names of the backends that have an image.
func Backends() []string { return []string{policy.Podman, policy.MicroVM} }

// Options are the flags of build and lock.
type Options struct {
	Policy            settings.Request
	Backend           string
	Packages, Mirrors []string
	// Lock is a file to build from, in place of the workspace's lock file.
	Lock string
	// Suite, Root and Kernel are for a microVM.
	Suite, Root, Kernel string
	// Given has the names of the flags that the user wrote.
	Given []string
}

// DefaultOptions returns the options with no flags.
func DefaultOptions() Options { return Options{Suite: vmimage.DefaultSuite} }

// podmanSources adds the packages and mirrors to the policy, where the podman image takes them from.
func (o Options) podmanSources() config.Sources {
	sources := o.Policy.Sources()
	sources.Flags = append(sources.Flags,
		config.Setting{Key: policy.ImagePackages.String(), Values: o.Packages, Origin: "--package"},
		config.Setting{Key: policy.ImageDebian.String(), Values: o.Mirrors, Origin: "--mirror"})
	return sources
}

// refuse fails if the user gave any of the flags.
func (o Options) refuse(why string, flags ...string) error {
	for _, flag := range flags {
		if slices.Contains(o.Given, flag) {
			return fmt.Errorf("--%s %s; leave it out", flag, why)
		}
	}
	return nil
}

// Job is a build or a lock that is ready to run.
type Job struct {
	// Warnings are to be shown before it runs.
	Warnings []string

	name string
	work func(ctx context.Context, progress io.Writer) (outcome string, err error)
}

// Run does the work until a signal comes, and returns a line that says what was made.
func (j *Job) Run(progress io.Writer) (string, error) {
	ctx, stop := exit.OnSignal()
	defer stop()
	lines := &plainLines{to: progress}
	outcome, err := j.work(ctx, lines)
	lines.end()
	switch {
	case err == nil:
		return outcome, nil
	case ctx.Err() != nil:
		return "", exit.Status(exit.Interrupted)
	}
	return "", &exit.Error{Status: supervisor.BuildFailed, Cause: fmt.Errorf("the %s failed: %w", j.name, err)}
}

// Build prepares to make the image of the chosen backend.
func Build(options Options) (*Job, error) {
	c, err := loadAnywhere(options.Policy.Sources())
	if err != nil {
		return nil, err
	}
	backend := options.Backend
	if backend == "" && c.Policy.Text(policy.Backend) == policy.MicroVM {
		backend = policy.MicroVM
	}
	switch cmp.Or(backend, policy.Podman) {
	case policy.Podman:
		return buildPodman(options)
	case policy.MicroVM:
		return buildMicroVM(options, c)
	}
	return nil, errors.New("only podman and microvm have an image; use one of those with --backend")
}

func buildPodman(options Options) (*Job, error) {
	if err := options.refuse("is for the microvm backend", "suite", "root", "kernel"); err != nil {
		return nil, err
	}
	files := options.Policy.Options
	withoutFlags, err := loadAnywhere(config.Sources{Workspace: files.Workspace, File: files.ConfigFile})
	if err != nil {
		return nil, err
	}
	c, err := loadAnywhere(options.podmanSources())
	if err != nil {
		return nil, err
	}
	// This is the image that runs will look for. If it has an error, image.For has the same.
	usedByRuns, _ := podman.New(withoutFlags).Recipe()
	recipe, err := image.For(c, podman.New(c).Init())
	recipe.StandFor(usedByRuns)
	if options.Lock != "" {
		err = recipe.UseLock(options.Lock)
	}
	if err != nil {
		return nil, lockFailure(err)
	}
	if recipe.IsLocked() {
		const why = "changes nothing in a build from a lock, and belongs to `cordon lock`"
		if err := options.refuse(why, "cooldown", "package", "floating-base"); err != nil {
			return nil, err
		}
	}
	if slices.Contains(options.Given, "cooldown") {
		recipe.TakeCooldown(c.Policy)
	}
	job := &Job{name: "build", work: func(ctx context.Context, progress io.Writer) (string, error) {
		outcome := fmt.Sprintf("built %s, with the inputs %s", recipe.Name(), recipe.Inputs())
		return outcome, recipe.Build(ctx, progress, false)
	}}
	warn := func(format string, args ...any) { job.Warnings = append(job.Warnings, fmt.Sprintf(format, args...)) }
	switch {
	case usedByRuns == nil:
		warn("runs will not use this image, as %s names another", c.Policy.Origin(policy.PodmanImage))
	case usedByRuns.Name() != recipe.Name():
		warn("runs here will not use this image until %s is their approved %s", options.Lock, paths.LockFile)
	case len(options.Packages) > 0:
		warn("--package holds until the next build; to keep a package, put it in %s", policy.ImagePackages)
	}
	return job, nil
}

func buildMicroVM(options Options, c *config.Config) (*Job, error) {
	err := options.refuse("is for the podman backend", "cooldown", "base", "floating-base", "ca-file", "lock")
	if err != nil {
		return nil, err
	}
	if options.Root != "" && len(options.Packages) > 0 {
		return nil, errors.New("--package adds nothing to a --root; put the package in that archive")
	}
	recipe := vmimage.Recipe{
		Root: options.Root, Kernel: options.Kernel, Suite: options.Suite,
		Mirrors: options.Mirrors, Packages: options.Packages,
	}
	return &Job{name: "build", work: func(ctx context.Context, progress io.Writer) (string, error) {
		built, err := vmimage.Build(ctx, c, recipe, progress)
		return fmt.Sprintf("built %s, with Linux %s", built.Dir, built.Release), err
	}}, nil
}

// Lock prepares to choose what goes into the podman image, and to write the workspace's lock file.
func Lock(options Options) (*Job, error) {
	host, err := config.CurrentHost("")
	if err != nil {
		return nil, err
	}
	c, err := settings.Load(host, options.podmanSources())
	if err != nil {
		return nil, err
	}
	recipe := image.Unlocked(c, "")
	if err := recipe.CheckWorkspaceLock(); err != nil {
		return nil, lockFailure(err)
	}
	// A repository may set any cooldown, since the policy's default is none. But it must not shorten the image's own.
	if slices.Contains(options.Given, "cooldown") || c.Policy.CooldownWindow() > recipe.Window {
		recipe.TakeCooldown(c.Policy)
	}
	return &Job{name: "lock", work: func(ctx context.Context, progress io.Writer) (string, error) {
		name, err := recipe.Lock(ctx, progress)
		return "wrote " + name, err
	}}, nil
}

// lockFailure shows a lock file that is not approved as a block.
func lockFailure(err error) error {
	if !errors.Is(err, image.ErrUntrusted) {
		return err
	}
	console.Say(console.BlockLine(assemble.UntrustedLock()))
	return exit.Status(supervisor.Refused)
}

// Inputs returns the hash of what the podman image for the current directory is built from, if Cordon builds it.
func Inputs() (hash string, found bool) {
	c, err := loadAnywhere(config.Sources{})
	if err != nil {
		return "", false
	}
	recipe, err := podman.New(c).Recipe()
	if err != nil || recipe == nil {
		return "", false
	}
	return recipe.Inputs(), true
}

// loadAnywhere also works in a folder that is too wide to be a workspace, such as the home. /proc then stands in for
// the workspace, as it holds no config and no lock file.
func loadAnywhere(sources config.Sources) (*config.Config, error) {
	host, err := config.CurrentHost("")
	if err != nil {
		return nil, err
	}
	if _, err := config.FindWorkspace(host, ""); err != nil && sources.Workspace == "" {
		sources.Workspace = "/proc"
	}
	return settings.Load(host, sources)
}
