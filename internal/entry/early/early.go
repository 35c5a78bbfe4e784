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
	if isInit && mode != link.Bridged {
		syscall.Exit(sandboxinit.Main(mode, Features()))
	}
}
