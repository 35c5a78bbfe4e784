package e2e

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// probe makes one attempt, and prints "ok" or the name of its error.
func probe(name string, args []string) int {
	err := probes[name](args)
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		fmt.Println(unix.ErrnoName(errno))
		return 1
	} else if err != nil {
		fmt.Println(err)
		return 1
	}
	fmt.Println("ok")
	return 0
}

// reached makes a call with useless arguments. Any answer but ENOSYS came from the call itself.
func reached(number uintptr) func([]string) error {
	return func([]string) error {
		if _, _, errno := unix.RawSyscall6(number, ^uintptr(0), 0, 0, 0, 0, 0); errno == unix.ENOSYS {
			return errno
		}
		return nil
	}
}

func inject(request uint64) func([]string) error {
	return func([]string) error {
		key := byte('x')
		_, _, errno := unix.RawSyscall(unix.SYS_IOCTL, 0, uintptr(request), uintptr(unsafe.Pointer(&key)))
		if errno != 0 {
			return errno
		}
		return nil
	}
}

// listening runs a program under a seccomp filter with a listener, as some container managers do.
func listening(argv []string) error {
	runtime.LockOSThread()
	allow := unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	_, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER,
		unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, uintptr(unsafe.Pointer(&allow)))
	if errno != 0 {
		return errno
	}
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}

// contained runs a program as Docker's default profile would: with no namespace, and no pidfd_getfd.
func contained(argv []string) error {
	return refusing(unix.CLONE_NEWUSER, []uint32{unix.SYS_PIDFD_GETFD, unix.SYS_CLONE3}, argv)
}

// picky bars namespaces to Cordon alone, which unlike bubblewrap asks for them with a vfork.
func picky(argv []string) error { return refusing(unix.CLONE_NEWUSER|unix.CLONE_VFORK, nil, argv) }

func refusing(cloneFlags uint32, calls []uint32, argv []string) error {
	runtime.LockOSThread()
	ifEqual := func(value uint32, errno unix.Errno) []unix.SockFilter {
		return []unix.SockFilter{
			{Code: unix.BPF_JMP | unix.BPF_JEQ, K: value, Jf: 1}, {
				Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(errno),
			},
		}
	}
	const load, firstArgument = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, 16
	code := []unix.SockFilter{{Code: load}}
	for _, call := range calls {
		code = append(code, ifEqual(call, unix.ENOSYS)...)
	}
	code = slices.Concat(code,
		[]unix.SockFilter{{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_CLONE, Jf: 4}, {Code: load, K: firstArgument},
			{Code: unix.BPF_ALU | unix.BPF_AND, K: cloneFlags}},
		ifEqual(cloneFlags, unix.EPERM), []unix.SockFilter{{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}})
	program, err := exec.LookPath(argv[0])
	if err = errors.Join(err, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)); err != nil {
		return err
	} else if _, _, errno := unix.RawSyscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0,
		uintptr(unsafe.Pointer(&unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}))); errno != 0 {
		return errno
	}
	return unix.Exec(program, argv, os.Environ())
}

func number(text string) int {
	value, _ := strconv.Atoi(text)
	return value
}

var probes = map[string]func(args []string) error{
	"mount":        reached(unix.SYS_MOUNT),
	"fsopen":       reached(unix.SYS_FSOPEN),
	"setns":        reached(unix.SYS_SETNS),
	"bpf":          reached(unix.SYS_BPF),
	"io_uring":     reached(unix.SYS_IO_URING_SETUP),
	"keyctl":       reached(unix.SYS_KEYCTL),
	"clone3":       reached(unix.SYS_CLONE3),
	"pidfd_getfd":  reached(unix.SYS_PIDFD_GETFD),
	"landlock":     reached(unix.SYS_LANDLOCK_CREATE_RULESET),
	"mcp-server":   fickleServer,
	"replay":       replay,
	"crowd":        crowd,
	"race":         race,
	"race-content": raceContent,
	"race-socket":  raceSocket,
	"get":          get,
	"ask":          ask,
	"pgx":          queryPostgres,
	"swarm":        swarm,
	"listening":    listening,
	"contained":    contained,
	"picky":        picky,
	"tiocsti":      inject(unix.TIOCSTI),
	"tiocsti-high": inject(1<<32 | unix.TIOCSTI),
	"userns": func([]string) error {
		cmd := exec.Command("true")
		cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER}
		return cmd.Run()
	},
	"netlink": func([]string) error {
		_, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW, unix.NETLINK_KOBJECT_UEVENT)
		return err
	},
	"dial": func(args []string) error {
		_, err := net.DialTimeout(args[0], args[1], patience)
		return err
	},
	"prlimit": func(args []string) error {
		return unix.Prlimit(number(args[0]), unix.RLIMIT_CORE, &unix.Rlimit{}, nil)
	},
	"renice": func(args []string) error { return unix.Setpriority(unix.PRIO_PROCESS, number(args[0]), 19) },
	"trace":  func(args []string) error { return unix.PtraceSeize(number(args[0])) },
	// hog holds that many MiB for long enough to be seen.
	"hog": func(args []string) error {
		memory, err := unix.Mmap(-1, 0, number(args[0])<<20, unix.PROT_READ|unix.PROT_WRITE,
			unix.MAP_ANON|unix.MAP_PRIVATE)
		for i := 0; i < len(memory); i += 4096 {
			memory[i] = 1
		}
		time.Sleep(time.Second)
		return err
	},
	// cores tries to spread to every core, and prints how many it then has.
	"cores": func([]string) error {
		runtime.LockOSThread()
		var all, cores unix.CPUSet
		all.Fill()
		err := errors.Join(unix.SchedSetaffinity(0, &all), unix.SchedGetaffinity(0, &cores))
		fmt.Println(cores.Count())
		return err
	},
}
