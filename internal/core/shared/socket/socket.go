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

// At gives use an address that fits in a sockaddr, however long the folder's path is.
func At(folder, name string, use func(*net.UnixAddr) error) error {
	const longest = 100
	address := path.Join(folder, name)
	if len(address) > longest && runtime.GOOS == "linux" {
		dir, err := os.Open(folder)
		if err != nil {
			return err
		}
		defer dir.Close()
		address = "/proc/self/fd/" + strconv.Itoa(int(dir.Fd())) + "/" + name
	}
	return use(&net.UnixAddr{Net: "unix", Name: address})
}

// Descriptor closes a connection, and returns a descriptor for it.
func Descriptor(conn *net.UnixConn) (own int, err error) {
	defer conn.Close()
	raw, err := conn.SyscallConn()
	if err != nil {
		return -1, err
	}
	closed := raw.Control(func(fd uintptr) { own, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	return own, errors.Join(closed, err)
}
