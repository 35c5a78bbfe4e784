package guard

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
)

// A Unix datagram socket can send to any path, in an argument that no filter
// sees. Where Landlock does not check that, the command gets a sequenced-packet
// socket as a stand-in. That serves as well in a pair and for ioctls.

// standInMark is a priority, which means nothing on a Unix socket.
const standInMark = 5

func standInType(a *arguments) int { return a.fd(1)&^socketTypeMask | unix.SOCK_SEQPACKET }

func (g *Guard) socket(a *arguments) error {
	fd, err := g.keep(unix.Socket(unix.AF_UNIX, standInType(a), a.fd(2)))
	if err == nil {
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_PRIORITY, standInMark)
		g.value, err = g.listener.give(g.now.id, fd, anyNumber, a.fd(1))
	}
	return err
}

func (g *Guard) socketPair(a *arguments) error {
	pair, err := unix.Socketpair(unix.AF_UNIX, standInType(a), a.fd(2))
	if err != nil {
		return err
	}
	defer link.CloseAll(pair[:])
	var numbers []byte
	for _, fd := range pair {
		number, err := g.listener.give(g.now.id, fd, anyNumber, a.fd(1))
		if err != nil {
			return err
		}
		numbers = binary.NativeEndian.AppendUint32(numbers, uint32(number))
	}
	return g.transfer(unix.SYS_PROCESS_VM_WRITEV, a[3], numbers)
}

// isStandIn also reports that the socket cannot be used with an address.
func (g *Guard) isStandIn(socket int, to address) bool {
	if g.ConfinesSockets || to.path() == "" || socketOption(socket, unix.SO_TYPE) != unix.SOCK_SEQPACKET || socketOption(socket, unix.SO_PRIORITY) != standInMark {
		return false
	}
	g.report(link.DatagramSocket, to.path(), "")
	return true
}
