package forkinit

import "syscall"

// newStderr returns the two ends of a pipe on which neither side waits. If it cannot be made, init writes to null.
func newStderr(null int) (kept Stderr, forInit int) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	var ends [2]int
	if syscall.Pipe(ends[:]) != nil {
		return Stderr{}, null
	}
	for _, end := range ends {
		syscall.CloseOnExec(end)
		_ = syscall.SetNonblock(end, true)
	}
	return Stderr{ends[0], true}, ends[1]
}

func readStderr(fd int, text []byte) int {
	size, _ := syscall.Read(fd, text)
	return size
}
