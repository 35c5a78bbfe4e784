package sandboxinit

import (
	"os"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
)

// terminal is the command's pty. Init leads its session, as a shell would, because the kernel ignores Ctrl-Z for a
// process group that has no parent in its session. The methods do nothing on a nil terminal.
type terminal struct {
	slave *os.File
	fd    int
	// displaced is the group that had the foreground when init took it.
	displaced int
}

// openTerminal hands the supervisor a new pty, and returns once the supervisor has said where the command starts.
func (s *Sandbox) openTerminal() (*terminal, link.Placement, error) {
	master, slave, err := pty.Open()
	if err != nil {
		return nil, 0, err
	}
	defer master.Close()
	t := &terminal{slave: slave, fd: int(slave.Fd())}
	if err := unix.IoctlSetInt(t.fd, unix.TIOCSCTTY, 0); err != nil {
		return nil, 0, err
	}
	s.Guard.OwnTerminal(int(master.Fd()))
	s.Supervisor.Tell(&link.Message{Kind: link.Terminal}, int(master.Fd()))
	resume, _, err := s.Supervisor.Expect(link.Resume)
	if err != nil {
		return nil, 0, err
	}
	return t, resume.Placement(), nil
}

// place moves the command to the foreground or the background, to match the supervisor's place on the real terminal.
func (t *terminal) place(command int, placement link.Placement) {
	if t == nil {
		return
	}
	own := syscall.Getpgrp()
	current, err := unix.IoctlGetInt(t.fd, unix.TIOCGPGRP)
	switch {
	case err != nil:
	case placement != link.Foreground && current != own:
		t.displaced = current
		_ = setForeground(t.fd, own)
	case placement == link.Foreground && current == own:
		if t.displaced == 0 || setForeground(t.fd, t.displaced) != nil {
			_ = setForeground(t.fd, command)
		}
	}
}

// signal signals the foreground group, as a key such as Ctrl-C would.
func (t *terminal) signal(signal syscall.Signal) {
	if t == nil {
		return
	}
	group, err := unix.IoctlGetInt(t.fd, unix.TIOCGPGRP)
	if err == nil && group > 1 && group != syscall.Getpgrp() {
		_ = syscall.Kill(-group, signal)
	}
}
