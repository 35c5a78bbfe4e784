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

// keyboard copies keys from the real terminal to the pty. Stopping it loses no key.
type keyboard struct {
	in         int
	master     *os.File
	modes      *unix.Termios // as they were before raw mode
	typedAhead []byte
	// Closing stopWriter wakes the relay, which polls stopReader.
	stopReader, stopWriter *os.File
	stopped                chan struct{}
	// lastSignal is what the last keys would have raised on the real terminal, or 0.
	lastSignal atomic.Int32
	onSuspend  func()
	gate       *gate
}

// newKeyboard must be called before raw mode, which would turn an end of file
// that was typed ahead into a NUL.
func newKeyboard(in int, master *os.File, gate *gate) (k *keyboard, err error) {
	k = &keyboard{in: in, master: master, gate: gate, stopped: make(chan struct{})}
	if k.modes, err = unix.IoctlGetTermios(in, getModes); err != nil {
		return nil, err
	}
	var buffer [4096]byte
	for k.modes.Lflag&unix.ICANON != 0 && len(k.typedAhead) < len(buffer) {
		ready := []unix.PollFd{{Fd: int32(in), Events: unix.POLLIN}}
		if _, err := unix.Poll(ready, 0); err != nil || ready[0].Revents != unix.POLLIN {
			break
		}
		size, err := unix.Read(in, buffer[:])
		if err != nil {
			break
		}
		k.typedAhead = append(k.typedAhead, buffer[:size]...)
		if size == 0 || buffer[size-1] != '\n' {
			k.typedAhead = append(k.typedAhead, k.modes.Cc[unix.VEOF])
		}
	}
	_ = master.SetWriteDeadline(time.Time{})
	k.stopReader, k.stopWriter, err = os.Pipe()
	return k, err
}

func (k *keyboard) relay() {
	defer close(k.stopped)
	defer k.stopReader.Close()
	buffer := make([]byte, 4096)
	for keys := k.typedAhead; ; {
		if len(keys) > 0 {
			k.noteSignal(keys)
			if _, err := k.master.Write(keys); err != nil {
				return
			}
			if k.lastSignal.Load() == int32(syscall.SIGTSTP) {
				k.onSuspend()
			}
		}
		keys = nil
		ready := []unix.PollFd{
			{Fd: int32(k.in), Events: unix.POLLIN},
			{Fd: int32(k.stopReader.Fd()), Events: unix.POLLIN},
		}
		_, err := unix.Poll(ready, -1)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil || ready[1].Revents != 0 {
			return
		}
		size, err := unix.Read(k.in, buffer)
		if size > 0 {
			keys = buffer[:size]
			k.gate.observe(keys)
		} else if !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.EAGAIN) {
			return
		}
	}
}

func (k *keyboard) noteSignal(keys []byte) {
	var signal syscall.Signal
	if bytes.IndexByte(keys, k.modes.Cc[unix.VINTR]) >= 0 {
		signal = syscall.SIGINT
	} else if bytes.IndexByte(keys, k.modes.Cc[unix.VSUSP]) >= 0 {
		signal = syscall.SIGTSTP
	}
	k.lastSignal.Store(int32(signal))
}

func (k *keyboard) stop() {
	_ = k.stopWriter.Close()
	_ = k.master.SetWriteDeadline(time.Now())
	<-k.stopped
}
