package gateway

import (
	"errors"
	"io"
	"net"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

func acceptFD(listener int) (int, error) {
	fd, _, err := syscall.Accept4(listener, syscall.SOCK_CLOEXEC)
	return fd, err
}

// skipPacing spares a connection on loopback the timers of BBR, where that is the host's default.
func skipPacing(_, _ string, socket syscall.RawConn) error {
	return socket.Control(func(fd uintptr) {
		_ = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
	})
}

// pipePool lends the pipes that splice needs. A connection has a pipe only while that holds data.
type pipePool struct {
	mu   sync.Mutex
	idle [][2]int
	made int
}

const (
	// A user's pipes share 64 MiB, after which new ones get two pages each.
	maxPipes = 8
	pipeSize = 1 << 20
)

func (p *pipePool) get() (pipe [2]int, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		pipe = p.idle[last]
		p.idle = p.idle[:last]
		return pipe, true
	}
	if p.made == maxPipes || unix.Pipe2(pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		return pipe, false
	}
	p.made++
	_, _ = unix.FcntlInt(uintptr(pipe[0]), unix.F_SETPIPE_SZ, pipeSize)
	return pipe, true
}

// put returns a pipe to the pool, or closes it if bytes are left in it.
func (p *pipePool) put(pipe [2]int, bytesLeft int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if bytesLeft == 0 {
		p.idle = append(p.idle, pipe)
	} else {
		p.discard(pipe)
	}
}

func (p *pipePool) discard(pipe [2]int) {
	_ = unix.Close(pipe[0])
	_ = unix.Close(pipe[1])
	p.made--
}

func (p *pipePool) closeIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, pipe := range p.idle {
		p.discard(pipe)
	}
	p.idle = nil
}

func spliceOnce(from, to int, size int64) (int, error) {
	for {
		moved, err := unix.Splice(from, nil, to, nil, int(size), unix.SPLICE_F_NONBLOCK)
		if !errors.Is(err, unix.EINTR) {
			return int(max(moved, 0)), err
		}
	}
}

// splice moves what has arrived, up to size bytes, without copying it.
func (p *pipePool) splice(to, from net.Conn, size int64) (moved int, err error) {
	source, isTCP := from.(*net.TCPConn)
	sink, alsoTCP := to.(*net.TCPConn)
	if !isTCP || !alsoTCP {
		return 0, errNoPipe
	}
	var pipe [2]int
	var held int
	raw, _ := source.SyscallConn()
	waitErr := raw.Read(func(fd uintptr) (ok bool) {
		if pipe, ok = p.get(); !ok {
			err = errNoPipe
			return true
		}
		held, err = spliceOnce(int(fd), pipe[1], min(size, pipeSize))
		if held == 0 {
			p.put(pipe, held)
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	switch {
	case waitErr != nil:
		return 0, waitErr
	case err != nil:
		return 0, err
	case held == 0:
		return 0, errNoPipe // only a plain read can tell the end of the stream from urgent data
	}
	raw, _ = sink.SyscallConn()
	waitErr = raw.Write(func(fd uintptr) bool {
		for err = nil; moved < held && err == nil; {
			var more int
			if more, err = spliceOnce(pipe[0], int(fd), int64(held-moved)); more == 0 && err == nil {
				err = io.ErrShortWrite
			}
			moved += more
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	p.put(pipe, held-moved)
	if waitErr != nil {
		return moved, waitErr
	}
	return moved, err
}
