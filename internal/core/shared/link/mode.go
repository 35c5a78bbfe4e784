package link

import (
	"runtime/debug"

	"github.com/cordon/cordon/internal/core/shared/spawn/forkinit"
)

// InitName is the base name of an argv[0] that makes the binary act as init.
const InitName = forkinit.Name

// InitFD is the descriptor of the link in init.
const InitFD = forkinit.LinkFD

// UserVariable names the environment variable that tells an init which starts as root on gVisor what user to become.
const UserVariable = "CORDON_INIT_USER"

// Mode is init's only argument. It says which of the walls init has to make itself.
type Mode string

// The modes.
const (
	// Bare means that there are no walls.
	Bare Mode = "bare"
	// Walled means that init is in fresh namespaces, and makes all the other walls. The native backend uses it.
	Walled Mode = forkinit.WalledMode
	// Staged means that init makes only the mounts. Its command makes further walls, and so must not be confined.
	Staged Mode = "staged"
	// Adopted means that another program has made the namespaces and the mounts.
	Adopted Mode = "adopted"
	// Bridged is like Adopted, with the link on standard input and output.
	Bridged Mode = "bridged"
	// Unmounted means that there are no namespaces, and the plan's mounts only say what may be reached.
	Unmounted Mode = "unmounted"
)

// Version identifies this build, so that builds for different systems can check that they speak the same protocol.
func Version() string {
	info, _ := debug.ReadBuildInfo()
	if info == nil {
		return ""
	}
	return info.Main.Version
}
