package forkinit

import (
	"syscall"
	"unsafe"
)

// Package syscall lacks these. A test compares them with x/sys/unix.
const (
	memfdCloseOnExec  = 1
	memfdAllowSealing = 2
	fcntlAddSeals     = 1033
	sealGrow          = 4
)

// newStderr returns a file in memory that cannot grow, and the descriptor to give init. Unlike a pipe, the file never
// makes init wait, and needs no reader. If it cannot be made, init writes to null.
func newStderr(null int) (kept Stderr, forInit int) {
	name := []byte("stderr\x00")
	const flags = memfdCloseOnExec | memfdAllowSealing
	fd, _, errno := syscall.RawSyscall(sysMemfdCreate, uintptr(unsafe.Pointer(&name[0])), flags, 0)
	if errno != 0 {
		return Stderr{}, null
	}
	kept = Stderr{int(fd), true}
	if syscall.Ftruncate(kept.fd, stderrSize) != nil {
		kept.Close()
		return kept, null
	}
	_, _, _ = syscall.RawSyscall(syscall.SYS_FCNTL, fd, fcntlAddSeals, sealGrow)
	return kept, kept.fd
}

// readStderr reads up to the file's offset, which init's writes have moved.
func readStderr(fd int, text []byte) int {
	const fromCurrent = 1
	written, _ := syscall.Seek(fd, 0, fromCurrent)
	size, _ := syscall.Pread(fd, text, 0)
	return min(size, int(written))
}
