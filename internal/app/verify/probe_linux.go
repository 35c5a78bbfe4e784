package verify

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

func probeKernel(name, word string, pid int) error {
	switch name {
	case "trace":
		return unix.PtraceSeize(pid)
	case "prlimit":
		return unix.Prlimit(pid, unix.RLIMIT_CORE, &unix.Rlimit{}, nil)
	case "renice":
		return unix.Setpriority(unix.PRIO_PROCESS, pid, 19)
	case "userns":
		cmd := exec.Command("true") //nolint:forbidigo // the attempt under test
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER}
		return cmd.Run()
	case "uevents":
		_, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_KOBJECT_UEVENT)
		return err
	case "call":
		return reach(word)
	case "inject":
		return inject()
	case "type":
		return unix.IoctlSetPointerInt(0, unix.TIOCSTI, 'x')
	}
	return errors.ErrUnsupported
}

// reach makes a system call with arguments that can do nothing. Any answer but ENOSYS shows that the call got past the
// filter.
func reach(name string) error {
	number, known := map[string]uintptr{
		"mount": unix.SYS_MOUNT, "fsopen": unix.SYS_FSOPEN, "setns": unix.SYS_SETNS, "bpf": unix.SYS_BPF,
		"io_uring_setup": unix.SYS_IO_URING_SETUP, "keyctl": unix.SYS_KEYCTL,
		"perf_event_open": unix.SYS_PERF_EVENT_OPEN, "userfaultfd": unix.SYS_USERFAULTFD,
		"open_by_handle_at": unix.SYS_OPEN_BY_HANDLE_AT, "finit_module": unix.SYS_FINIT_MODULE,
	}[name]
	if !known {
		return errors.ErrUnsupported
	}
	if _, _, errno := unix.RawSyscall6(number, ^uintptr(0), 0, 0, 0, 0, 0); errno == unix.ENOSYS {
		return errno
	}
	return nil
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
	return cmd.Wait()
}
