package warminit

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/sandboxinit"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/subreaper"
)

// relay passes a client's signal or Resume on to its command.
func (s *server) relay(message *link.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.byID[message.ID]
	signal := syscall.Signal(message.Number)
	switch {
	case c == nil:
	case c.pid == 0 && message.Kind == link.Resume:
		s.start(c)
	case c.pid == 0 && signal == syscall.SIGKILL:
		s.fail(c, errors.New("the command was cancelled"))
	case c.pid == 0:
	case message.Kind == link.Resume:
		sandboxinit.SignalGroup(c.pid, syscall.SIGCONT)
	case message.Kind == link.Suspend:
		suspend(c.pid)
	case message.Kind == link.SignalGroup:
		sandboxinit.SignalGroup(c.pid, signal)
		if signal == syscall.SIGTSTP && c.hasTerminal() {
			suspend(c.pid)
		}
	case message.Kind == link.SignalProcess:
		c.isSignalled = true
		_ = syscall.Kill(c.pid, signal)
		if signal == syscall.SIGKILL {
			sandboxinit.SignalGroup(c.pid, signal)
		}
	}
}

// timeOut runs when a command's time is over, and again after the grace period.
func (s *server) timeOut(c *child) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.byPID[c.pid] == nil: // the command has ended, and left processes behind
		_ = syscall.Kill(-c.pid, syscall.SIGKILL)
	case s.byPID[c.pid] != c: // another command has its PID by now
	case c.hasTimedOut:
		_ = syscall.Kill(c.pid, syscall.SIGKILL)
	default:
		c.hasTimedOut = true
		s.tell(c, link.NewLimited(link.LimitTimeout))
		sandboxinit.SignalGroup(c.pid, syscall.SIGTERM)
		sandboxinit.SignalGroup(c.pid, syscall.SIGCONT)
		c.timer.Reset(sandboxinit.KillGrace)
	}
}

// killStrays kills init's children that belong to no running command. It never returns, because the children of each
// process that it kills become init's in their turn.
func (s *server) killStrays() {
	for pause := time.Millisecond; ; pause = min(2*pause, time.Second) {
		s.mu.Lock()
		for _, pid := range subreaper.Children(os.Getpid()) {
			group, _ := unix.Getpgid(pid)
			session, _ := unix.Getsid(pid)
			if s.byPID[pid] == nil && s.byPID[group] == nil && s.byPID[session] == nil {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
		}
		s.mu.Unlock()
		time.Sleep(pause)
	}
}

// suspend stops a command that leads its session, for which the kernel drops a SIGTSTP. It leaves alone a command that
// handles or ignores the signal.
func suspend(pid int) {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status") //nolint:forbidigo // in /proc
	for _, field := range []string{"\nSigIgn:\t", "\nSigCgt:\t"} {
		_, rest, _ := strings.Cut(string(status), field)
		digits, _, _ := strings.Cut(rest, "\n")
		if set, err := strconv.ParseUint(digits, 16, 64); err != nil || set&(1<<(syscall.SIGTSTP-1)) != 0 {
			return
		}
	}
	sandboxinit.SignalGroup(pid, syscall.SIGSTOP)
}
