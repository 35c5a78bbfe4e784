// Package bwrap has bubblewrap make the namespaces and the mounts, for hosts where only it may. Init needs no capability there.
package bwrap

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/program"
	"github.com/cordon/cordon/internal/core/inside/sandboxinit"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// Backend runs bwrap.
type Backend struct{ config *config.Config }

// New tries nothing yet.
func New(c *config.Config) Backend { return Backend{c} }

// Name returns "bwrap".
func (Backend) Name() string { return policy.Bwrap }

// Traits has the sandbox's own files made on the host.
func (b Backend) Traits() initproc.Traits {
	refuses := map[policy.Key]string{policy.TmpExec: "bubblewrap has no noexec mount; leave it true, or use the native backend"}
	if b.isSetuid() {
		refuses[policy.TmpSize] = "a setuid bubblewrap cannot size a tmpfs; drop the limit"
	}
	return initproc.Traits{Shape: layout.Shape{Init: initproc.Self()}, NeedsScratch: true, Refuses: refuses}
}

func (b Backend) isSetuid() bool {
	found, _, err := b.config.BackendProgram("bwrap")
	return err == nil && os.Geteuid() != 0 && hostfs.Resolve(found).Mode&os.ModeSetuid != 0
}

// maxArguments is bubblewrap's own limit.
const maxArguments = 9000

// Start starts init as PID 1.
func (b Backend) Start(plan *layout.Plan) (*initproc.Process, error) {
	found, _, err := b.config.BackendProgram("bwrap")
	if err == nil {
		err = initproc.Identify(plan)
	}
	if err != nil {
		return nil, err
	}
	// What Traits refuses can be here only as an agent's default, which has been warned of.
	isSetuid := b.isSetuid()
	for i := range plan.Walls.Mounts {
		m := &plan.Walls.Mounts[i]
		if m.Flags &^= link.NoExec; isSetuid && m.Op == link.Tmpfs {
			m.Source = ""
		}
	}
	arguments := arguments(plan.Walls.Mounts)
	if len(arguments) > maxArguments-10 {
		return nil, fmt.Errorf("%d mounts cannot be enforced by bubblewrap, which takes about %d; deny their folders instead", len(plan.Walls.Mounts), maxArguments/3)
	}
	return initproc.Tool{
		Argv: []string{found, "--args", "4", "--", link.InitPath, link.Adopted}, Env: []string{"GOMAXPROCS=1"},
		Input: []byte(strings.Join(arguments, "\x00") + "\x00"),
	}.Start()
}

func arguments(mounts []link.Mount) []string {
	// A bwrap that is setuid needs no user namespace.
	list := strings.Fields("--unshare-user-try --unshare-pid --unshare-net --unshare-ipc --unshare-uts --unshare-cgroup-try --as-pid-1 --new-session --chdir / --dev /dev")
	if os.Geteuid() == 0 {
		list = append(list, "--unshare-user", "--cap-drop", "ALL")
	}
	sealed, empty := []string{"/", "/dev"}, mounts[0].Source+strings.TrimPrefix(link.EmptyFile, link.OwnDir)
	for _, m := range mounts {
		isWritable := m.Flags&link.Writable != 0
		switch {
		case initproc.IsStandardDevice(m):
		case m.Op == link.Symlink:
			list = append(list, "--symlink", m.Source, m.Path)
		case m.Op == link.Proc:
			list = append(list, "--proc", m.Path)
			for _, name := range sandboxinit.SecretsInProc() {
				if _, err := os.Lstat(name); err == nil {
					list = append(list, "--ro-bind", empty, name)
				}
			}
		case m.Op == link.Tmpfs && m.Source != "":
			list = append(list, "--size", m.Source, "--tmpfs", m.Path)
		case m.Op == link.Tmpfs:
			list = append(list, "--tmpfs", m.Path)
		case m.Flags&link.Device != 0:
			list = append(list, "--dev-bind", m.Source, m.Path)
		case isWritable:
			list = append(list, "--bind", m.Source, m.Path)
		default:
			list = append(list, "--ro-bind", m.Source, m.Path)
		}
		if (m.Op == link.Tmpfs || m.Op == link.Proc) && !isWritable {
			sealed = append(sealed, m.Path)
		}
	}
	for _, name := range sealed {
		list = append(list, "--remount-ro", name)
	}
	return list
}

// Describe lists the mechanisms.
func (Backend) Describe() []string {
	if abi := sandboxinit.LandlockABI(); abi > 0 {
		return []string{fmt.Sprintf("bubblewrap's namespaces, Landlock ABI %d, seccomp allowlist", abi)}
	}
	return []string{"bubblewrap's namespaces, seccomp allowlist", "this kernel has no Landlock, so the mounts stand alone"}
}

// Diagnose says where to get bubblewrap.
func (Backend) Diagnose(cause error) error {
	if errors.Is(cause, program.ErrAbsent) {
		return fmt.Errorf("%w; install your system's bubblewrap package", cause)
	}
	return fmt.Errorf("bubblewrap cannot make its namespaces here (%w); on Ubuntu, load the bwrap-userns-restrict profile from the apparmor-profiles package", cause)
}
