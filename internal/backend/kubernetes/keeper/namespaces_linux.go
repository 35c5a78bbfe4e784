package keeper

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/backend/initproc"
	"github.com/cordon/cordon/internal/link"
	"github.com/cordon/cordon/internal/spawn"
)

// startInNamespaces is for gVisor, which lets any user make those. It gives init a network with only a loopback, and keeps the
// keeper, which has the pod's, out of its reach.
func startInNamespaces(v *view) (*initproc.Process, error) {
	// gVisor lets a running program be written to.
	if err := os.Remove(program); err != nil {
		return nil, err
	}
	script := new(spawn.Script)
	script.WriteFile("/proc/self/uid_map", fmt.Sprintf("%d %[1]d 1\n", os.Geteuid()))
	script.WriteFile("/proc/self/gid_map", fmt.Sprintf("%d %[1]d 1\n", os.Getegid()))
	mount := func(source, target, kind string, flags uintptr) []uintptr {
		return []uintptr{script.Text(source), script.Text(target), script.Text(kind), flags}
	}
	// No wall rests on these, which a gVisor from before 2023 refuses. What is hidden has not travelled, and what is read-only does not go back.
	script.Try(unix.SYS_MOUNT, mount("proc", "/proc", "proc", 0)...)
	for _, m := range v.mounts {
		if m.Op == link.Bind && m.Source != m.Path {
			script.Try(unix.SYS_MOUNT, mount(m.Source, m.Path, "", unix.MS_BIND)...)
		}
	}
	return initproc.StartScript(link.Adopted, unix.CLONE_NEWUSER|unix.CLONE_NEWNS|unix.CLONE_NEWPID|unix.CLONE_NEWNET, script)
}
