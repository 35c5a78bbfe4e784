package terminal

import (
	"bytes"
	"errors"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// keyboard passes keys to the pty. It can be stopped without swallowing one.
type keyboard struct {
	in           int
	master       *os.File
	modes        *unix.Termios // as they were before raw mode
	early        []byte
	wake, waking *os.File
	stopped      chan struct{}
	// lastSignal is what the last keys would have raised on the real terminal, or 0.
	lastSignal atomic.Int32
	onSuspend  func()
}

// newKeyboard must be called before raw mode, which would turn an end of file
// that was typed ahead into a NUL.
func newKeyboard(in int, master *os.File) (k *keyboard, err error) {
	k = &keyboard{in: in, master: master, stopped: make(chan struct{})}
	if k.modes, err = unix.IoctlGetTermios(in, getModes); err != nil {
		return nil, err
	}
	var buffer [4096]byte
	for k.modes.Lflag&unix.ICANON != 0 && len(k.early) < len(buffer) {
		ready := []unix.PollFd{{Fd: int32(in), Events: unix.POLLIN}}
		if _, err := unix.Poll(ready, 0); err != nil || ready[0].Revents != unix.POLLIN {
			break
		}
		size, err := unix.Read(in, buffer[:])
		if err != nil {
			break
		}
		if k.early = append(k.early, buffer[:size]...); size == 0 || buffer[size-1] != '\n' {
			k.early = append(k.early, k.modes.Cc[unix.VEOF])
		}
	}
	_ = master.SetWriteDeadline(time.Time{})
	k.wake, k.waking, err = os.Pipe()
	return k, err
}

func (k *keyboard) relay() {
	defer close(k.stopped)
	defer k.wake.Close()
	buffer := make([]byte, 4096)
	for keys := k.early; ; {
		if len(keys) > 0 {
			k.note(keys)
			if _, err := k.master.Write(keys); err != nil {
				return
			} else if k.lastSignal.Load() == int32(syscall.SIGTSTP) {
				k.onSuspend()
			}
		}
		keys = nil
		ready := []unix.PollFd{{Fd: int32(k.in), Events: unix.POLLIN}, {Fd: int32(k.wake.Fd()), Events: unix.POLLIN}}
		if _, err := unix.Poll(ready, -1); errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil || ready[1].Revents != 0 {
			return
		}
		size, err := unix.Read(k.in, buffer)
		if size > 0 {
			keys = buffer[:size]
		} else if !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.EAGAIN) {
			return
		}
	}
}

func (k *keyboard) note(keys []byte) {
	var signal syscall.Signal
	if bytes.IndexByte(keys, k.modes.Cc[unix.VINTR]) >= 0 {
		signal = syscall.SIGINT
	} else if bytes.IndexByte(keys, k.modes.Cc[unix.VSUSP]) >= 0 {
		signal = syscall.SIGTSTP
	}
	k.lastSignal.Store(int32(signal))
}

func (k *keyboard) stop() {
	_ = k.waking.Close()
	_ = k.master.SetWriteDeadline(time.Now())
	<-k.stopped
}
