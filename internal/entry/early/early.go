// Package early turns the process into a sandbox's init, if it was started as one.
//
// It is apart from package entry so that it runs before most libraries are initialised. For that, it must not import
// net, even indirectly.
package early

import (
	"syscall"

	"github.com/cordon/cordon/internal/core/inside/sandboxinit"
	"github.com/cordon/cordon/internal/core/shared/link"
)

func init() {
	mode, isInit := sandboxinit.OwnMode()
	// A bridge needs net, so package entry starts a bridged init.
	if isInit && mode != link.Bridged {
		conn := link.NewConn(link.InitFD, link.MaxToInit)
		syscall.Exit(sandboxinit.Main(mode, conn, Features()))
	}
}
