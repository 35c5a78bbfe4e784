package emulate

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// listenersOn returns the inode numbers of the TCP sockets that listen on a port. If that cannot be known it returns
// a 0, which counts as a server of the host's.
func listenersOn(port uint16) (inodes []uint64) {
	const ipv4, ipv6 = "/proc/net/tcp", "/proc/net/tcp6"
	for _, name := range []string{ipv4, ipv6} {
		table, err := os.Open(name) //nolint:forbidigo // no command can shape /proc
		if name == ipv6 && os.IsNotExist(err) {
			continue
		}
		if err != nil {
			return []uint64{0}
		}
		inodes = append(inodes, listenersIn(table, port)...)
		_ = table.Close()
	}
	return inodes
}

func listenersIn(table io.Reader, port uint16) (inodes []uint64) {
	const addressField, stateField, inodeField, listens = 1, 3, 9, "0A"
	suffix := fmt.Sprintf(":%04X", port)
	lines := bufio.NewScanner(table)
	lines.Scan() // the heading
	for lines.Scan() {
		fields := strings.Fields(lines.Text())
		if len(fields) <= inodeField || fields[stateField] != listens {
			break // the kernel lists the listeners first
		}
		if strings.HasSuffix(fields[addressField], suffix) {
			inode, _ := strconv.ParseUint(fields[inodeField], 10, 64)
			inodes = append(inodes, inode)
		}
	}
	return inodes
}

// acceptFrom accepts the connection that client has made, and closes any other that comes first.
func acceptFrom(listener, client int) (int, error) {
	own, _ := unix.Getsockname(client)
	for {
		fd, peer, err := unix.Accept4(listener, unix.SOCK_CLOEXEC)
		switch {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return -1, unix.ECONNREFUSED
		case addrPortOf(peer) == addrPortOf(own):
			return fd, nil
		default:
			_ = unix.Close(fd)
		}
	}
}

// portOf returns 0 for a socket that has no port.
func portOf(socket int) uint16 {
	name, _ := unix.Getsockname(socket)
	return addrPortOf(name).Port()
}

func addrPortOf(name unix.Sockaddr) netip.AddrPort {
	switch name := name.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(name.Addr), uint16(name.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(name.Addr).Unmap(), uint16(name.Port))
	}
	return netip.AddrPort{}
}
