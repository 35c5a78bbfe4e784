// Package podman runs the command in a container. Start with Backend.Start. arguments.go has podman's command line,
// traits.go says what a container can enforce, and image.go builds the image on first use.
package podman

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"strings"

	"github.com/cordon/cordon/internal/backend/gvisor/runsc"
	"github.com/cordon/cordon/internal/backend/launcher"
	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/feature/image"
	"github.com/cordon/cordon/internal/feature/program"
)

// Backend runs podman.
type Backend struct {
	// Traits are those of the runtime's kernel. traits.go overrides some.
	backend.Traits
	config         *config.Config
	image, runtime string
	// recipe is nil if the user has named an image. recipeErr says why it is incomplete.
	recipe    *image.Recipe
	recipeErr error
	// inMachine is true on macOS, where podman runs in a virtual machine.
	inMachine bool
	// isRemote is true in a machine, and for a podman service. Neither can be passed a descriptor.
	isRemote bool
}

// New tries nothing yet.
func New(c *config.Config) Backend { return newOn(c, runtime.GOOS) }

func newOn(c *config.Config, system string) Backend {
	service, _ := program.BackendHost(c).Getenv("CONTAINER_HOST")
	connection, _ := program.BackendHost(c).Getenv("CONTAINER_CONNECTION")
	b := Backend{
		Traits: backend.Defaults{},
		config: c, image: c.Policy.Text(policy.PodmanImage), runtime: c.Policy.Text(policy.PodmanRuntime),
		inMachine: system == "darwin", isRemote: system == "darwin" || service != "" || connection != "",
	}
	if b.onGVisor() {
		b.Traits = runsc.Traits{}
	}
	if b.image == "" {
		b.recipe, b.recipeErr = image.For(c, b.Init())
		b.image = b.recipe.Name()
	}
	return b
}

// Name returns "podman".
func (Backend) Name() string { return policy.Podman }

func (b Backend) onGVisor() bool { return b.runtime == "runsc" }

// Init returns the path of Cordon's binary for Linux.
func (b Backend) Init() string {
	if named := b.config.Policy.Entries(policy.PodmanInit); len(named) > 0 {
		return hostfs.Resolve(named[0].Path().Root).Path
	}
	if b.inMachine {
		return hostfs.Resolve(program.BackendHost(b.config).XDG("DATA", "cordon/linux/cordon")).Path
	}
	return initproc.Self()
}

// Start starts init as the container's PID 1.
func (b Backend) Start(plan *layout.Plan) (*initproc.Process, error) {
	found, env, err := program.ForBackend(b.config, "podman")
	if err != nil {
		return nil, err
	}
	if err := b.checkInit(); err != nil {
		return nil, err
	}
	if !b.Transport().IsBridged() {
		if err := launcher.Identify(plan); err != nil {
			return nil, err
		}
	}
	name := "cordon-" + strings.ToLower(rand.Text())
	arguments, err := b.arguments(name, plan)
	if err != nil {
		return nil, err
	}
	removeContainer := func() {
		//nolint:forbidigo // ForBackend has vetted it
		remove := exec.Command(found, "rm", "--force", "--time=0", "--", name)
		remove.Env = env
		remove.Dir = "/"
		_ = remove.Run()
	}
	argv := append([]string{found}, arguments...)
	return launcher.Program{Argv: argv, Env: env, Transport: b.Transport(), Kill: removeContainer}.Start()
}

var errNoInit = errors.New("the container needs Cordon's binary for Linux, and there is none")

func (b Backend) checkInit() error {
	init := b.Init()
	if !hostfs.Resolve(init).IsProgram() {
		return fmt.Errorf("%w at %s; put this version's there, or name it in %s", errNoInit, init, policy.PodmanInit)
	}
	if init != initproc.Self() && !program.NewFinder(b.config).IsSafe(init) {
		return fmt.Errorf("%s is not taken for init, as %w", init, program.ErrPlanted)
	}
	return nil
}

// Describe lists the mechanisms.
func (b Backend) Describe() []string {
	walls := "Landlock, seccomp allowlist"
	if b.onGVisor() {
		walls = "gVisor's kernel, seccomp allowlist"
	}
	lines := []string{"a container from " + b.image + " with no capability and a read-only root, " + walls}
	if b.inMachine {
		lines = append(lines,
			"this backend has never run on a real Mac; check it with `cordon verify --backend podman`")
	}
	if b.Transport().IsBridged() {
		lines = append(lines, "init cannot check that podman has mounted the planned files, "+
			"and a hidden file that the host replaces ends the run")
	}
	return lines
}

// Diagnose says how to get what is missing.
func (b Backend) Diagnose(cause error) error {
	switch {
	case errors.Is(cause, errNoInit):
		return cause
	case errors.Is(cause, program.ErrAbsent):
		return fmt.Errorf("%w; install podman 4.3 or later", cause)
	case image.IsUnknown(cause) && b.recipe != nil:
		return image.ErrAbsent
	case image.IsUnknown(cause):
		return fmt.Errorf("podman has no image %s, and Cordon pulls none; "+
			"pull or build it, or remove %s and let Cordon build its own", b.image, policy.PodmanImage)
	case strings.Contains(cause.Error(), "cgroups in hybrid mode"):
		return fmt.Errorf("this crun refuses a host with both versions of cgroups; "+
			`install runc, and set %s = "runc"`, policy.PodmanRuntime)
	case b.inMachine:
		return fmt.Errorf("podman does not work (%w); see that its machine is up, with `podman machine start`", cause)
	}
	return fmt.Errorf("podman does not work here (%w); "+
		"see whether `podman run --rm --userns=keep-id %s true` does", cause, b.image)
}
