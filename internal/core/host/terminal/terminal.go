// Package terminal joins the caller's terminal to the sandbox's private pty. The command never holds the real
// terminal, into which it could type. Start at Find and Attach; screen.go copies output, and keyboard.go input.
// All output passes a vtfilter.Filter, and gate.go tells that when queries and clipboard writes are safe.
package terminal

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/cordon/cordon/internal/core/host/vtfilter"
)

// Terminal is the caller's terminal. One goroutine calls its methods.
type Terminal struct {
	// Streams has bit n set where descriptor n is a terminal.
	Streams int64
	// Wanted says whether to take the keyboard when possible. In a pipeline it is false until the command asks
	// for input, since a pager may want the keyboard.
	Wanted bool
	// OnSuspend, if it is set, is called when a key has raised SIGTSTP on the pty.
	OnSuspend func()
	// OnResize, if it is set, gets the new size when a socket stands in for the pty, as a socket has no size.
	OnResize func(rows, columns uint16)
	// OnCopyDropped, if it is set, is called for the first write to the clipboard that is dropped.
	OnCopyDropped func()

	in, out  int
	opened   []int
	master   *os.File
	masterFD int
	saved    *term.State // the modes to restore; nil unless taken
	everRaw  bool
	keyboard *keyboard
	gate     gate

	// writing guards the four fields below it.
	writing    sync.Mutex
	raw        bool
	screen     *vtfilter.Filter
	filter     io.WriteCloser
	flushTimer *time.Timer

	drained chan struct{}
}

// Find returns the terminal among a command's streams, or nil.
func Find(streams [3]int) *Terminal {
	t := &Terminal{in: -1, out: -1}
	for _, i := range []int{0, 2, 1} {
		if term.IsTerminal(streams[i]) {
			t.Streams |= 1 << i
			t.out = streams[i]
			if t.in < 0 {
				t.in = streams[i]
			}
		}
	}
	if t.Streams == 0 {
		return nil
	}
	var stat unix.Stat_t
	_ = unix.Fstat(streams[1], &stat)
	kind := stat.Mode & unix.S_IFMT
	t.Wanted = t.Streams&1 != 0 && kind != unix.S_IFIFO && kind != unix.S_IFSOCK
	return t
}

// Attach starts showing what is written to the pty. It takes over master.
// A filter, which may be nil, must write what it holds back on each Close.
func (t *Terminal) Attach(master int, filter func(io.Writer) io.WriteCloser) error {
	if err := syscall.SetNonblock(master, true); err != nil {
		_ = syscall.Close(master)
		return err
	}
	t.master = os.NewFile(uintptr(master), "pty")
	t.masterFD = master
	t.in = t.usable(t.in, unix.O_WRONLY)
	t.out = t.usable(t.out, unix.O_RDONLY)
	t.screen = vtfilter.New(screen(t.out), &t.gate) // last, so that nothing changes what it has passed
	if filter != nil {
		t.filter = filter(t.screen)
	}
	t.copyModes()
	t.Resize()
	t.drained = make(chan struct{})
	go t.show()
	return nil
}

// usable returns fd, or /dev/tty if fd was opened the wrong way.
func (t *Terminal) usable(fd, wrongMode int) int {
	if flags, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0); flags&unix.O_ACCMODE != wrongMode {
		return fd
	}
	other, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return fd
	}
	t.opened = append(t.opened, other)
	return other
}

func (t *Terminal) copyModes() {
	if modes, err := unix.IoctlGetTermios(t.in, getModes); err == nil {
		_ = unix.IoctlSetTermios(t.masterFD, setModes, modes)
	}
}

// Resize gives the pty the terminal's size. It returns false if it had to call OnResize instead.
func (t *Terminal) Resize() bool {
	size, err := unix.IoctlGetWinsize(t.out, unix.TIOCGWINSZ)
	if err == nil && unix.IoctlSetWinsize(t.masterFD, unix.TIOCSWINSZ, size) != nil && t.OnResize != nil {
		t.OnResize(size.Row, size.Col)
		return false
	}
	return true
}

func (t *Terminal) inForeground() bool {
	group, err := unix.IoctlGetInt(t.in, unix.TIOCGPGRP)
	// There is no job control on a terminal that is not the controlling one.
	return errors.Is(err, unix.ENOTTY) || (err == nil && (group == syscall.Getpgrp() || group == 0))
}

// Taken reports whether keys go to the pty.
func (t *Terminal) Taken() bool { return t.saved != nil }

// Take passes keys to the pty unprocessed, if the terminal is wanted and this
// process is in its foreground. It reports whether it does.
func (t *Terminal) Take() bool {
	if !t.Wanted || !t.inForeground() {
		t.Release()
		return false
	}
	if t.Taken() {
		_, _ = term.MakeRaw(t.in) // a shell resets the modes while a job is stopped
		return true
	}
	if !t.everRaw {
		t.copyModes() // if the run began in the background, Attach copied the shell's modes
	}
	keys, err := newKeyboard(t.in, t.master, &t.gate)
	if err != nil {
		return false
	}
	t.writing.Lock()
	t.saved, err = term.MakeRaw(t.in)
	t.raw = err == nil
	if t.raw {
		t.gate.listen()
	}
	t.writing.Unlock()
	t.keyboard = keys
	t.everRaw = true
	keys.onSuspend = func() {
		modes, err := unix.IoctlGetTermios(t.masterFD, getModes)
		if t.OnSuspend != nil && err == nil && modes.Lflag&unix.ISIG != 0 {
			t.OnSuspend()
		}
	}
	go keys.relay()
	if err != nil {
		keys.stop()
	}
	return err == nil
}

// Release shows what is pending, and gives the terminal back as it was.
func (t *Terminal) Release() {
	if !t.Taken() {
		return
	}
	t.keyboard.stop()
	hasAsked := t.gate.stopListening()
	_ = t.pump()
	t.writing.Lock()
	defer t.writing.Unlock()
	if t.inForeground() {
		if hasAsked {
			t.gate.discardAnswers(t.in, t.out)
		}
		_ = term.Restore(t.in, t.saved)
	}
	t.saved = nil
	t.raw = false
}

// PassOnHangUp hangs up the pty if the terminal has been closed, so that the command's reads end as they would outside.
func (t *Terminal) PassOnHangUp() {
	if _, err := unix.IoctlGetTermios(t.in, getModes); t.master != nil && errors.Is(err, unix.EIO) {
		t.Close()
	}
}

// Typed reports whether the last keys included the one that raises signal.
func (t *Terminal) Typed(signal syscall.Signal) bool {
	return t.keyboard != nil && t.keyboard.lastSignal.Load() == int32(signal)
}

// Close shows the rest of the output, once the sandbox has ended. After it, the other methods do nothing.
func (t *Terminal) Close() {
	if t.master == nil {
		return
	}
	t.finishShowing()
	t.Release()
	_ = t.master.Close()
	for _, fd := range t.opened {
		_ = unix.Close(fd)
	}
	t.master, t.masterFD, t.in, t.out = nil, -1, -1, -1
}
