package sandboxinit

import (
	"errors"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard"
	"github.com/cordon/cordon/internal/core/inside/seccomp"
	"github.com/cordon/cordon/internal/core/shared/kernel"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// ErrListenerTaken is the failure of a Cordon that runs under another seccomp listener, such as another Cordon's.
var ErrListenerTaken = &Failure{
	Reason: link.FailGuard,
	Err:    errors.New("this host already has a seccomp listener on Cordon, and there can be only one"),
}

// CheckGuard returns what this host lacks for the guard, as a link.FailGuard.
func (s *Sandbox) CheckGuard() error {
	const onlyWithCapability, noTracing = '2', '3'
	scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
	var lack string
	switch {
	case guard.FilterFlags() == 0:
		lack = "it needs Linux 5.19 or later"
	case !s.Ruleset.Exists():
		lack = "it needs Landlock"
	case !s.HasProc:
		lack = "it needs /proc, which this container refuses"
	case len(scope) > 0 && (scope[0] == noTracing || scope[0] == onlyWithCapability && ptraceCapability() == 0):
		lack = "it cannot read the command's calls with kernel.yama.ptrace_scope = " + string(scope[:1])
	default:
		return nil
	}
	return &Failure{Reason: link.FailGuard, Err: errors.New(lack)}
}

// AnswerProbe returns nil unless the plan came as a probe. For a probe it always returns an error, as nothing is to
// run. The error is a link.FailGuard if the guard cannot run here.
func (s *Sandbox) AnswerProbe() error {
	if !s.isProbe {
		return nil
	}
	if err := s.CheckGuard(); err != nil {
		return err
	}
	program := unsafe.Pointer(seccomp.Init().Program())
	flags := guard.FilterFlags()
	_, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(program))
	if errno == unix.EBUSY {
		return ErrListenerTaken
	}
	return errors.New("the probe is over")
}

// PrepareGuard fills s.Guard. If the guard cannot run, that is an error only for a request that needs it to judge
// writes or commands. noNamespaces is nil for a sandbox that has namespaces.
func (s *Sandbox) PrepareGuard(request *Request, noNamespaces *guard.NoNamespaces) error {
	if err := s.CheckGuard(); err != nil {
		if request.Guard.Writes || len(request.Guard.Commands.Rules) > 0 {
			return err
		}
		return nil // the proxies serve without the guard, and `cordon policy` says so
	}
	abi := kernel.LandlockABI()
	options := guard.Options{
		GuardSpec:       request.Guard,
		Features:        s.features.Guard,
		RecordsDir:      request.recordsDir,
		Mounts:          request.hostMounts,
		Timeout:         request.Limits.Timeout(),
		GuardWritten:    s.guardWritten,
		Plan:            s.Plan.Mounts,
		Inodes:          s.inodes,
		Streams:         request.Streams,
		Truncates:       abi >= kernel.LandlockTruncateSince,
		ConfinesSockets: abi >= kernel.LandlockSocketsSince && noNamespaces == nil,
		Sockets:         s.Sockets,
		HostPorts:       s.Plan.HostPorts,
		NamePort:        s.namePort,
		Send:            func(message *link.Message) { s.Supervisor.Tell(message) },
		NoNamespaces:    noNamespaces,
	}
	if err := options.Validate(); err != nil {
		return err
	}
	s.Guard.guard = guard.New(options)
	return nil
}

// GuardSlot holds the sandbox's guard. If there is none, its methods do nothing.
type GuardSlot struct {
	guard *guard.Guard
	// listener points at the answer to the child's seccomp call: the guard's descriptor, or minus an errno.
	listener *uintptr
	// allThreadsDropped is set once every thread of init has dropped its capabilities.
	allThreadsDropped bool
}

// Start serves the guard in the background.
func (g *GuardSlot) Start() {
	if g.guard == nil {
		return
	}
	go func() {
		// The guard must be able to do no more than the command could.
		if !g.allThreadsDropped {
			runtime.LockOSThread()
			header, kept := keptCapabilities()
			if unix.Capset(header, &kept[0]) != nil {
				syscall.Exit(1)
			}
		}
		g.guard.Serve(int(*g.listener))
	}()
}

// judgeFirstExec applies the command rules to the command's own program, now that its links can be followed.
func (g *GuardSlot) judgeFirstExec(l *Launch, dir string) error {
	if g.guard == nil {
		return nil
	}
	if denial := g.guard.JudgeFirstExec(l.Program, l.Argv, dir); denial != nil {
		return &Failure{Reason: link.FailCommand, Err: errors.New(denial.What), Hint: denial.Hint}
	}
	return nil
}

// dropListener cleans up after a child that did not get to run, and returns the cause to report.
func (g *GuardSlot) dropListener(cause error) error {
	if g.guard == nil {
		return cause
	}
	answer := int(*g.listener)
	if syscall.Errno(-answer) == unix.EBUSY {
		return ErrListenerTaken
	}
	if answer > 0 {
		_ = unix.Close(answer)
	}
	return cause
}

// dropIfOptional empties the slot if the guard was to serve only calls on sockets, and reports whether it did.
func (g *GuardSlot) dropIfOptional() bool {
	if g.guard.GuardsWrites() || g.guard.HasCommandRules() {
		return false
	}
	g.guard = nil
	return true
}

// Use calls use with the guard, if there is one.
func (g *GuardSlot) Use(use func(*guard.Guard)) {
	if g.guard != nil {
		use(g.guard)
	}
}

// OwnTerminal tells the guard that a pty is the sandbox's own.
func (g *GuardSlot) OwnTerminal(master int) { g.Use(func(g *guard.Guard) { g.OwnTerminal(master) }) }

// Abandon has the guard finish a run whose supervisor has gone.
func (g *GuardSlot) Abandon() { g.Use((*guard.Guard).Abandon) }

// Deliver takes an Answer message.
func (g *GuardSlot) Deliver(answer *link.Message) { g.Use(func(g *guard.Guard) { g.Deliver(answer) }) }

// HangUp says that no Answer will come.
func (g *GuardSlot) HangUp() { g.Use((*guard.Guard).HangUp) }

func (g *GuardSlot) settle() { g.Use((*guard.Guard).Settle) }

func (g *GuardSlot) ending() { g.Use((*guard.Guard).Ending) }

func (g *GuardSlot) finish() { g.Use((*guard.Guard).Finish) }
