package notify

import (
	"errors"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Call is the system call that is being served. One value serves each call in turn, so that a call allocates nothing.
// It is not safe for concurrent use; work in the background gets a Pending.
type Call struct {
	Caller Caller

	listener   listener
	request    request
	result     int          // what the call returns, if it succeeds
	kept       []int        // descriptors to close before the answer
	background atomic.Int32 // how many earlier calls still wait for their answer
}

// Listen names the descriptor that calls arrive on.
func (c *Call) Listen(fd int) {
	c.listener = listener(fd)
	c.listener.stayOnCore()
}

// Receive waits for the next call. It returns false once no process is left to make one.
func (c *Call) Receive() bool {
	for c.listener.receive(&c.request) != nil {
		if c.listener.isUnused() {
			return false
		}
	}
	return true
}

// Begin starts the work on the call that was received. Unlike Receive, it must run under the server's lock.
func (c *Call) Begin() {
	c.result = 0
	c.Caller.arrive(int(c.request.tid))
}

// Number returns the system call's number.
func (c *Call) Number() uint32 { return c.request.number }

// Args returns the system call's arguments.
func (c *Call) Args() *Args { return &c.request.args }

// SetResult sets what the call returns if it succeeds.
func (c *Call) SetResult(value int) { c.result = value }

// Answer ends the call with what its ServeFunc returned. An error that holds no errno becomes EIO.
func (c *Call) Answer(err error) {
	errno, isErrno := errors.AsType[unix.Errno](err)
	switch {
	case errors.Is(err, ErrInBackground):
	case errors.Is(err, ErrContinue):
		c.listener.answer(c.request.id, 0, 0, unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE)
	case err != nil && !isErrno:
		c.listener.answer(c.request.id, 0, unix.EIO, 0)
	default:
		c.listener.answer(c.request.id, c.result, errno, 0)
	}
}

// Keep takes the results of a function that opens a descriptor, and has CloseKept close that.
func (c *Call) Keep(fd int, err error) (int, error) {
	if err == nil {
		c.kept = append(c.kept, fd)
	}
	return fd, err
}

// CloseIfLastKept closes fd early, if it is the descriptor that was kept last.
func (c *Call) CloseIfLastKept(fd int) {
	if last := len(c.kept) - 1; last >= 0 && c.kept[last] == fd {
		_ = unix.Close(fd)
		c.kept = c.kept[:last]
	}
}

// CloseKept closes the descriptors that were opened for the call.
func (c *Call) CloseKept() {
	for _, fd := range c.kept {
		_ = unix.Close(fd)
	}
	c.kept = c.kept[:0]
}

// File returns one of the caller's descriptors, as Caller.Access says, and keeps it.
func (c *Call) File(fd int) (int, error) { return c.Keep(c.Caller.file(fd)) }

// Give makes the call return a copy of fd. Of openFlags, only O_CLOEXEC counts.
func (c *Call) Give(fd, openFlags int) (err error) {
	c.result, err = c.Pending().AddFD(fd, openFlags)
	return err
}

// Install puts a copy of fd at a number of the caller's table, in place of whatever is there.
func (c *Call) Install(fd, number, openFlags int) error {
	_, err := c.listener.addFD(c.request.id, fd, number, openFlags)
	return err
}

// maxInBackground bounds the calls in the background, each of which may hold a thread.
const maxInBackground = 4096

// IsBackgroundFull reports whether no more calls may go to the background.
func (c *Call) IsBackgroundFull() bool { return c.background.Load() >= maxInBackground }

// InBackground answers the call with the result of work that may have to wait. It takes over fds, and closes them
// when the work is done. It returns ErrInBackground.
func (c *Call) InBackground(work func(Pending) (int, error), fds ...int) error {
	c.kept = slices.DeleteFunc(c.kept, func(fd int) bool { return slices.Contains(fds, fd) })
	AddProcessor()
	c.background.Add(1)
	go func(p Pending) {
		value, err := work(p)
		for _, fd := range fds {
			_ = unix.Close(fd)
		}
		errno, _ := errors.AsType[unix.Errno](err)
		c.background.Add(-1)
		p.listener.answer(p.id, value, errno, 0)
	}(c.Pending())
	return ErrInBackground
}

// AddProcessor gives the Go runtime a second processor. Init starts with one, and then the wait for the next call
// holds up every other goroutine.
func AddProcessor() { runtime.GOMAXPROCS(max(2, runtime.GOMAXPROCS(0))) }

// Pending names a call that has no answer yet. Any goroutine may use it.
type Pending struct {
	listener listener
	id       uint64
	tid      int
}

// Pending returns a name for the call that stays good while later calls are served.
func (c *Call) Pending() Pending { return Pending{c.listener, c.request.id, c.Caller.tid} }

// IsWaiting is false once the caller has been killed.
func (p Pending) IsWaiting() bool { return p.listener.isWaiting(p.id) }

// AddFD puts a copy of fd in the caller's table, and returns its number there. Of openFlags, only O_CLOEXEC counts.
func (p Pending) AddFD(fd, openFlags int) (int, error) {
	return p.listener.addFD(p.id, fd, anyNumber, openFlags)
}

// ErrRestart is the kernel's ERESTARTSYS. It runs the signal's handler, and then restarts the call or fails it.
const ErrRestart = unix.Errno(512)

// IsSignalled reports whether the caller has a signal to handle that no other thread can take.
func (p Pending) IsSignalled() bool {
	s := readStatus(p.tid)
	pending := s.number("SigPnd", 16)
	if s.number("Threads", 10) == 1 {
		pending |= s.number("ShdPnd", 16)
	}
	return pending&^s.number("SigBlk", 16) != 0
}
