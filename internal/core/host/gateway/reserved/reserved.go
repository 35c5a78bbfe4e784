// Package reserved tracks the loopback ports that `cordon serve` listens on, so that no policy opens one to a sandbox.
// A server holds a shared lock on a file named for its port (Claim), and the gateway tests that lock (Has).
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

// Claim reserves a port until the result is closed, or the process ends. A port may be claimed twice, for two
// addresses.
//
//nolint:forbidigo // the file is in Cordon's state directory, which no sandbox can write
func Claim(stateDir string, port uint16) (io.Closer, error) {
	name := fileOf(stateDir, port)
	if err := os.MkdirAll(path.Dir(name), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_SH); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// Has reports whether a server holds a port now.
func Has(stateDir string, port uint16) bool {
	fd, err := unix.Open(fileOf(stateDir, port), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		// With no descriptor to spare there is no way to tell, so the port counts as reserved.
		return err == unix.EMFILE || err == unix.ENFILE //nolint:errorlint // a bare errno
	}
	defer unix.Close(fd)
	// Callers take turns, or one would mistake another's test lock for a server's.
	if unlock, err := hostfs.Lock(path.Dir(fileOf(stateDir, port))); err == nil {
		defer unlock()
	}
	defer unix.Flock(fd, unix.LOCK_UN) //nolint:errcheck // closing unlocks too
	return unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) != nil
}
