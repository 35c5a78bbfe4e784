package sandboxinit

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
)

// Launch is a command that is about to be forked.
type Launch struct {
	// Program is set by Start.
	Program   string
	Argv, Env []string
	// Streams are the command's descriptors from 0 on. The pty's places hold -1 until UseTerminal.
	Streams []int
	// Terminal is the pty's slave, if the command has one.
	Terminal     int
	TerminalName string
	Placement    link.Placement
	Limits       link.Limits
	// Cgroups are the cgroup.procs files of the cgroups to join.
	Cgroups []int
	// CoreSeed picks the cores to pin, so that commands with the same seed share theirs. Zero picks at random.
	CoreSeed uint64
}

// UseTerminal gives the command a pty's slave.
func (l *Launch) UseTerminal(fd int) {
	l.Terminal = fd
	for i := range l.Streams {
		if l.Streams[i] < 0 {
			l.Streams[i] = fd
		}
	}
}

// ExecError is a failure of the exec itself, after every step before it has worked.
type ExecError struct{ syscall.Errno }

// Start moves init to the command's directory, finds and judges the program, and calls fork to start it there.
// fork must return an ExecError if the exec itself fails.
func (s *Sandbox) Start(l *Launch, command *link.Command, fork func(*Launch) (int, error)) (pid int, err error) {
	if err := syscall.Chdir(command.Dir); err != nil {
		return 0, &Failure{Reason: link.FailDirectory, Err: fmt.Errorf("cannot start in %s: %w", command.Dir, err)}
	}
	if s.Plan.ImagePath {
		l.Env = WithOwnPath(l.Env)
	}
	if command.Script && syscall.Access(l.Argv[0], 0) != nil { // an image may lack the host's shell
		l.Argv = append([]string{"/bin/sh"}, l.Argv[1:]...)
	}
	if l.Program, err = lookPath(l.Argv[0], l.Env); err != nil {
		return 0, err
	}
	if !command.Script {
		if err := s.Guard.judgeFirstExec(l, command.Dir); err != nil {
			return 0, err
		}
	}
	pid, err = fork(l)
	if errors.Is(err, ExecError{syscall.ENOEXEC}) {
		// As execvp does, take a file with no #! line for a shell script.
		l.Argv = append([]string{"/bin/sh", "--", l.Program}, l.Argv[1:]...)
		l.Program = "/bin/sh"
		pid, err = fork(l)
	}
	if failed, ok := errors.AsType[ExecError](err); ok {
		return 0, explainExec(l.Program, failed.Errno)
	}
	return pid, err
}

// lookPath searches the command's own PATH, as it is inside the sandbox.
func lookPath(name string, env []string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	var search, unusable string
	for _, variable := range env {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			search = value
		}
	}
	for dir := range strings.SplitSeq(search, ":") {
		const executable = 1
		var stat syscall.Stat_t
		candidate := dir + "/" + name
		if dir == "" || syscall.Stat(candidate, &stat) != nil || stat.Mode&syscall.S_IFMT != syscall.S_IFREG {
			continue
		}
		if unix.Faccessat(unix.AT_FDCWD, candidate, executable, unix.AT_EACCESS) == nil {
			return candidate, nil
		}
		unusable = candidate
	}
	if unusable != "" {
		return unusable, nil // the exec says what is wrong with it
	}
	return "", NotFound(name)
}

// NotFound returns the failure of a program that does not exist.
func NotFound(program string) error {
	return &Failure{Reason: link.FailNotFound, Err: fmt.Errorf("%s: command not found", program)}
}

func explainExec(program string, errno syscall.Errno) error {
	switch {
	case errno != syscall.ENOENT:
		return &Failure{Reason: link.FailNotExecutable, Err: fmt.Errorf("%s: %w", program, errno)}
	case syscall.Access(program, 0) == nil:
		return &Failure{Reason: link.FailNotFound, Err: fmt.Errorf("%s: its interpreter was not found", program)}
	}
	return NotFound(program)
}

// WithOwnPath appends this process's PATH, which in a container is the image's, to the PATH in env.
func WithOwnPath(env []string) []string {
	i := slices.IndexFunc(env, func(pair string) bool { return strings.HasPrefix(pair, "PATH=") })
	if i < 0 {
		return env
	}
	env = slices.Clone(env)
	if env[i] != "PATH=" {
		env[i] += ":"
	}
	env[i] += cmp.Or(os.Getenv("PATH"), "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
	return env
}
