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
	return socket.Control(func(fd uintptr) { _ = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno") })
}

// pipes lends the pipes that splice needs, each only while it holds data.
type pipes struct {
	mu   sync.Mutex
	idle [][2]int
	made int
}

const (
	// A user's pipes share 64 MiB, after which new ones get two pages each.
	maxPipes = 8
	pipeSize = 1 << 20
)

func (p *pipes) take() (pipe [2]int, ok bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		pipe, p.idle = p.idle[last], p.idle[:last]
		return pipe, true
	} else if p.made == maxPipes || unix.Pipe2(pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK) != nil {
		return pipe, false
	}
	p.made++
	_, _ = unix.FcntlInt(uintptr(pipe[0]), unix.F_SETPIPE_SZ, pipeSize)
	return pipe, true
}

func (p *pipes) give(pipe [2]int, isEmpty bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if isEmpty {
		p.idle = append(p.idle, pipe)
	} else {
		p.discard(pipe)
	}
}

func (p *pipes) discard(pipe [2]int) {
	_, _ = unix.Close(pipe[0]), unix.Close(pipe[1])
	p.made--
}

func (p *pipes) closeIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, pipe := range p.idle {
		p.discard(pipe)
	}
	p.idle = nil
}

func spliceOnce(from, to int, size int64) (int, error) {
	for {
		if moved, err := unix.Splice(from, nil, to, nil, int(size), unix.SPLICE_F_NONBLOCK); !errors.Is(err, unix.EINTR) {
			return int(max(moved, 0)), err
		}
	}
}

// splice moves what has arrived, up to size bytes, without copying it.
func (p *pipes) splice(to, from net.Conn, size int64) (moved int, err error) {
	source, isTCP := from.(*net.TCPConn)
	sink, alsoTCP := to.(*net.TCPConn)
	if !isTCP || !alsoTCP {
		return 0, errNoPipe
	}
	var pipe [2]int
	var held int
	raw, _ := source.SyscallConn()
	ended := raw.Read(func(fd uintptr) (ok bool) {
		if pipe, ok = p.take(); !ok {
			err = errNoPipe
		} else if held, err = spliceOnce(int(fd), pipe[1], min(size, pipeSize)); held == 0 {
			p.give(pipe, true)
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	switch {
	case ended != nil:
		return 0, ended
	case err != nil:
		return 0, err
	case held == 0:
		return 0, errNoPipe // a read tells the end of the stream from urgent data
	}
	raw, _ = sink.SyscallConn()
	ended = raw.Write(func(fd uintptr) bool {
		for err = nil; moved < held && err == nil; {
			var more int
			if more, err = spliceOnce(pipe[0], int(fd), int64(held-moved)); more == 0 && err == nil {
				err = io.ErrShortWrite
			}
			moved += more
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	if p.give(pipe, moved == held); ended != nil {
		return moved, ended
	}
	return moved, err
}
