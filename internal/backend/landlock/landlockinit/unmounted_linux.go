package landlockinit

import (
	"errors"
	"math"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard"
	"github.com/cordon/cordon/internal/core/inside/landlock"
	"github.com/cordon/cordon/internal/core/inside/sandboxinit"
	"github.com/cordon/cordon/internal/core/inside/seccomp"
	"github.com/cordon/cordon/internal/core/shared/kernel"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/spawn"
	"github.com/cordon/cordon/internal/feature/subreaper"
)

// Unmounted is the mode link.Unmounted on Linux.
type Unmounted struct {
	confinesSignals bool // Landlock keeps signals inside the command's domain
}

// Begin checks that the guard can run, as there are no walls without it, and starts the command's ruleset.
func (*Unmounted) Begin(s *sandboxinit.Sandbox) error {
	s.HasProc = unix.Access("/proc/self/task/"+strconv.Itoa(os.Getpid())+"/children", unix.R_OK) == nil
	if !s.HasProc {
		return errors.New("it needs a /proc of this PID namespace, and a kernel with CONFIG_PROC_CHILDREN")
	}
	// The command's terminal can send init these. A handler, unlike SIG_IGN, is not inherited.
	for _, sent := range []os.Signal{unix.SIGINT, unix.SIGQUIT, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU} {
		if !signal.Ignored(sent) {
			signal.Notify(make(chan os.Signal, 1), sent)
		}
	}
	err := errors.Join(subreaper.AdoptOrphans(), unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
	if err != nil {
		return err
	}
	if s.Ruleset, err = landlock.New(landlock.Options{RefusesTCP: true}); err != nil {
		return err
	}
	if err := s.CheckGuard(); err != nil {
		return errors.New("the guard cannot run, as " + err.Error())
	}
	// This is for TIOCGPTPEER, which opens a pty through its master and not by a path.
	const usePty = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_WRITE_FILE |
		unix.LANDLOCK_ACCESS_FS_IOCTL_DEV
	return allowPath(s.Ruleset, "/dev/pts", usePty)
}

// Build lets the command read what the plan would have mounted.
func (*Unmounted) Build(s *sandboxinit.Sandbox) error {
	if err := s.ReceivePlan(); err != nil {
		return err
	}
	if err := s.PlaceMounts(func(m link.Mount) error { return allowMount(s, m) }); err != nil {
		return err
	}
	err := s.AnswerProbe()
	if errors.Is(err, sandboxinit.ErrListenerTaken) {
		return noGuardFailure()
	}
	return err
}

func allowMount(s *sandboxinit.Sandbox, m link.Mount) error {
	switch {
	case m.Flags&link.Socket != 0:
		s.Sockets = append(s.Sockets, m.Path)
	case m.Op == link.Tmpfs && m.Flags&link.Writable != 0: // a volume of a pod
		s.Scratch = append(s.Scratch, m.Path)
	case m.Op == link.Bind && m.Source == m.Path && m.Flags&link.Device == 0:
		return allowPath(s.Ruleset, m.Path, landlock.Read)
	}
	return nil
}

// noGuardFailure is a link.FailHost, because this mode cannot go on without the guard as the others can.
func noGuardFailure() error {
	return &sandboxinit.Failure{Reason: link.FailHost, Err: sandboxinit.ErrListenerTaken.Err}
}

// Enter prepares a guard that stands in for the namespaces.
func (u *Unmounted) Enter(s *sandboxinit.Sandbox, request *sandboxinit.Request) error {
	if err := sandboxinit.ReplaceHostNull(request.Streams); err != nil {
		return err
	}
	if err := s.DropCapabilities(); err != nil {
		return err
	}
	// The supervisor asks for no write guard only after a start that found the listener taken.
	if !request.Guard.Writes {
		return noGuardFailure()
	}
	u.confinesSignals = kernel.LandlockABI() >= kernel.LandlockScopesSince
	return s.PrepareGuard(request, &guard.NoNamespaces{
		Mounts:          s.Plan.Mounts,
		CredentialPorts: s.Plan.CredentialPorts,
		ProcSecrets:     kernel.SecretsInProc(),
		ConfinesSignals: u.confinesSignals,
		Hand:            s.Supervisor.Tell,
	})
}

// LimitProcesses only makes the command die with init. With no user namespace, RLIMIT_NPROC would count all that the
// user runs, so the limit is left to the watchdog.
func (*Unmounted) LimitProcesses(script *spawn.Script, _ int64) {
	script.Call("following init", unix.SYS_PRCTL, unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL))
}

// Confine applies Landlock, and a filter that also refuses what namespaces would have kept from the host.
func (u *Unmounted) Confine(s *sandboxinit.Sandbox, script *spawn.Script, limits link.Limits) error {
	return s.Confine(script, limits, seccomp.Options{OnHost: true, ConfinesSignals: u.confinesSignals})
}

// UnshareDescriptors uses close_range, because a container's own filter refuses any unshare.
func (*Unmounted) UnshareDescriptors(script *spawn.Script) {
	const flags = unix.CLOSE_RANGE_UNSHARE | unix.CLOSE_RANGE_CLOEXEC
	script.Call("leaving init's descriptors", unix.SYS_CLOSE_RANGE, math.MaxUint32, math.MaxUint32, flags)
}

// Processes are init's descendants.
func (*Unmounted) Processes(command int) sandboxinit.Processes {
	return sandboxinit.Processes{List: subreaper.Descendants, KillAll: func() { killChildren(command) }}
}

// EndAll kills init's children until there are none, as the orphans of each become init's in their turn.
func (*Unmounted) EndAll(_ *sandboxinit.Sandbox, command int) {
	sandboxinit.ReapAll(func() { killChildren(command) })
}

// killChildren kills the command's process group, and each child of init with its group.
func killChildren(command int) {
	if command != 0 {
		_ = syscall.Kill(-command, syscall.SIGKILL)
	}
	for _, pid := range subreaper.Children(os.Getpid()) {
		if group, _ := unix.Getpgid(pid); group > 1 && group != os.Getpid() {
			_ = syscall.Kill(-group, syscall.SIGKILL)
		}
		_ = syscall.Kill(pid, syscall.SIGKILL)
	}
}

// Lingers is false.
func (*Unmounted) Lingers() bool { return false }
