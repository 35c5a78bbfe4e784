// Package bigstack has the runtime enlarge the main stack once, while that is all but empty.
// Each later doubling would look up every frame, in tables that are scattered over
// megabytes of the binary. It imports nothing, so that Go initialises it early.
package bigstack

func init() { grow(0) }

// grow is called for the size of its frame, which it leaves untouched.
//
//go:noinline
func grow(i int) byte {
	if i == 0 {
		return 0
	}
	var frame [48 << 10]byte
	frame[i] = 1
	return frame[i/2]
}
