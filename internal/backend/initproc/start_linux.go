package initproc

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/bridge"
	"github.com/cordon/cordon/internal/forkinit"
	"github.com/cordon/cordon/internal/guest"
	"github.com/cordon/cordon/internal/link"
	"github.com/cordon/cordon/internal/spawn"
)

func init() {
	guest.RunBridged(func(far *link.Conn, isOnGVisor bool) { bridge.Guest(bridge.Join(os.Stdin, os.Stdout), far, isOnGVisor) })
}

// StartBare runs init as a plain child, in a session of its own.
func StartBare() (*Process, error) { return StartScript(link.Bare, 0, new(spawn.Script)) }

// StartScript runs init in a mode, once the script has run in any new namespaces.
func StartScript(mode string, namespaces uintptr, script *spawn.Script) (*Process, error) {
	return Adopt(forkinit.Script(mode, namespaces, script))
}

// orphansAreReaped is true outside containers, whose PID 1 often reaps nothing.
func orphansAreReaped() bool {
	const firstPIDNamespace = 0xEFFFFFFC
	var stat unix.Stat_t
	return unix.Stat("/proc/self/ns/pid", &stat) == nil && stat.Ino == firstPIDNamespace
}
