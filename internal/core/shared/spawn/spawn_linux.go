package spawn

import (
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"syscall"
	"unsafe"

	"github.com/cordon/cordon/internal/core/shared/spawn/sigaction"
	"github.com/cordon/cordon/internal/core/shared/spawn/startlimit"
)

// call is one system call. The assembly reads it by field.
type call struct {
	number   uintptr
	args     [6]uintptr
	optional uintptr  // 1 if a failure does not stop the script
	result   *uintptr // where the kernel's answer goes
	next     *call
}

// vfork starts a child that shares this process's memory. With CLONE_VFORK, it returns when the child has exec'd or
// exited. The child runs no Go code and uses no stack: it only makes the calls, with every signal blocked. The signal
// mask from before is left in *mask.
//
//go:noescape
func vfork(flags uintptr, first *call, mask *uint64) (pid int)

// Script is the list of system calls that a child makes. It can be run once.
type Script struct {
	calls []*call
	names []string
	kept  []any // what the arguments point at, so that the collector keeps it
}

// Error is a call that failed in the child, or the clone itself.
type Error struct {
	Step  string
	Errno syscall.Errno
}

func (e *Error) Error() string { return e.Step + ": " + e.Errno.Error() }

func (e *Error) Unwrap() error { return e.Errno }

const execStep = "exec"

// setMask is SIG_SETMASK.
const setMask = 2

// OwnExec returns a random number that a script passes as the unused fourth argument of its exec. A seccomp filter must
// let a call with this number through, because the parent cannot answer for the guard until the exec is done. No other
// process knows the number.
var OwnExec = sync.OnceValue(rand.Uint32)

// ExecErrno returns the error of the exec itself, if that is what err is.
func ExecErrno(err error) (syscall.Errno, bool) {
	if failed, ok := errors.AsType[*Error](err); ok && failed.Step == execStep {
		return failed.Errno, true
	}
	return 0, false
}

func (s *Script) add(name string, number uintptr, args ...uintptr) *call {
	c := &call{number: number, result: new(uintptr)}
	copy(c.args[:], args)
	if len(s.calls) > 0 {
		s.calls[len(s.calls)-1].next = c
	}
	s.calls = append(s.calls, c)
	s.names = append(s.names, name)
	return c
}

// Call adds a call that must succeed. name says what it is for, in an error.
func (s *Script) Call(name string, number uintptr, args ...uintptr) { s.add(name, number, args...) }

// Result returns where the last call's answer will be. It stays 0 if the call is not reached.
func (s *Script) Result() *uintptr { return s.calls[len(s.calls)-1].result }

// Chain passes the result of the last call but one to the last call, as its first argument.
func (s *Script) Chain() { s.calls[len(s.calls)-2].result = &s.calls[len(s.calls)-1].args[0] }

// Try adds a call that may fail.
func (s *Script) Try(number uintptr, args ...uintptr) { s.add("", number, args...).optional = 1 }

// Address returns value's address as an argument, and keeps it valid.
func Address[T any](s *Script, value *T) uintptr {
	s.kept = append(s.kept, value) // which also moves it to the heap, where it stays put
	return uintptr(unsafe.Pointer(value))
}

// Text returns the address of a C string, as an argument.
func (s *Script) Text(text string) uintptr { return Address(s, &append([]byte(text), 0)[0]) }

func (s *Script) texts(texts []string) uintptr {
	addresses := make([]uintptr, len(texts)+1)
	for i, text := range texts {
		addresses[i] = s.Text(text)
	}
	return Address(s, &addresses[0])
}

// Write adds a write of text to a descriptor.
func (s *Script) Write(name string, fd int, text string) {
	s.add(name, syscall.SYS_WRITE, uintptr(fd), s.Text(text), uintptr(len(text)))
}

// WriteFile adds a write of text to a file that exists.
func (s *Script) WriteFile(file, text string) {
	opened := s.add("opening "+file, syscall.SYS_OPENAT, 0, s.Text(file), syscall.O_WRONLY|syscall.O_CLOEXEC)
	s.Write("writing "+file, 0, text)
	opened.result = &opened.next.args[0]
}

// Files makes fds the child's descriptors 0, 1, 2 and so on.
func (s *Script) Files(fds ...int) {
	const step = "passing a descriptor"
	// Copy them all out of the way first, as one may have the number that another is to get.
	copies := make([]*call, len(fds))
	for i, fd := range fds {
		copies[i] = s.add(step, syscall.SYS_FCNTL, uintptr(fd), syscall.F_DUPFD_CLOEXEC, uintptr(len(fds)))
	}
	for i, copied := range copies {
		copied.result = &s.add(step, syscall.SYS_DUP3, 0, uintptr(i)).args[0]
	}
}

// TakeTerminal makes the child's process group, which it must lead, a terminal's foreground.
func (s *Script) TakeTerminal(fd int) {
	own := s.add("", syscall.SYS_GETPID).result
	s.add("taking the terminal", syscall.SYS_IOCTL, uintptr(fd), syscall.TIOCSPGRP, Address(s, own))
}

// RestoreFileLimit undoes the runtime's raising of the soft limit on open files.
func (s *Script) RestoreFileLimit() {
	var now syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &now) != nil {
		return
	}
	// Any other value was set by the program, and stays.
	if now.Cur == now.Max-1 && now.Max == startlimit.Files[1] {
		s.Try(syscall.SYS_PRLIMIT64, 0, syscall.RLIMIT_NOFILE, Address(s, &startlimit.Files))
	}
}

// Exec runs the script in a child cloned with flags, then runs program there.
func (s *Script) Exec(flags uintptr, program string, argv, env []string) (pid int, err error) {
	// A handler must never run in the child, on this process's memory.
	byDefault := Address(s, new([4]uint64))
	for _, signal := range sigaction.Handled() {
		s.add("resetting a signal", syscall.SYS_RT_SIGACTION, uintptr(signal), byDefault, 0, 8)
	}
	mask := new(uint64)
	s.add("unblocking signals", syscall.SYS_RT_SIGPROCMASK, setMask, Address(s, mask), 0, 8)
	s.add(execStep, syscall.SYS_EXECVE, s.Text(program), s.texts(argv), s.texts(env), uintptr(OwnExec()))
	return s.start(flags, mask)
}

// Run runs the script in a child that then ends. Its signals stay blocked.
func (s *Script) Run() error { return s.run(0) }

// RunSharingFiles is Run, but what the child opens is open in this process too.
func (s *Script) RunSharingFiles() error { return s.run(syscall.CLONE_FILES) }

func (s *Script) run(flags uintptr) error {
	s.add("", syscall.SYS_EXIT_GROUP)
	pid, err := s.start(flags, new(uint64))
	if err == nil {
		Reap(pid)
	}
	return err
}

// Detach starts the script in a child that then ends, and does not wait. The caller must keep the script for good, as
// the child reads it.
func (s *Script) Detach() {
	s.add("", syscall.SYS_EXIT_GROUP)
	vfork(syscall.CLONE_VM|uintptr(syscall.SIGCHLD), s.calls[0], new(uint64))
}

// RunHere makes the calls on the calling thread, with no child.
func (s *Script) RunHere() error {
	defer runtime.KeepAlive(s)
	for i, c := range s.calls {
		a := &c.args
		result, _, errno := syscall.Syscall6(c.number, a[0], a[1], a[2], a[3], a[4], a[5])
		*c.result = result
		if errno != 0 && c.optional == 0 {
			*c.result = -uintptr(errno)
			return &Error{s.names[i], errno}
		}
	}
	return nil
}

func (s *Script) start(flags uintptr, mask *uint64) (pid int, err error) {
	pid = vfork(flags|syscall.CLONE_VM|syscall.CLONE_VFORK|uintptr(syscall.SIGCHLD), s.calls[0], mask)
	runtime.KeepAlive(s)
	if pid < 0 {
		return 0, &Error{"clone", syscall.Errno(-pid)}
	}
	for i, c := range s.calls {
		if result := int(*c.result); result < 0 && c.optional == 0 {
			Reap(pid)
			return 0, &Error{s.names[i], syscall.Errno(-result)}
		}
	}
	return pid, nil
}
