package podman

import (
	"maps"
	"os"
	"path"
	"slices"

	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Shape takes the system's folders from the image. Programs can run from a TMPDIR, but by default not from /tmp.
func (b Backend) Shape() layout.Shape {
	return layout.Shape{
		Image: true, Init: b.Init(),
		Renumbered: b.Transport().IsBridged() || os.Geteuid() == 0,
		ExecTmp:    b.config.Policy.IsDefault(policy.TmpExec),
	}
}

// NeedsScratch is true, as podman can only mount files that the host has.
func (Backend) NeedsScratch() bool { return true }

// Transport is Bridged wherever podman cannot pass a descriptor in.
func (b Backend) Transport() backend.Transport {
	if b.isRemote {
		return backend.Bridged
	}
	return b.Traits.Transport()
}

// Cgroups leaves the container's cgroup to podman.
func (b Backend) Cgroups() backend.Cgroups {
	if b.onGVisor() {
		return backend.NoCgroups
	}
	return backend.ContainerQuota
}

// Refuses depends on the runtime, and on where that runs.
func (b Backend) Refuses() map[policy.Key]string {
	refuses := map[policy.Key]string{
		policy.GPU: "an image lacks the host's drivers; use the native or the bwrap backend",
	}
	maps.Copy(refuses, b.Traits.Refuses())
	if b.onGVisor() {
		refuses[policy.CPUs] = "nothing can check it from within gVisor; use the gvisor backend"
	}
	if b.inMachine {
		refuses[policy.Sockets] = "no socket reaches into podman's machine; use network.host_ports"
	}
	if b.isRemote {
		refuses[policy.PodmanRuntime] = "a remote podman takes its runtime from its own containers.conf"
	}
	return refuses
}

// Mechanisms adds how part of a core is enforced.
func (b Backend) Mechanisms() map[string]string {
	mechanisms := map[string]string{
		policy.CPUs.String(): "CPU affinity, and for part of a core podman's cgroup, which init checks",
	}
	maps.Copy(mechanisms, b.Traits.Mechanisms())
	return mechanisms
}

// Settings makes /tmp noexec and bounds it. On macOS, it gives a Python project an environment for Linux.
func (b Backend) Settings() (settings []config.Setting) {
	const origin, defaultTmpSize = "the podman backend", "1g"
	set := func(key policy.Key, value string) {
		settings = append(settings, config.Setting{Key: key.String(), Values: []string{value}, Origin: origin})
	}
	p := b.config.Policy
	if p.IsDefault(policy.TmpExec) {
		set(policy.TmpExec, "false")
	}
	if p.IsDefault(policy.TmpSize) && !b.config.IsWritable("/tmp") {
		set(policy.TmpSize, defaultTmpSize)
	}
	if b.inMachine && b.needsOwnVenv() {
		set(policy.Map, ".venv=.venv_linux")
	}
	return settings
}

// needsOwnVenv is true for a Python project, whose environment for macOS is of no use in the container.
func (b Backend) needsOwnVenv() bool {
	mapsVenv := func(e policy.Entry) bool { return path.Clean(e.Name) == ".venv" }
	exists := func(name string) bool { return hostfs.Lstat(path.Join(b.config.Workspace, name)).Mode != 0 }
	return !slices.ContainsFunc(b.config.Policy.Entries(policy.Map), mapsVenv) &&
		slices.ContainsFunc([]string{".venv", "pyproject.toml", "requirements.txt"}, exists)
}
