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

// gVisor has no Landlock, but lets any user make namespaces, so the walls there are namespaces.

// isolatedArgument, as its only argument, tells a keeper that it is in a network namespace with only a loopback.
const isolatedArgument = "cut-off"

func mapUser() *spawn.Script {
	script := new(spawn.Script)
	script.WriteFile("/proc/self/uid_map", fmt.Sprintf("%d %[1]d 1\n", os.Geteuid()))
	script.WriteFile("/proc/self/gid_map", fmt.Sprintf("%d %[1]d 1\n", os.Getegid()))
	return script
}

// runIsolated starts the keeper again in a new network namespace, and returns when that keeper has ended. This process
// keeps the pod's network, out of the other's reach.
//
//nolint:forbidigo // no command has run yet
func runIsolated() error {
	// gVisor lets a running program's file be written to, so the command must not find it.
	if err := os.Remove(program); err != nil {
		return err
	}
	argv := []string{program, isolatedArgument}
	pid, err := mapUser().Exec(unix.CLONE_NEWUSER|unix.CLONE_NEWNET, "/proc/self/exe", argv, os.Environ())
	if err != nil {
		return fmt.Errorf("the network cannot be enforced, as this gVisor makes no namespace (%w)", err)
	}
	spawn.Reap(pid)
	return io.EOF
}

// startInNamespaces starts init in further namespaces, which keep the keeper out of the command's reach.
func startInNamespaces(v *view) (*initproc.Process, error) {
	script := mapUser()
	mount := func(source, target, kind string, flags uintptr) []uintptr {
		return []uintptr{script.Text(source), script.Text(target), script.Text(kind), flags}
	}
	// A gVisor from before 2023 refuses these mounts. No wall depends on them: hidden files were never copied to the
	// pod, and changes to read-only files are not copied back.
	script.Try(unix.SYS_MOUNT, mount("proc", "/proc", "proc", 0)...)
	for _, m := range v.mounts {
		if m.Op == link.Bind && m.Source != m.Path {
			script.Try(unix.SYS_MOUNT, mount(m.Source, m.Path, "", unix.MS_BIND)...)
		}
	}
	return initproc.StartScript(link.Adopted, unix.CLONE_NEWUSER|unix.CLONE_NEWNS|unix.CLONE_NEWPID, script)
}
