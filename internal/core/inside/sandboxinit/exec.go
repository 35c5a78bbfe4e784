package sandboxinit

import (
	"errors"
	"fmt"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
)

// launch is a command that is ready to be forked.
type launch struct {
	program    string
	argv, env  []string
	streams    []int
	foreground bool
	limits     link.Limits
	cgroups    []int // cgroup.procs files
	// seed picks the cores to pin, so that commands with one seed share theirs. Zero is any.
	seed uint64 //nolint:unused // only Linux pins cores
}

// execError is a failure of the exec itself, once all before it has worked.
type execError struct{ syscall.Errno }

// takeStreams returns the descriptors that follow those of the streams. A terminal's place holds -1.
func (l *launch) takeStreams(command *link.Command, fds []int) (rest []int) {
	count := 3
	if command.Reply {
		count++
	}
	for i := range count {
		if l.streams = append(l.streams, -1); command.Terminals&(1<<i) == 0 {
			l.streams[i], fds = fds[0], fds[1:]
		}
	}
	return fds
}

func (l *launch) useTerminal(fd int) {
	for i := range l.streams {
		if l.streams[i] < 0 {
			l.streams[i] = fd
		}
	}
}

func (g *guest) exec(command *link.Command, fds []int) (err error) {
	l, recordsDir := &launch{argv: command.Argv, env: command.Env, limits: command.Limits, cgroups: fds}, -1
	if !command.Guard.Warm {
		l.cgroups = l.takeStreams(command, fds)
		defer link.CloseAll(fds[:len(fds)-len(l.cgroups)])
	}
	mounts := map[string]int{}
	if command.Guard.Run != "" {
		// These stay open. The record's lock tells other runs that this one lives.
		recordsDir, l.cgroups = l.cgroups[0], l.cgroups[2:]
		for _, root := range command.Guard.Mounted {
			mounts[root], l.cgroups = l.cgroups[0], l.cgroups[1:]
		}
	}
	g.lingers = g.lingers || len(l.cgroups) > 0
	if g.walls != nil {
		if err := g.walls.enter(l, command.Guard); err != nil {
			return err
		}
		if err := g.prepareGuard(command, recordsDir, mounts, l.streams); err != nil {
			return err
		}
	}
	if command.Guard.Warm {
		g.template = l
		return nil
	}
	defer link.CloseAll(l.cgroups)
	if command.Terminals != 0 {
		if l.foreground, err = g.openTerminal(); err != nil {
			return fmt.Errorf("cannot make a terminal: %w", err)
		}
		l.useTerminal(g.terminal.fd)
	}
	g.pid, err = g.launch(l, command, g.fork)
	return err
}

// launch finds and judges the program, and has fork start it in init's own directory.
func (g *guest) launch(l *launch, command *link.Command, fork func(*launch) (int, error)) (pid int, err error) {
	if err := syscall.Chdir(command.Dir); err != nil {
		return 0, failure{link.FailDirectory, fmt.Errorf("cannot start in %s: %w", command.Dir, err)}
	}
	l.env = g.walls.withImagePath(l.env)
	if command.Script && syscall.Access(l.argv[0], 0) != nil { // an image may lack the host's shell
		l.argv = append([]string{"/bin/sh"}, l.argv[1:]...)
	}
	if l.program, err = lookPath(l.argv[0], l.env); err != nil {
		return 0, err
	}
	if !command.Script {
		if err := g.walls.judgeFirst(l, command.Dir); err != nil {
			return 0, err
		}
	}
	if pid, err = fork(l); errors.Is(err, execError{syscall.ENOEXEC}) {
		// As execvp does, take a file with no #! line for a shell script.
		l.program, l.argv = "/bin/sh", append([]string{"/bin/sh", "--", l.program}, l.argv[1:]...)
		pid, err = fork(l)
	}
	if failed, ok := errors.AsType[execError](err); ok {
		return 0, explain(l.program, failed.Errno)
	}
	return pid, err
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
		if unix.Faccessat(unix.AT_FDCWD, candidate, executable, unix.AT_EACCESS) == nil {
			return candidate, nil
		}
		unusable = candidate
	}
	if unusable != "" {
		return unusable, nil
	}
	return "", failure{link.FailNotFound, fmt.Errorf("%s: command not found", name)}
}

func explain(program string, errno syscall.Errno) error {
	switch {
	case errno != syscall.ENOENT:
		return failure{link.FailNotExecutable, fmt.Errorf("%s: %w", program, errno)}
	case syscall.Access(program, 0) == nil:
		return failure{link.FailNotFound, fmt.Errorf("%s: its interpreter was not found", program)}
	}
	return failure{link.FailNotFound, fmt.Errorf("%s: command not found", program)}
}
