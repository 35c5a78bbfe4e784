// Package microvm runs the command on a kernel of its own, in a virtual machine that has
// no network and none of the host's files. It works on copies, whose changes come back as hostile input.
//
// Start with Backend.Start. boot_linux.go starts the virtual machine monitor (VMM), which is QEMU or Firecracker, and
// vmm_linux.go confines it. Package machine is the guest's PID 1, and package vmimage builds its kernel and disks.
package microvm

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/backend/launcher"
	"github.com/cordon/cordon/internal/backend/microvm/vmimage"
	"github.com/cordon/cordon/internal/backend/remote/copies"
	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/backend/native"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/feature/program"
)

// The values of microvm.driver, beside plain QEMU.
const (
	alwaysEmulated = "qemu-emulated"
	firecracker    = "firecracker"
)

// Backend runs QEMU or Firecracker.
type Backend struct {
	backend.Defaults
	config *config.Config
}

// New tries nothing yet.
func New(c *config.Config) Backend { return Backend{config: c} }

// Name returns "microvm".
func (Backend) Name() string { return policy.MicroVM }

func (b Backend) driver() string { return b.config.Policy.Text(policy.MicroVMDriver) }

// noKVM says why the guest cannot run on the processor itself.
func (b Backend) noKVM() error {
	if b.driver() == alwaysEmulated {
		return fmt.Errorf("%s is %q", policy.MicroVMDriver, alwaysEmulated)
	}
	return checkKVM()
}

// SuitsAuto reports whether there is an image, and no need to emulate.
func (b Backend) SuitsAuto() bool {
	_, err := vmimage.Current(program.BackendHost(b.config))
	return err == nil && b.noKVM() == nil
}

// Shape takes the system's folders from the machine's image.
func (Backend) Shape() layout.Shape { return layout.Shape{Image: true, Renumbered: true} }

// Transport is Copying.
func (Backend) Transport() backend.Transport { return backend.Copying }

// Cgroups is NoCgroups, as the command is no process of the host's.
func (Backend) Cgroups() backend.Cgroups { return backend.NoCgroups }

// Refuses lists the grants of sockets and GPUs.
func (Backend) Refuses() map[policy.Key]string {
	return map[policy.Key]string{
		policy.GPU:     "a guest has none of the host's devices; use the native or the bwrap backend",
		policy.Sockets: "no socket of the host's reaches into a guest; use network.host_ports, or the native backend",
	}
}

// Mechanisms says what the machine adds.
func (Backend) Mechanisms() map[string]string {
	return map[string]string{
		backend.TopicProtectedPaths: "the write guard in the guest, " +
			"and the same rules on the host as the changes come back",
		backend.TopicHostSockets: "the guest has none",
		policy.Memory.String():   "watchdog in init, and the size of the machine",
		policy.CPUs.String():     "the machine's cores",
	}
}

// Start returns once the guest has the files.
func (b Backend) Start(plan *layout.Plan) (*initproc.Process, error) {
	image, err := b.image()
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(plan.Walls.Mounts, launcher.IsHostDevice); i >= 0 {
		return nil, fmt.Errorf("the grant of %s cannot be enforced, as a guest has none of the host's devices; "+
			"drop it, or use the native backend", plan.Walls.Mounts[i].Path)
	}
	files, err := copies.Measure(plan)
	if err != nil {
		return nil, err
	}
	g, err := b.boot(image)
	if err != nil {
		return nil, err
	}
	return g.begin(plan, files, b.config)
}

func (b Backend) image() (vmimage.Image, error) {
	if runtime.GOARCH != "amd64" {
		return vmimage.Image{}, vmimage.ErrArchitecture
	}
	if isDynamicallyLinked() {
		return vmimage.Image{}, errors.New("a guest boots this very program, which so must be static; " +
			"build it with CGO_ENABLED=0")
	}
	image, err := vmimage.Current(program.BackendHost(b.config))
	if err == nil && !program.NewFinder(b.config).IsSafe(image.Dir) {
		err = fmt.Errorf("the image in %s is not taken, as %w", image.Dir, program.ErrPlanted)
	}
	return image, err
}

func isDynamicallyLinked() bool {
	const loaderAddress = 7 // AT_BASE
	auxiliary, _ := unix.Auxv()
	hasLoader := func(pair [2]uintptr) bool { return pair[0] == loaderAddress && pair[1] != 0 }
	return slices.ContainsFunc(auxiliary, hasLoader)
}

// Describe lists the mechanisms.
func (b Backend) Describe() []string {
	vmm := "QEMU"
	if b.driver() == firecracker {
		vmm = "Firecracker"
	}
	lines := []string{"a kernel of its own under " + vmm + ", which runs within the native backend's walls; " +
		"in the guest, namespaces, Landlock and a seccomp allowlist"}
	if image, err := vmimage.Current(program.BackendHost(b.config)); err == nil {
		built := image.Built.Format(time.DateOnly)
		lines = append(lines, fmt.Sprintf("the image has Linux %s, and is from %s", image.Release, built))
	}
	switch why := b.noKVM(); {
	case b.driver() == firecracker:
		lines = append(lines, "the Firecracker driver has never run on real hardware; "+
			"check it with `cordon verify --backend microvm`")
	case why != nil:
		lines = append(lines, fmt.Sprintf("the machine is emulated, as %v: it is slow, "+
			"and QEMU does not count its emulator as a security boundary", why))
	default:
		lines = append(lines, "this backend has been tested only under emulation, and never on KVM; "+
			"check it with `cordon verify --backend microvm`")
	}
	return lines
}

// Diagnose says how to get what is missing.
func (b Backend) Diagnose(cause error) error {
	_, isNative := errors.AsType[wallsError](cause)
	_, isBoot := errors.AsType[bootError](cause)
	switch {
	case isNative:
		return native.Backend{}.Diagnose(cause)
	case errors.Is(cause, program.ErrAbsent) && b.driver() == firecracker:
		return fmt.Errorf("%w; install Firecracker 1.9 or later, or remove %s", cause, policy.MicroVMDriver)
	case errors.Is(cause, program.ErrAbsent):
		return fmt.Errorf("%w; install QEMU, which is the qemu-system-x86 package on Debian and Ubuntu", cause)
	case isBoot && b.noKVM() == nil:
		return fmt.Errorf("%w; if KVM is the cause, set %s = %q", cause, policy.MicroVMDriver, alwaysEmulated)
	case isBoot:
		return fmt.Errorf("%w; `cordon build --backend microvm` makes the image anew", cause)
	}
	return cause
}
