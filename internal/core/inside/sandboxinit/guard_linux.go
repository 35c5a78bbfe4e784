package sandboxinit

import (
	"errors"
	"os"
	"path"
	"runtime"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard"
	"github.com/cordon/cordon/internal/core/inside/seccomp"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/commandrules"
)

const truncateSince = 3

var errListenerTaken = failure{link.FailGuard, errors.New("this host already has a seccomp listener on Cordon, and there can be only one")}

// checkGuard returns what this host lacks for the guard.
func (w *walls) checkGuard() error {
	const onlyWithCapability, noTracing = '2', '3'
	switch scope, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope"); {
	case guard.FilterFlags() == 0:
		return failure{link.FailGuard, errors.New("it needs Linux 5.19 or later")}
	case w.landlock.fd < 0:
		return failure{link.FailGuard, errors.New("it needs Landlock")}
	case !w.hasProc:
		return failure{link.FailGuard, errors.New("it needs /proc, which this container refuses")}
	case len(scope) > 0 && (scope[0] == noTracing || scope[0] == onlyWithCapability && tracing() == 0):
		return failure{link.FailGuard, errors.New("it cannot read the command's calls with kernel.yama.ptrace_scope = " + string(scope[:1]))}
	}
	return nil
}

// probeGuard always returns an error, as nothing is to run. It is FailGuard if the guard cannot.
func (w *walls) probeGuard() error {
	if err := w.checkGuard(); err != nil {
		return err
	}
	program := seccomp.Init().Program()
	if _, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, guard.FilterFlags(), uintptr(unsafe.Pointer(program))); errno == unix.EBUSY && w.mode == link.Unmounted {
		return failure{link.FailHost, errListenerTaken.error}
	} else if errno == unix.EBUSY {
		return errListenerTaken
	}
	return errors.New("the probe is over")
}

func (g *guest) prepareGuard(command *link.Command, recordsDir int, mounts map[string]int, streams []int) error {
	w, request := g.walls, command.Guard
	if w.mode == link.Unmounted && !request.Writes {
		return failure{link.FailHost, errListenerTaken.error}
	} else if err := w.checkGuard(); err != nil && (request.Writes || len(request.Commands.Rules) > 0) {
		return err
	} else if err != nil {
		return nil //nolint:nilerr // the proxies serve without it, and `cordon policy` says so
	}
	abi := LandlockABI()
	options := guard.Options{
		Guard: request, RecordsDir: recordsDir, GuardWritten: w.served, Streams: streams, Sockets: w.sockets, HostPorts: w.plan.HostPorts, NamePort: w.namePort,
		Truncates: abi >= truncateSince, ConfinesSockets: abi >= socketsSince, Send: func(message *link.Message) { g.send(message) },
		Features: g.features.Guard, Mounts: mounts, Timeout: time.Duration(command.Limits.TimeoutNano),
	}
	if w.mode == link.Unmounted {
		options.Unmounted, options.CredentialPorts, options.ProcSecrets, options.Hand = w.plan.Mounts, w.plan.CredentialPorts, SecretsInProc(), g.send
		options.ConfinesSockets, options.ConfinesSignals = false, abi >= scopesSince
	}
	w.guard = guard.New(options)
	return nil
}

// judgeFirst holds the command's own program to the rules, now that its links can be followed.
func (w *walls) judgeFirst(l *launch, dir string) error {
	if w == nil || w.guard == nil || !w.guard.HasCommandRules() {
		return nil
	}
	e := commandrules.Exec{Path: l.program, Argv: l.argv, Dir: dir, By: func(int) commandrules.Process { return commandrules.Process{} }}
	if !path.IsAbs(e.Path) {
		e.Path = dir + "/" + e.Path
	}
	e.Real = hostfs.Resolve(e.Path).Path
	if verdict := w.guard.Judge(e); verdict.Outcome == commandrules.Denied {
		return refusal(verdict)
	}
	return nil
}

// dropListener cleans up after a child that did not get to run.
func (w *walls) dropListener(cause error) error {
	if w.guard == nil {
		return cause
	}
	if fd := int(*w.listener); fd > 0 {
		_ = unix.Close(fd)
	} else if syscall.Errno(-fd) == unix.EBUSY {
		return errListenerTaken
	}
	return cause
}

// forgoGuard reports whether a start that failed can be tried again with no guard, as that was only for sockets.
func (w *walls) forgoGuard(cause error) bool {
	if !errors.Is(cause, errListenerTaken) || w.guard.Writes || w.guard.HasCommandRules() {
		return false
	}
	w.guard = nil
	return true
}

func (w *walls) startGuard() {
	if w == nil || w.guard == nil {
		return
	}
	go func() {
		// The guard must be able to do no more than the command could.
		if !w.disarmed {
			runtime.LockOSThread()
			if header, kept := keptCapabilities(); unix.Capset(header, &kept[0]) != nil {
				syscall.Exit(1)
			}
		}
		w.guard.Serve(int(*w.listener))
	}()
}

func (w *walls) ending() {
	if w != nil && w.guard != nil {
		w.guard.Ending()
	}
}

func (w *walls) ownTerminal(master int) {
	if w != nil && w.guard != nil {
		w.guard.OwnTerminal(master)
	}
}

func (w *walls) finishGuard() {
	if w != nil && w.guard != nil {
		w.guard.Finish()
	}
}

func (w *walls) abandonGuard() {
	if w != nil && w.guard != nil {
		w.guard.Abandon()
	}
}
