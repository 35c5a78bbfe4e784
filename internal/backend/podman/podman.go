// Package podman runs the command in a container.
package podman

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/program"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/feature/image"
)

const (
	defaultTmpSize = "1g"
	origin         = "the podman backend"
)

// Backend runs podman.
type Backend struct {
	config         *config.Config
	image, runtime string
	// recipe is nil if the user has named an image. badLock is why it is incomplete.
	recipe  *image.Recipe
	badLock error
	// inMachine is true on macOS. isRemote is also true for a service, which takes no descriptor either.
	inMachine, isRemote bool
}

// New tries nothing yet.
func New(c *config.Config) Backend { return newOn(c, runtime.GOOS) }

func newOn(c *config.Config, system string) Backend {
	service, _ := c.BackendHost().Getenv("CONTAINER_HOST")
	connection, _ := c.BackendHost().Getenv("CONTAINER_CONNECTION")
	b := Backend{
		config: c, image: c.Policy.Text(policy.PodmanImage), runtime: c.Policy.Text(policy.PodmanRuntime),
		inMachine: system == "darwin", isRemote: system == "darwin" || service != "" || connection != "",
	}
	if b.image == "" {
		b.recipe, b.badLock = image.For(c, b.Init())
		b.image = b.recipe.Name()
	}
	return b
}

// Recipe returns nil if the image is not one that Cordon builds.
func (b Backend) Recipe() (*image.Recipe, error) { return b.recipe, b.badLock }

// Name returns "podman".
func (Backend) Name() string { return policy.Podman }

func (b Backend) onGVisor() bool { return b.runtime == "runsc" }

func (b Backend) isBridged() bool { return b.isRemote || b.onGVisor() }

// Traits depend on the runtime, and on where that runs.
func (b Backend) Traits() initproc.Traits {
	p, traits := b.config.Policy, initproc.Traits{Refuses: map[policy.Key]string{}, Mechanisms: map[string]string{}}
	if b.onGVisor() {
		traits = initproc.OnGVisor()
		traits.Refuses[policy.CPUs] = "nothing can check it from within gVisor; use the gvisor backend"
	}
	traits.Shape = layout.Shape{Image: true, Init: b.Init(), Renumbered: b.isBridged() || os.Geteuid() == 0}
	traits.NeedsScratch, traits.Bridged, traits.NoCgroup, traits.Quota = true, b.isBridged(), true, !b.onGVisor()
	traits.Mechanisms[policy.CPUs.String()] = "CPU affinity, and for part of a core podman's cgroup, which init checks"
	set := func(key policy.Key, value string) {
		traits.Settings = append(traits.Settings, config.Setting{Key: key.String(), Values: []string{value}, Origin: origin})
	}
	if traits.ExecTmp = p.IsDefault(policy.TmpExec); traits.ExecTmp {
		set(policy.TmpExec, "false")
	}
	if p.IsDefault(policy.TmpSize) && (!b.config.IsWritable("/tmp")) {
		set(policy.TmpSize, defaultTmpSize)
	}
	if b.inMachine {
		traits.Refuses[policy.Sockets] = "no socket reaches into podman's machine; use network.host_ports"
		if b.needsOwnVenv() {
			set(policy.Map, ".venv=.venv_linux")
		}
	}
	if b.isRemote {
		traits.Refuses[policy.PodmanRuntime] = "a remote podman takes its runtime from its own containers.conf"
	}
	return traits
}

// needsOwnVenv is true for a Python project, whose environment for macOS is of no use in the container.
func (b Backend) needsOwnVenv() bool {
	isMapped := slices.ContainsFunc(b.config.Policy.Entries(policy.Map), func(e policy.Entry) bool { return path.Clean(e.Name) == ".venv" })
	return !isMapped && slices.ContainsFunc([]string{".venv", "pyproject.toml", "requirements.txt"}, func(name string) bool {
		return hostfs.Lstat(path.Join(b.config.Workspace, name)).Mode != 0
	})
}

// Init returns Cordon's binary for Linux.
func (b Backend) Init() string {
	if named := b.config.Policy.Entries(policy.PodmanInit); len(named) > 0 {
		return hostfs.Resolve(named[0].Path().Root).Path
	} else if b.inMachine {
		return hostfs.Resolve(b.config.BackendHost().XDG("DATA", "cordon/linux/cordon")).Path
	}
	return initproc.Self()
}

// Start starts init as the container's PID 1.
func (b Backend) Start(plan *layout.Plan) (*initproc.Process, error) {
	found, env, err := b.config.BackendProgram("podman")
	switch init := b.Init(); {
	case err != nil:
	case !hostfs.Resolve(init).IsProgram():
		err = fmt.Errorf("%w at %s; put this version's there, or name it in %s", errNoInit, init, policy.PodmanInit)
	case init != initproc.Self() && !b.config.Programs().IsSafe(init):
		err = fmt.Errorf("%s is not taken for init, as %w", init, program.ErrPlanted)
	case !b.isBridged():
		err = initproc.Identify(plan)
	}
	if err != nil {
		return nil, err
	}
	name := "cordon-" + strings.ToLower(rand.Text())
	command, err := b.arguments(name, plan)
	if err != nil {
		return nil, err
	}
	return initproc.Tool{Argv: append([]string{found}, command...), Env: env, Bridged: b.isBridged(), Kill: func() {
		remove := exec.Command(found, "rm", "--force", "--time=0", "--", name)
		remove.Env, remove.Dir = env, "/"
		_ = remove.Run()
	}}.Start()
}

var errNoInit = errors.New("the container needs Cordon's binary for Linux, and there is none")

// Describe lists the mechanisms.
func (b Backend) Describe() []string {
	walls := "Landlock, seccomp allowlist"
	if b.onGVisor() {
		walls = "gVisor's kernel, seccomp allowlist"
	}
	lines := []string{"a container from " + b.image + " with no capability and a read-only root, " + walls}
	if b.inMachine {
		lines = append(lines, "this backend has never run on a real Mac; check it with `cordon verify --backend podman`")
	}
	if b.isBridged() {
		lines = append(lines, "init cannot check that podman has mounted the planned files, and a hidden file that the host replaces ends the run")
	}
	return lines
}

// Diagnose says how to get what is missing.
func (b Backend) Diagnose(cause error) error {
	switch text := cause.Error(); {
	case errors.Is(cause, errNoInit):
		return cause
	case errors.Is(cause, program.ErrAbsent):
		return fmt.Errorf("%w; install podman 4.3 or later", cause)
	case image.IsUnknown(cause) && b.recipe != nil:
		return image.ErrAbsent
	case image.IsUnknown(cause):
		return fmt.Errorf("podman has no image %s, and Cordon pulls none; pull or build it, or remove %s and let Cordon build its own", b.image, policy.PodmanImage)
	case strings.Contains(text, "cgroups in hybrid mode"):
		return fmt.Errorf(`this crun refuses a host with both versions of cgroups; install runc, and set %s = "runc"`, policy.PodmanRuntime)
	case b.inMachine:
		return fmt.Errorf("podman does not work (%w); see that its machine is up, with `podman machine start`", cause)
	}
	return fmt.Errorf("podman does not work here (%w); see whether `podman run --rm --userns=keep-id %s true` does", cause, b.image)
}
