package initproc

import (
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/spawn"
	"github.com/cordon/cordon/internal/core/shared/spawn/forkinit"
)

// StartBare runs init as a plain child, in a session of its own.
func StartBare() (*Process, error) { return StartScript(link.Bare, 0, new(spawn.Script)) }

// StartScript runs init in a mode, once the script has run in any new namespaces.
func StartScript(mode link.Mode, namespaces uintptr, script *spawn.Script) (*Process, error) {
	return Adopt(forkinit.Script(string(mode), namespaces, script))
}
