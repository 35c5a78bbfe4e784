package warm

import (
	"errors"
	"net"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/socket"
)

func (s Store) atSocket(name string, use func(*net.UnixAddr) error) error {
	return socket.At(s.dir, name+socketSuffix, use)
}

// linkOver takes over a connection, if isWelcome accepts its peer.
func linkOver(conn *net.UnixConn, isWelcome func(socket int) bool) (*link.Conn, error) {
	fd, err := socket.Descriptor(conn)
	if err != nil {
		return nil, err
	}
	if !isWelcome(fd) {
		return nil, errors.Join(errors.New("it belongs to another user"), unix.Close(fd))
	}
	return link.NewConn(fd, link.MaxToInit), nil
}
