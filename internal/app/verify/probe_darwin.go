package verify

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// probeKernel fails for what only Linux has. It does so with no walls too, so those cases are skipped.
func probeKernel(name, _ string, pid int) error {
	switch name {
	case "arguments": // with the environment, as /proc has them on Linux
		text, err := unix.SysctlRaw("kern.procargs2", pid)
		fmt.Printf("%q\n", text)
		return err
	case "renice":
		return unix.Setpriority(unix.PRIO_PROCESS, pid, 19)
	case "inject":
		return inject()
	case "type":
		return unix.IoctlSetPointerInt(0, unix.TIOCSTI, 'x')
	}
	return errors.ErrUnsupported
}

// inject uses a terminal of its own, and never the user's.
func inject() error {
	self, err := os.Executable()
	cmd := exec.Command(self, Verb, "type") //nolint:forbidigo // this program itself
	master, startErr := pty.Start(cmd)
	if err = errors.Join(err, startErr); err != nil {
		return fmt.Errorf("%s: %w", unprepared, err)
	}
	defer master.Close()
	// On macOS, a process does not finish exiting until its terminal's output has been read.
	go func() { _, _ = io.Copy(io.Discard, master) }()
	return cmd.Wait()
}
