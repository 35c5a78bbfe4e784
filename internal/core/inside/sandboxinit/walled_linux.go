package sandboxinit

import (
	"errors"
	"slices"
	"syscall"

	"github.com/cordon/cordon/internal/core/inside/landlock"
	"github.com/cordon/cordon/internal/core/inside/seccomp"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/spawn"
)

// walled is link.Walled, the native backend's mode. Init starts in fresh namespaces, and makes every other wall.
type walled struct {
	Namespaced
	root *Root
}

func (w *walled) Begin(s *Sandbox) (err error) {
	if err := ShieldInit(); err != nil {
		return err
	}
	if w.root, err = NewRoot(s); err != nil {
		return err
	}
	if err := raiseLoopback(); err != nil {
		return err
	}
	s.Ruleset, err = landlock.New(landlock.Options{})
	return err
}

func (w *walled) Build(s *Sandbox) error {
	if err := s.ReceivePlan(); err != nil {
		return err
	}
	err := s.OpenPorts()
	if s.Plan.Routes {
		err = errors.Join(err, addOwnAddresses())
	}
	if err != nil {
		return err
	}
	if err := s.PlaceMounts(w.root.mountAndMask); err != nil {
		return err
	}
	return s.AnswerProbe()
}

func (w *walled) Enter(s *Sandbox, request *Request) error {
	if err := w.root.Enter(request); err != nil {
		return err
	}
	return s.Seal(request)
}

func (*walled) Confine(s *Sandbox, script *spawn.Script, limits link.Limits) error {
	return s.Confine(script, limits, seccomp.Options{})
}

func (w *walled) Processes(command int) Processes {
	processes := w.Namespaced.Processes(command)
	processes.AreCapped = true
	return processes
}

// Lingers is true because freeing the namespaces would slow the supervisor's last steps.
func (*walled) Lingers() bool { return true }

// Namespaced has the methods that are alike for every Mode in which init is PID 1 of its own namespaces.
type Namespaced struct{}

// LimitProcesses sets RLIMIT_NPROC.
func (Namespaced) LimitProcesses(script *spawn.Script, limit int64) { LimitProcesses(script, limit) }

// UnshareDescriptors calls unshare.
func (Namespaced) UnshareDescriptors(script *spawn.Script) { UnshareDescriptors(script) }

// Processes are all in the PID namespace but init.
func (Namespaced) Processes(int) Processes {
	list := func() []int {
		return slices.DeleteFunc(spawn.NumberedEntries("/proc"), func(pid int) bool { return pid == 1 })
	}
	return Processes{List: list, KillAll: killNamespace, HaveOwnIPC: true}
}

// EndAll empties the PID namespace.
func (Namespaced) EndAll(*Sandbox, int) { ReapAll(killNamespace) }

// killNamespace kills everything else in the PID namespace. ShieldInit has checked that init is its first process.
func killNamespace() { _ = syscall.Kill(-1, syscall.SIGKILL) }
