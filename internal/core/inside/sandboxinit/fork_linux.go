package sandboxinit

import (
	"errors"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard"
	"github.com/cordon/cordon/internal/core/inside/seccomp"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/spawn"
)

// Forker is the part of a Mode that shapes the command's process. Its methods add the system calls that the child
// makes between fork and exec.
type Forker interface {
	// LimitProcesses bounds the command's processes. A limit of 0 allows any number.
	LimitProcesses(script *spawn.Script, limit int64)
	// Confine puts the child behind the walls.
	Confine(s *Sandbox, script *spawn.Script, limits link.Limits) error
	// UnshareDescriptors gives the child its own table of descriptors.
	UnshareDescriptors(script *spawn.Script)
	// Processes tells the watchdog how to find the sandbox's processes. command is as for Mode.EndAll.
	Processes(command int) Processes
}

// fork starts the command. The child shares init's descriptors until it has installed its seccomp filter, which is how
// init comes to hold the guard's listener.
func (s *Sandbox) fork(l *Launch) (int, error) {
	script := new(spawn.Script)
	script.Call("starting a process group", unix.SYS_SETPGID)
	if l.Placement == link.Foreground {
		script.TakeTerminal(l.Terminal)
	}
	if err := s.AddLimits(script, l); err != nil {
		return 0, err
	}
	if err := s.mode.Confine(s, script, l.Limits); err != nil {
		return 0, err
	}
	s.mode.UnshareDescriptors(script)
	l.AddFiles(script)
	pid, err := l.Exec(script, unix.CLONE_FILES)
	if err == nil {
		return pid, nil
	}
	err = s.Guard.dropListener(err)
	if errors.Is(err, ErrListenerTaken) && s.Guard.dropIfOptional() {
		return s.fork(l)
	}
	return 0, err
}

// AddFiles gives the child the command's streams, and its limit on open files.
func (l *Launch) AddFiles(script *spawn.Script) {
	script.Files(l.Streams...)
	if l.Limits.NoFile > 0 {
		lowerLimit(script, unix.RLIMIT_NOFILE, l.Limits.NoFile)
	} else {
		script.RestoreFileLimit()
	}
}

// Exec runs a script in a child that is cloned with flags, and then the command's program.
func (l *Launch) Exec(script *spawn.Script, flags uintptr) (pid int, err error) {
	pid, err = script.Exec(flags, l.Program, l.Argv, l.Env)
	if errno, ok := spawn.ExecErrno(err); ok {
		return 0, ExecError{errno}
	}
	return pid, err
}

// Confine has the child put itself under no_new_privs, Landlock and seccomp. Init stays outside the Landlock domain,
// which therefore also shields init from the command. options holds what the mode wants of the filter.
func (s *Sandbox) Confine(script *spawn.Script, limits link.Limits, options seccomp.Options) error {
	if needsWatchdog(limits) && !s.HasProc {
		return errors.New("memory and pids limits cannot be enforced without a cgroup or /proc, " +
			"and this container allows neither; set them on the container instead")
	}
	options.PinnedCores = limits.Cores > 0
	options.WatchedMemory = limits.Memory > 0
	var flags uintptr
	if g := s.Guard.guard; g != nil {
		options.StaysDumpable = ptraceCapability() == 0
		options.Guarded = g.Handed()
		options.GuardsWrites = g.GuardsWrites()
		flags = guard.FilterFlags()
	}
	script.Call("setting no_new_privs", unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1)
	if s.Ruleset.Exists() {
		script.Call("applying Landlock", unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(s.Ruleset.FD()))
	}
	program := spawn.Address(script, seccomp.Command(options).Program())
	script.Call("applying seccomp", unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, program)
	s.Guard.listener = script.Result()
	return nil
}

// ConfineThread puts the calling goroutine's thread behind the walls for good, so that every child forked from it is
// in the same Landlock domain. The thread runs no other goroutine, and the runtime starts no thread from it.
func (s *Sandbox) ConfineThread(limits link.Limits) error {
	runtime.LockOSThread()
	script := new(spawn.Script)
	header, kept := keptCapabilities()
	script.Call("dropping capabilities", unix.SYS_CAPSET, spawn.Address(script, header), spawn.Address(script, kept))
	if err := s.mode.Confine(s, script, limits); err != nil {
		return err
	}
	if err := script.RunHere(); err != nil {
		return s.Guard.dropListener(err)
	}
	return nil
}

// UnshareDescriptors has the child call unshare, to get its own table of descriptors.
func UnshareDescriptors(script *spawn.Script) {
	script.Call("leaving init's descriptors", unix.SYS_UNSHARE, unix.CLONE_FILES)
}
