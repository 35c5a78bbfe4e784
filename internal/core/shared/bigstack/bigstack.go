// Package bigstack has the runtime enlarge a goroutine's stack once, while the stack is almost empty. Each later
// doubling would look up every frame in tables that are scattered over megabytes of the binary, and so fault in many
// pages. The package imports nothing, so that Go initialises it early.
package bigstack

func init() { Grow() }

// Grow gives the calling goroutine 32 KiB.
func Grow() { reserve(0) }

// reserve is called for the size of its frame, which it leaves untouched.
//
//go:noinline
func reserve(i int) byte {
	if i == 0 {
		return 0
	}
	var frame [24 << 10]byte
	frame[i] = 1
	return frame[i/2]
}
