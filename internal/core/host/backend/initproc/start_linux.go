package initproc

import (
	"os"

	"github.com/cordon/cordon/internal/backend/remote/bridge"
	"github.com/cordon/cordon/internal/core/inside/sandboxinit"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/spawn"
	"github.com/cordon/cordon/internal/core/shared/spawn/forkinit"
)

func init() {
	sandboxinit.RunBridged(func(far *link.Conn, isOnGVisor bool) { bridge.Guest(bridge.Join(os.Stdin, os.Stdout), far, isOnGVisor) })
}

// StartBare runs init as a plain child, in a session of its own.
func StartBare() (*Process, error) { return StartScript(link.Bare, 0, new(spawn.Script)) }

// StartScript runs init in a mode, once the script has run in any new namespaces.
func StartScript(mode string, namespaces uintptr, script *spawn.Script) (*Process, error) {
	return Adopt(forkinit.Script(mode, namespaces, script))
}
