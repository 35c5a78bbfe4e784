package initproc

import (
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/forkinit"
	"github.com/cordon/cordon/internal/link"
	"github.com/cordon/cordon/internal/spawn"
)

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
