package notify

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/seccomp"
	"github.com/cordon/cordon/internal/core/shared/spawn"
)

// ServeFunc serves a call. It returns nil for success, an errno, ErrContinue or ErrInBackground.
type ServeFunc func(*Args) error

var (
	// ErrContinue has the kernel perform the call. The kernel reads the arguments again, and another thread may have
	// swapped those in memory. So this is safe only where the kernel's own checks would refuse a swapped argument.
	ErrContinue = errors.New("left to the kernel")
	// ErrInBackground says that a goroutine will answer the call.
	ErrInBackground = errors.New("answered in the background")
)

// Handler pairs a rule of the filter with the function that serves the calls it hands over.
type Handler struct {
	seccomp.Handed
	Serve ServeFunc
}

// AllBits is the mask that compares a whole C int.
const AllBits = ^uint32(0)

// Always hands over every call of that number.
func Always(number uint32, serve ServeFunc) Handler {
	return Handler{seccomp.Handed{Call: number}, serve}
}

// UnlessStarting is Always, except for the calls of a child that init is still starting. Init can answer nothing
// until that child has started, so the child marks its calls in their fourth argument.
func UnlessStarting(number uint32, serve ServeFunc) Handler {
	return Handler{seccomp.Handed{Call: number, Arg: 3, Mask: AllBits, Value: spawn.OwnExec(), Negate: true}, serve}
}

// OnUnixDatagrams hands over socket or socketpair for SOCK_DGRAM, and for SOCK_RAW, which makes the same Unix socket.
func OnUnixDatagrams(number uint32, serve ServeFunc) Handler {
	const typeButLowestBit = 0xe
	handed := seccomp.Handed{Call: number, Arg: 1, Mask: typeButLowestBit, Value: unix.SOCK_DGRAM, OnlyUnix: true}
	return Handler{handed, serve}
}
