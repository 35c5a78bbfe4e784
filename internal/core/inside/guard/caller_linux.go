package guard

import (
	"bytes"
	"errors"
	"os"
	"path"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// caller is a thread of the command. All that is read from it is only a request:
// the guard judges what it is about to do, not who asked.
type caller struct {
	tid, process int
	proc, pidfd  int
	umask        int // -1 if it must be read
	checked      time.Time
}

// callers caches the threads that made the latest calls.
type callers struct {
	byThread map[int]*caller
	current  *caller
	// masking holds the process of each thread whose umask call may not have taken effect yet.
	masking map[int]int
}

const (
	maxCallers = 64
	// reuseTakes is far less than it takes to run through all thread numbers.
	reuseTakes = 50 * time.Millisecond
)

func newCallers() callers { return callers{byThread: map[int]*caller{}, masking: map[int]int{}} }

func (cs *callers) arrived(tid int) {
	cs.current = nil
	delete(cs.masking, tid)
}

func (cs *callers) drop(c *caller) {
	delete(cs.byThread, c.tid)
	_, _ = unix.Close(c.proc), unix.Close(c.pidfd)
}

func (g *Guard) caller() *caller {
	cs, tid := &g.callers, int(g.now.tid)
	if cs.current != nil {
		return cs.current
	}
	if c := cs.byThread[tid]; c != nil {
		// The number may have passed to another thread.
		if time.Since(c.checked) < reuseTakes {
			cs.current = c
			return c
		} else if info, _ := (hostfs.Entry{Dir: c.proc, Name: "stat"}).Stat(); info.Mode != 0 {
			cs.current, c.checked = c, time.Now()
			return c
		}
		cs.drop(c)
	}
	for _, c := range cs.byThread {
		if len(cs.byThread) < maxCallers {
			break
		}
		cs.drop(c)
	}
	proc, _ := unix.Open("/proc/"+strconv.Itoa(tid), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	cs.current = &caller{tid: tid, proc: proc, pidfd: -1, umask: -1, checked: time.Now()}
	cs.byThread[tid] = cs.current
	return cs.current
}

// status is a thread's file of that name.
type status []byte

func readStatus(tid int) status { return readProc(tid, "status") }

// readProc returns the start of one of a thread's files.
func readProc(tid int, name string) []byte {
	fd, err := unix.Open("/proc/"+strconv.Itoa(tid)+"/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	data := make([]byte, 4096)
	size, _ := unix.Read(fd, data)
	return data[:max(size, 0)]
}

func (s status) number(field string, base int) uint64 {
	_, rest, _ := bytes.Cut(s, []byte("\n"+field+":\t"))
	digits, _, _ := bytes.Cut(rest, []byte("\n"))
	value, _ := strconv.ParseUint(string(digits), base, 64)
	return value
}

func (c *caller) processID() int {
	if c.process == 0 {
		c.process = int(readStatus(c.tid).number("Tgid", 10))
	}
	return c.process
}

// callerUmask is cached, since /proc is slow to give it. The filter hands over umask calls for that.
func (g *Guard) callerUmask() int {
	c := g.caller()
	if c.umask >= 0 {
		return c.umask
	}
	s := readStatus(c.tid)
	mask := int(s.number("Umask", 8))
	c.umask, c.process = mask, int(s.number("Tgid", 10))
	for _, process := range g.callers.masking {
		if process == c.process {
			c.umask = -1
		}
	}
	return mask
}

func (g *Guard) umaskCall() error {
	cs := &g.callers
	for tid := range cs.masking {
		if len(cs.masking) < maxCallers {
			break
		}
		delete(cs.masking, tid)
	}
	cs.masking[int(g.now.tid)] = g.caller().processID()
	for _, c := range cs.byThread {
		c.umask = -1
	}
	return errProceed
}

// file returns a copy of one of the caller's descriptors. With no namespaces that only names the file, as Docker refuses pidfd_getfd.
func (g *Guard) file(fd int) (int, error) {
	if g.view != nil {
		named, err := g.keep(unix.Openat(g.caller().proc, "fd/"+strconv.Itoa(fd), unix.O_PATH|unix.O_CLOEXEC, 0))
		if errors.Is(err, unix.ENOENT) {
			err = unix.EBADF
		}
		return named, err
	}
	const ofThread = unix.O_EXCL // PIDFD_THREAD, from Linux 6.9
	c := g.caller()
	if c.pidfd < 0 {
		var err error
		if c.pidfd, err = unix.PidfdOpen(c.tid, ofThread); errors.Is(err, unix.EINVAL) {
			c.pidfd, _ = unix.PidfdOpen(c.processID(), 0)
		}
	}
	return g.keep(unix.PidfdGetfd(c.pidfd, fd, 0))
}

// isGit only picks who is offered git's exceptions, so that others get a plain
// error at once. What those let through is judged by content.
func (g *Guard) isGit() bool {
	program, _ := hostfs.Entry{Dir: g.caller().proc, Name: "exe"}.Readlink()
	name := path.Base(program)
	return name == "git" || strings.HasPrefix(name, "git-")
}

// read copies the caller's memory.
func (g *Guard) read(address uint64, into []byte) error {
	return g.transfer(unix.SYS_PROCESS_VM_READV, address, into)
}

func (g *Guard) transfer(call uintptr, address uint64, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	local := unix.Iovec{Base: &data[0], Len: uint64(len(data))}
	remote := unix.RemoteIovec{Base: uintptr(address), Len: len(data)}
	size, _, errno := unix.RawSyscall6(call, uintptr(g.now.tid), uintptr(unsafe.Pointer(&local)), 1, uintptr(unsafe.Pointer(&remote)), 1, 0)
	if errno == unix.EPERM {
		size, errno = g.transferByFile(call, address, data), 0
	}
	if errno != 0 || int(size) != len(data) {
		return unix.EFAULT
	}
	return nil
}

// transferByFile is for a container whose own filter refuses the quicker way, as containerd's did up to 1.6.
func (g *Guard) transferByFile(call uintptr, address uint64, data []byte) uintptr {
	flags, move := unix.O_RDONLY, unix.Pread
	if call == unix.SYS_PROCESS_VM_WRITEV {
		flags, move = unix.O_WRONLY, unix.Pwrite
	}
	memory, err := unix.Openat(g.caller().proc, "mem", flags|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(memory)
	size, _ := move(memory, data, int64(address))
	return uintptr(max(size, 0))
}

func readValue[T any](g *Guard, address uint64) (value T, err error) {
	err = g.read(address, unsafe.Slice((*byte)(unsafe.Pointer(&value)), unsafe.Sizeof(value)))
	return value, err
}

// text reads a C string, never past the page that ends it.
func (g *Guard) text(address uint64) (string, error) {
	const usual = 256
	page := uint64(os.Getpagesize())
	for have, want := uint64(0), uint64(usual); have < unix.PathMax; want = unix.PathMax {
		chunk := g.buffer[have:min(want, have+page-(address+have)%page)]
		if err := g.read(address+have, chunk); err != nil {
			return "", err
		}
		if end := bytes.IndexByte(chunk, 0); end >= 0 {
			return string(g.buffer[:have+uint64(end)]), nil
		}
		have += uint64(len(chunk))
	}
	return "", unix.ENAMETOOLONG
}
