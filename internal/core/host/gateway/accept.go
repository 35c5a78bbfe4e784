package gateway

import (
	"errors"
	"net"
	"os"
	"syscall"
)

var errNoClient = errors.New("no client is waiting")

// insider is a client's connection, or a Unix socket that stands for one beyond a bridge.
type insider interface {
	net.Conn
	CloseWrite() error
}

// acceptOn never waits. A net.Listener could not be emptied of its last clients.
func acceptOn(listener int) (insider, error) {
	for {
		fd, err := acceptFD(listener)
		switch {
		case err == nil:
			return connOf(fd)
		case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE), errors.Is(err, syscall.ENOMEM), errors.Is(err, syscall.ENOBUFS):
			return nil, err
		case !errors.Is(err, syscall.ECONNABORTED) && !errors.Is(err, syscall.EINTR):
			return nil, errNoClient
		}
	}
}

// connOf takes over a descriptor.
func connOf(fd int) (insider, error) {
	file := os.NewFile(uintptr(fd), "connection")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	} else if stream, ok := conn.(insider); ok {
		return stream, nil
	}
	_ = conn.Close()
	return nil, errNoClient
}
