package keeper

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/spawn"
)

// gVisor has no Landlock, and lets any user make namespaces.

// cutOff is the one argument of a keeper whose network has only a loopback.
const cutOff = "cut-off"

func mapUser() *spawn.Script {
	script := new(spawn.Script)
	script.WriteFile("/proc/self/uid_map", fmt.Sprintf("%d %[1]d 1\n", os.Geteuid()))
	script.WriteFile("/proc/self/gid_map", fmt.Sprintf("%d %[1]d 1\n", os.Getegid()))
	return script
}

// runCutOff returns when such a keeper has ended. This process keeps the pod's network, and is out of that one's reach.
func runCutOff() error {
	// gVisor lets a running program be written to.
	if err := os.Remove(program); err != nil {
		return err
	}
	pid, err := mapUser().Exec(unix.CLONE_NEWUSER|unix.CLONE_NEWNET, "/proc/self/exe", []string{program, cutOff}, os.Environ())
	if err != nil {
		return fmt.Errorf("the network cannot be enforced, as this gVisor makes no namespace (%w)", err)
	}
	spawn.Reap(pid)
	return io.EOF
}

// startInNamespaces keeps the keeper out of the command's reach in its turn.
func startInNamespaces(v *view) (*initproc.Process, error) {
	script := mapUser()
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
	return initproc.StartScript(link.Adopted, unix.CLONE_NEWUSER|unix.CLONE_NEWNS|unix.CLONE_NEWPID, script)
}
