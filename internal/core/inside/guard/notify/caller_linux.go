package notify

import (
	"errors"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/spawn"
)

// Caller is the thread that made the call. All that is read from it is only a request: the guard judges what it is
// about to do itself, and not who asked.
type Caller struct {
	Access DescriptorAccess

	tid     int
	current *thread         // nil until this call needs it
	threads map[int]*thread // those that made the latest calls
	// settingUmask holds the process of each thread whose umask call may not have taken effect yet.
	settingUmask map[int]int
	buffer       [unix.PathMax]byte
}

// DescriptorAccess says how to get at the caller's descriptors.
type DescriptorAccess uint8

const (
	// ByCopy uses pidfd_getfd, which gives the same open file.
	ByCopy DescriptorAccess = iota
	// ByName opens the descriptor's link in /proc with O_PATH, which only names the file. It is for a sandbox with no
	// namespaces, as Docker refuses pidfd_getfd.
	ByName
)

// thread caches what is slow to learn about a thread.
type thread struct {
	process     int // 0 if it must be read
	proc, pidfd int
	umask       int // -1 if it must be read
	checked     time.Time
}

const (
	maxThreads = 64
	// trustFor is far less than the kernel takes to run through all thread numbers, and use one again.
	trustFor = 50 * time.Millisecond
)

func (c *Caller) arrive(tid int) {
	if c.threads == nil {
		c.threads = map[int]*thread{}
		c.settingUmask = map[int]int{}
	}
	c.tid = tid
	c.current = nil
	delete(c.settingUmask, tid)
}

func (c *Caller) thread() *thread {
	if c.current != nil {
		return c.current
	}
	if cached := c.threads[c.tid]; cached != nil {
		if cached.isCurrent() {
			c.current = cached
			return cached
		}
		c.forget(c.tid)
	}
	for tid := range c.threads {
		if len(c.threads) < maxThreads {
			break
		}
		c.forget(tid)
	}
	proc, _ := unix.Open("/proc/"+strconv.Itoa(c.tid), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	c.current = &thread{proc: proc, pidfd: -1, umask: -1, checked: time.Now()}
	c.threads[c.tid] = c.current
	return c.current
}

// isCurrent is false if the thread has ended, so that its number now belongs to another.
func (t *thread) isCurrent() bool {
	if time.Since(t.checked) < trustFor {
		return true
	}
	info, _ := hostfs.Entry{Dir: t.proc, Name: "stat"}.Stat()
	t.checked = time.Now()
	return info.Mode != 0
}

func (c *Caller) forget(tid int) {
	t := c.threads[tid]
	delete(c.threads, tid)
	_ = unix.Close(t.proc)
	_ = unix.Close(t.pidfd)
}

// TID returns the caller's thread number.
func (c *Caller) TID() int { return c.tid }

// PID returns the number of the caller's process.
func (c *Caller) PID() int {
	t := c.thread()
	if t.process == 0 {
		t.process = int(readStatus(c.tid).number("Tgid", 10))
	}
	return t.process
}

// Umask returns the caller's umask. That is cached, since /proc is slow to give it; see ServeUmask.
func (c *Caller) Umask() int {
	t := c.thread()
	if t.umask >= 0 {
		return t.umask
	}
	s := readStatus(c.tid)
	mask := int(s.number("Umask", 8))
	t.umask = mask
	t.process = int(s.number("Tgid", 10))
	for _, process := range c.settingUmask {
		if process == t.process {
			t.umask = -1
		}
	}
	return mask
}

// ServeUmask empties the cache of umasks. The filter must hand over each umask call for this.
func (c *Caller) ServeUmask(*Args) error {
	for tid := range c.settingUmask {
		if len(c.settingUmask) < maxThreads {
			break
		}
		delete(c.settingUmask, tid)
	}
	c.settingUmask[c.tid] = c.PID()
	for _, t := range c.threads {
		t.umask = -1
	}
	return ErrContinue
}

// Program returns the path of the caller's program, or "".
func (c *Caller) Program() string { return c.readlink("exe") }

// DirPath returns the path of a folder as the *at calls name it: by a descriptor, or AT_FDCWD. It is "" on an error.
func (c *Caller) DirPath(dirfd int) string {
	if dirfd == unix.AT_FDCWD {
		return c.readlink("cwd")
	}
	return c.readlink("fd/" + strconv.Itoa(dirfd))
}

func (c *Caller) readlink(name string) string {
	size, _ := unix.Readlinkat(c.thread().proc, name, c.buffer[:])
	return string(c.buffer[:max(size, 0)])
}

// StatFile returns the status of one of the caller's open files. Its Mode is 0 on an error.
func (c *Caller) StatFile(fd int) hostfs.Info {
	var stat unix.Stat_t
	if unix.Fstatat(c.thread().proc, "fd/"+strconv.Itoa(fd), &stat, 0) != nil {
		return hostfs.Info{}
	}
	return hostfs.InfoOf(&stat)
}

// Descriptors lists the numbers of the caller's open files.
func (c *Caller) Descriptors() []int {
	return spawn.NumberedEntries("/proc/" + strconv.Itoa(c.tid) + "/fd")
}

// OpenWorkingDir returns an O_PATH descriptor on the caller's working directory.
func (c *Caller) OpenWorkingDir() (int, error) {
	return unix.Openat(c.thread().proc, "cwd", unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
}

func (c *Caller) file(fd int) (int, error) {
	t := c.thread()
	if c.Access == ByName {
		named, err := unix.Openat(t.proc, "fd/"+strconv.Itoa(fd), unix.O_PATH|unix.O_CLOEXEC, 0)
		if errors.Is(err, unix.ENOENT) {
			err = unix.EBADF
		}
		return named, err
	}
	if t.pidfd < 0 {
		const ofThread = unix.O_EXCL // PIDFD_THREAD, from Linux 6.9
		var err error
		t.pidfd, err = unix.PidfdOpen(c.tid, ofThread)
		if errors.Is(err, unix.EINVAL) {
			t.pidfd, _ = unix.PidfdOpen(c.PID(), 0)
		}
	}
	return unix.PidfdGetfd(t.pidfd, fd, 0)
}
