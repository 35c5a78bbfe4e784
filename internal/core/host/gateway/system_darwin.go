package gateway

import (
	"net"
	"syscall"
)

func acceptFD(listener int) (int, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, _, err := syscall.Accept(listener)
	if err == nil {
		syscall.CloseOnExec(fd)
	}
	return fd, err
}

// pipePool has no pipes to lend, as macOS has no splice.
type pipePool struct{}

func (*pipePool) closeIdle() {}

func (*pipePool) splice(_, _ net.Conn, _ int64) (int, error) { return 0, errNoPipe }

func skipPacing(string, string, syscall.RawConn) error { return nil }
