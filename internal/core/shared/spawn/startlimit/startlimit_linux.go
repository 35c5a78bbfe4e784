// Package startlimit records the limit on open files that the process started with. Package syscall raises the limit,
// and does not export the old value. This package imports nothing and its path sorts before "syscall", so Go
// initialises it first.
package startlimit

// Files is the soft and the hard limit.
var Files = read()

func read() (limit [2]uint64) {
	getFileLimit(&limit)
	return limit
}

//go:noescape
func getFileLimit(limit *[2]uint64)
