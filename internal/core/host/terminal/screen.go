package terminal

import (
	"bytes"
	"cmp"
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// show copies the pty's output to the terminal until the pty closes.
func (t *Terminal) show() {
	defer close(t.drained)
	if raw, err := t.master.SyscallConn(); err == nil {
		_ = raw.Read(func(uintptr) (closed bool) {
			for {
				if err := t.pump(); err != nil {
					return !errors.Is(err, unix.EAGAIN)
				}
			}
		})
	}
}

// Flush shows what the command has written so far.
func (t *Terminal) Flush() { _ = t.pump() }

func (t *Terminal) finishShowing() {
	_ = t.master.SetReadDeadline(time.Now())
	<-t.drained
	_ = t.pump()
	t.flushFilter()
}

// pump shows what the pty holds now. It returns nil if there may be more.
func (t *Terminal) pump() error {
	const ptyCapacity = 128 << 10
	t.writing.Lock()
	defer t.writing.Unlock()
	var buffer [4096]byte
	for shown := 0; shown < ptyCapacity; {
		size, err := unix.Read(t.masterFD, buffer[:])
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if size <= 0 {
			return cmp.Or[error](err, unix.EIO)
		}
		data := buffer[:size]
		if !t.raw && addsReturns(t.out) {
			data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
		}
		t.write(data)
		shown += size
	}
	return nil
}

// write shows data, through the filter if there is one. What the filter holds back is shown after a pause,
// as it may be the echo of a key.
func (t *Terminal) write(data []byte) {
	const pause = 50 * time.Millisecond
	defer t.tellOfCopy()
	if t.filter == nil {
		_, _ = t.screen.Write(data)
		return
	}
	_, _ = t.filter.Write(data)
	if t.flushTimer == nil {
		t.flushTimer = time.AfterFunc(pause, t.flushFilter)
	}
	t.flushTimer.Reset(pause)
}

func (t *Terminal) flushFilter() {
	t.writing.Lock()
	defer t.writing.Unlock()
	if t.flushTimer != nil {
		t.flushTimer.Stop()
		_ = t.filter.Close()
		t.tellOfCopy()
	}
}

func (t *Terminal) tellOfCopy() {
	if t.gate.mustTell() && t.OnCopyDropped != nil {
		t.OnCopyDropped()
	}
}

// screen is an io.Writer on a terminal's descriptor.
type screen int

func (s screen) Write(data []byte) (int, error) {
	writeAll(int(s), data)
	return len(data), nil
}

// writeAll drops data if the terminal is gone, so that the command is not left blocked.
func writeAll(fd int, data []byte) {
	for len(data) > 0 {
		size, err := unix.Write(fd, data)
		switch {
		case err == nil:
			data = data[size:]
		case errors.Is(err, unix.EAGAIN):
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, -1)
		case !errors.Is(err, unix.EINTR):
			return
		}
	}
}

// addsReturns reports whether a terminal turns each "\n" into "\r\n".
func addsReturns(fd int) bool {
	modes, err := unix.IoctlGetTermios(fd, getModes)
	return err == nil && modes.Oflag&unix.OPOST != 0 && modes.Oflag&unix.ONLCR != 0
}

// LineEnd returns what ends a line on fd now: a raw terminal needs the return spelled out.
func LineEnd(fd int) string {
	if _, err := unix.IoctlGetTermios(fd, getModes); err == nil && !addsReturns(fd) {
		return "\r\n"
	}
	return "\n"
}
