// Package umask reads the umask, for a command that will not inherit it: one in a warm sandbox, a pod or a microVM.
package umask

import (
	"strconv"
	"strings"
	"syscall"
)

// Current returns this process's umask. Setting it to learn it would race with other goroutines.
func Current() int64 {
	const usual = 0o022
	var status [256]byte
	fd, err := syscall.Open("/proc/self/status", syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return usual
	}
	defer syscall.Close(fd)
	_, _ = syscall.Read(fd, status[:])
	_, rest, _ := strings.Cut(string(status[:]), "\nUmask:\t")
	digits, _, _ := strings.Cut(rest, "\n")
	mask, err := strconv.ParseInt(digits, 8, 64)
	if err != nil {
		return usual
	}
	return mask
}
