package exit

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/host/quickexit"
	"github.com/cordon/cordon/internal/core/shared/spawn/forkinit"
	"github.com/cordon/cordon/internal/core/shared/spawn/sigaction"
)

// Pace says how much the time to exit matters.
type Pace int

const (
	// Normal cleans up before the exit.
	Normal Pace = iota
	// Quick is for a subcommand that exits as soon as its sandboxed command has. Its caller does not have to wait
	// while the kernel frees the sandbox.
	Quick
)

// After calls work, and ends the process with the status that it returns.
func After(pace Pace, work func() int) {
	if pace == Quick {
		quickexit.Expect()
	}
	status := work()
	forkinit.DiscardAhead()
	quickexit.Exit(status)
}

// PassOnInterrupt ends this process by SIGINT, unless it leads its session. A shell leaves a loop or a script on
// Ctrl-C only if its child died of that signal.
func PassOnInterrupt() {
	if session, _ := unix.Getsid(0); session != os.Getpid() {
		sigaction.Raise(syscall.SIGINT, true)
	}
}

// OnSignal returns a context that ends when this process is told to end.
func OnSignal() (context.Context, context.CancelFunc) {
	return signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
}
