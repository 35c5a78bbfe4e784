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

// pipes has none to lend, as macOS has no splice.
type pipes struct{}

func (*pipes) closeIdle() {}

func (*pipes) splice(_, _ net.Conn, _ int64) (int, error) { return 0, errNoPipe }

func skipPacing(string, string, syscall.RawConn) error { return nil }
