package sandboxinit

import (
	"os"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
)

// terminal is the command's pty. Init leads its session, as a shell would:
// the kernel ignores Ctrl-Z for a group with no parent in its session.
type terminal struct {
	slave *os.File
	fd    int
	// displaced is the group that had the foreground when init took it.
	displaced int
}

// openTerminal returns once the supervisor has said where the command starts.
func (g *guest) openTerminal() (foreground bool, err error) {
	master, slave, err := pty.Open()
	if err != nil {
		return false, err
	}
	defer master.Close()
	g.terminal = &terminal{slave: slave, fd: int(slave.Fd())}
	if err := unix.IoctlSetInt(g.terminal.fd, unix.TIOCSCTTY, 0); err != nil {
		return false, err
	}
	g.walls.ownTerminal(int(master.Fd()))
	g.send(&link.Message{Kind: link.Terminal}, int(master.Fd()))
	resume, _, err := g.expect(link.Resume)
	if err != nil {
		return false, err
	}
	return resume.Number == 1, nil
}

// place moves the command to the foreground or the background, to match the
// supervisor's place on the real terminal.
func (t *terminal) place(command int, foreground bool) {
	if t == nil {
		return
	}
	own := syscall.Getpgrp()
	current, err := unix.IoctlGetInt(t.fd, unix.TIOCGPGRP)
	switch {
	case err != nil:
	case !foreground && current != own:
		t.displaced = current
		_ = setForeground(t.fd, own)
	case foreground && current == own:
		if t.displaced == 0 || setForeground(t.fd, t.displaced) != nil {
			_ = setForeground(t.fd, command)
		}
	}
}

// signal does what a key such as Ctrl-C would.
func (t *terminal) signal(signal syscall.Signal) {
	if t == nil {
		return
	} else if group, err := unix.IoctlGetInt(t.fd, unix.TIOCGPGRP); err == nil && group > 1 && group != syscall.Getpgrp() {
		_ = syscall.Kill(-group, signal)
	}
}
