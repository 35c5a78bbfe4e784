// Package reserved knows the ports of loopback that `cordon serve` listens on. No policy opens one to a sandbox.
package reserved

import (
	"io"
	"os"
	"path"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Dir is the server's folder in the state directory.
const Dir = "serve/v1"

func fileOf(stateDir string, port uint16) string {
	return path.Join(stateDir, Dir, "ports", strconv.Itoa(int(port)))
}

// Claim holds a port until the result is closed, or the process ends. Claims of one port, for two addresses, may overlap.
func Claim(stateDir string, port uint16) (io.Closer, error) {
	name := fileOf(stateDir, port)
	if err := os.MkdirAll(path.Dir(name), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	} else if err := unix.Flock(int(file.Fd()), unix.LOCK_SH); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// Has reports whether a server holds a port now.
func Has(stateDir string, port uint16) bool {
	fd, err := unix.Open(fileOf(stateDir, port), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		// With no descriptor to spare, it cannot be told.
		return err == unix.EMFILE || err == unix.ENFILE //nolint:errorlint // a bare errno
	}
	defer unix.Close(fd)
	// Those who ask take turns, or each would take another for a server.
	if unlock, err := hostfs.Lock(path.Dir(fileOf(stateDir, port))); err == nil {
		defer unlock()
	}
	defer unix.Flock(fd, unix.LOCK_UN) //nolint:errcheck // closing lets go too
	return unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) != nil
}
