// Package entry lists every role that the binary takes when Cordon starts it again, other than `cordon` itself.
//
// The roles are taken in a package's init, not in main, so that any program or test that imports the library can take
// them. Two hooks have packages of their own, as they must run sooner: early becomes a sandbox's init, and ahead starts
// that process for `cordon run`.
package entry

import (
	"syscall"

	_ "github.com/cordon/cordon/internal/entry/early" // init, which every backend runs
)

// role is one thing that the process may have been started as.
type role struct {
	// isAsked reads the process's arguments.
	isAsked func() bool
	// main returns the exit status.
	main func() int
}

func init() {
	for _, r := range roles {
		if r.isAsked() {
			syscall.Exit(r.main())
		}
	}
}
