// Package bwrap has bubblewrap make the namespaces and the mounts, for hosts where only bubblewrap may. Init needs no
// capability there. Start with Backend.Start.
package bwrap

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/cordon/cordon/internal/backend/launcher"
	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/kernel"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/program"
)

// Backend runs bwrap.
type Backend struct {
	backend.Defaults
	config *config.Config
}

// New tries nothing yet.
func New(c *config.Config) Backend { return Backend{config: c} }

// Name returns "bwrap".
func (Backend) Name() string { return policy.Bwrap }

// Shape has the binary mounted, for bubblewrap to start as init.
func (Backend) Shape() layout.Shape { return layout.Shape{Init: initproc.Self()} }

// NeedsScratch is true, as init cannot make files in mounts that bubblewrap has sealed.
func (Backend) NeedsScratch() bool { return true }

// Refuses lists the mount options that bubblewrap lacks.
func (b Backend) Refuses() map[policy.Key]string {
	refuses := map[policy.Key]string{
		policy.TmpExec: "bubblewrap has no noexec mount; leave it true, or use the native backend",
	}
	if b.isSetuid() {
		refuses[policy.TmpSize] = "a setuid bubblewrap cannot size a tmpfs; drop the limit"
	}
	return refuses
}

func (b Backend) isSetuid() bool {
	found, _, err := program.ForBackend(b.config, "bwrap")
	return err == nil && os.Geteuid() != 0 && hostfs.Resolve(found).Mode&os.ModeSetuid != 0
}

// maxArguments is bubblewrap's own limit.
const maxArguments = 9000

// Start starts init as PID 1.
func (b Backend) Start(plan *layout.Plan) (*initproc.Process, error) {
	found, _, err := program.ForBackend(b.config, "bwrap")
	if err != nil {
		return nil, err
	}
	if err := launcher.Identify(plan); err != nil {
		return nil, err
	}
	// An option that Refuses lists can be in the plan only as an agent's default, which has been warned of.
	isSetuid := b.isSetuid()
	for i := range plan.Walls.Mounts {
		m := &plan.Walls.Mounts[i]
		m.Flags &^= link.NoExec
		if isSetuid && m.Op == link.Tmpfs {
			m.Source = ""
		}
	}
	arguments := arguments(plan.Walls.Mounts)
	if len(arguments) > maxArguments-10 {
		const format = "%d mounts cannot be enforced by bubblewrap, which takes about %d; deny their folders instead"
		return nil, fmt.Errorf(format, len(plan.Walls.Mounts), maxArguments/3)
	}
	return launcher.Program{
		Argv:  []string{found, "--args", "4", "--", link.InitPath, string(link.Adopted)},
		Env:   []string{"GOMAXPROCS=1"},
		Input: []byte(strings.Join(arguments, "\x00") + "\x00"),
	}.Start()
}

// fixedArguments only tries for a user namespace, as a bubblewrap that is setuid needs none.
const fixedArguments = `--unshare-user-try --unshare-pid --unshare-net --unshare-ipc --unshare-uts --unshare-cgroup-try
	--as-pid-1 --new-session --chdir / --dev /dev`

func arguments(mounts []link.Mount) []string {
	list := strings.Fields(fixedArguments)
	if os.Geteuid() == 0 {
		list = append(list, "--unshare-user", "--cap-drop", "ALL")
	}
	sealed := []string{"/", "/dev"}
	emptyFile := mounts[0].Source + strings.TrimPrefix(link.EmptyFile, link.OwnDir)
	for _, m := range mounts {
		isWritable := m.Flags&link.Writable != 0
		switch {
		case launcher.IsStandardDevice(m):
		case m.Op == link.Symlink:
			list = append(list, "--symlink", m.Source, m.Path)
		case m.Op == link.Proc:
			list = append(list, "--proc", m.Path)
			for _, name := range kernel.SecretsInProc() {
				if _, err := os.Lstat(name); err == nil { //nolint:forbidigo // no sandbox can shape the host's /proc
					list = append(list, "--ro-bind", emptyFile, name)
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
	if abi := kernel.LandlockABI(); abi > 0 {
		return []string{fmt.Sprintf("bubblewrap's namespaces, Landlock ABI %d, seccomp allowlist", abi)}
	}
	return []string{
		"bubblewrap's namespaces, seccomp allowlist",
		"this kernel has no Landlock, so the mounts stand alone",
	}
}

// Diagnose says where to get bubblewrap.
func (Backend) Diagnose(cause error) error {
	if errors.Is(cause, program.ErrAbsent) {
		return fmt.Errorf("%w; install your system's bubblewrap package", cause)
	}
	return fmt.Errorf("bubblewrap cannot make its namespaces here (%w); "+
		"on Ubuntu, load the bwrap-userns-restrict profile from the apparmor-profiles package", cause)
}
