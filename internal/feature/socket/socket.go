// Package socket reaches the Unix sockets that Cordon keeps in folders of its own.
package socket

import (
	"errors"
	"net"
	"os"
	"path"
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"
)

// At calls use with an address for the socket name in folder. On Linux the address fits in a sockaddr, however long the
// folder's path is.
func At(folder, name string, use func(*net.UnixAddr) error) error {
	const longest = 100
	address := path.Join(folder, name)
	if len(address) > longest && runtime.GOOS == "linux" {
		dir, err := os.Open(folder) //nolint:forbidigo // in Cordon's state directory
		if err != nil {
			return err
		}
		defer dir.Close()
		address = "/proc/self/fd/" + strconv.Itoa(int(dir.Fd())) + "/" + name
	}
	return use(&net.UnixAddr{Net: "unix", Name: address})
}

// Descriptor returns a descriptor for a connection's socket, and closes conn.
func Descriptor(conn *net.UnixConn) (own int, err error) {
	defer conn.Close()
	raw, err := conn.SyscallConn()
	if err != nil {
		return -1, err
	}
	closed := raw.Control(func(fd uintptr) { own, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	return own, errors.Join(closed, err)
}
