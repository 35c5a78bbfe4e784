package initproc

import (
	"os"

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
