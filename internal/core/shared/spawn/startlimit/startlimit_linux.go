// Package startlimit records the limit on open files that the process started
// with. Package syscall raises it and keeps the old one to itself. This package
// imports nothing and sorts before that one, so Go initialises it first.
package startlimit

// Files is the soft and the hard limit.
var Files = read()

func read() (limit [2]uint64) {
	getFileLimit(&limit)
	return limit
}

//go:noescape
func getFileLimit(limit *[2]uint64)
