package keeper

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/backend/initproc"
	"github.com/cordon/cordon/internal/backend/native"
	"github.com/cordon/cordon/internal/guest"
	"github.com/cordon/cordon/internal/link"
	"github.com/cordon/cordon/internal/spawn"
)

// startInNamespaces gives init a network with only a loopback, and keeps the keeper, which has the pod's, out of its reach.
func startInNamespaces(v *view) (*initproc.Process, error) {
	script := native.MapUser(os.Geteuid(), os.Getegid())
	mount := func(source, target, kind string, flags uintptr) []uintptr {
		return []uintptr{script.Text(source), script.Text(target), script.Text(kind), flags}
	}
	const inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	script.Call("mounting /proc", unix.SYS_MOUNT, mount("proc", "/proc", "proc", inert)...)
	script.Call("hiding the keeper", unix.SYS_MOUNT, mount("tmpfs", Dir, "tmpfs", inert|unix.MS_RDONLY)...)
	// These only make the copies look as the plan says. What is hidden has not travelled, and what is read-only does not go back.
	for _, m := range v.mounts {
		if m.Op == link.Bind && m.Source != m.Path {
			script.Try(unix.SYS_MOUNT, mount(m.Source, m.Path, "", unix.MS_BIND)...)
		}
	}
	if !guest.IsOnGVisor() { // whose loopback is up from the start
		request, _ := unix.NewIfreq("lo")
		request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
		script.Call("raising the loopback", unix.SYS_SOCKET, unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC)
		script.Call("raising the loopback", unix.SYS_IOCTL, 0, unix.SIOCSIFFLAGS, spawn.Address(script, request))
		script.Chain()
		script.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0")
	}
	return initproc.StartScript(link.Adopted, unix.CLONE_NEWUSER|unix.CLONE_NEWNS|unix.CLONE_NEWPID|unix.CLONE_NEWNET, script)
}
