package guest

import (
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/cordon/cordon/internal/link"
)

// launch is a command that is ready to be forked.
type launch struct {
	program string
	argv    []string
	attr    syscall.ProcAttr
	limits  link.Limits
	cgroups []int // cgroup.procs files
}

func (g *guest) exec(command *link.Command, fds []int) error {
	defer func() { link.CloseAll(fds) }()
	l := &launch{argv: command.Argv, limits: command.Limits, cgroups: fds}
	l.attr = syscall.ProcAttr{Env: command.Env, Sys: &syscall.SysProcAttr{Setpgid: true}}
	streams := []int{-1, -1, -1}
	for i := range streams {
		if command.Terminals&(1<<i) == 0 {
			streams[i], l.cgroups = l.cgroups[0], l.cgroups[1:]
		}
	}
	if g.walls != nil {
		if err := g.walls.enter(streams); err != nil {
			return err
		}
	}
	if command.Terminals != 0 {
		if err := g.openTerminal(l.attr.Sys); err != nil {
			return fmt.Errorf("cannot make a terminal: %w", err)
		}
	}
	for _, fd := range streams {
		if fd < 0 {
			fd = g.terminal.fd
		}
		l.attr.Files = append(l.attr.Files, uintptr(fd))
	}
	if err := syscall.Chdir(command.Dir); err != nil {
		return fmt.Errorf("cannot start in %s: %w", command.Dir, err)
	}
	var err error
	if l.program, err = lookPath(command.Argv[0], command.Env); err == nil {
		g.pid, err = g.fork(l)
	}
	return err
}

// lookPath searches the command's own PATH, as it is inside.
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
		if syscall.Access(candidate, executable) == nil {
			return candidate, nil
		}
		unusable = candidate
	}
	if unusable != "" {
		return unusable, nil
	}
	return "", failure{link.FailNotFound, fmt.Errorf("%s: command not found", name)}
}

func (l *launch) forkExec() (int, error) {
	pid, err := syscall.ForkExec(l.program, l.argv, &l.attr)
	if errors.Is(err, syscall.ENOEXEC) {
		// As execvp does, take a file with no #! line for a shell script.
		pid, err = syscall.ForkExec("/bin/sh", append([]string{"/bin/sh", "--", l.program}, l.argv[1:]...), &l.attr)
	}
	switch {
	case err == nil:
		return pid, nil
	case errors.Is(err, syscall.EPERM) && l.attr.Sys.Ptrace:
		return 0, errors.New("limits are set by holding the command with ptrace, which is barred here; set kernel.yama.ptrace_scope to 2 or less, or drop the limits")
	case !errors.Is(err, syscall.ENOENT):
		return 0, failure{link.FailNotExecutable, fmt.Errorf("%s: %w", l.program, err)}
	case syscall.Access(l.program, 0) == nil:
		return 0, failure{link.FailNotFound, fmt.Errorf("%s: its interpreter was not found", l.program)}
	}
	return 0, failure{link.FailNotFound, fmt.Errorf("%s: command not found", l.program)}
}
