package sandboxinit_test

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/cordon/cordon/internal/backend/noneinit"
	"github.com/cordon/cordon/internal/core/inside/sandboxinit"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// TestMain makes the test binary its own init. Its only feature is the bare mode, in which the tests show that a
// command succeeds without the walls.
func TestMain(m *testing.M) {
	mode, isInit := sandboxinit.OwnMode()
	switch {
	case !isInit:
		os.Exit(m.Run())
	case mode == sandboxinit.Crashing:
		fmt.Fprintln(os.Stderr, "no database")
		fmt.Fprint(os.Stderr, strings.Repeat("x", 1<<20))
		syscall.Exit(2)
	}
	conn := link.NewConn(link.InitFD, link.MaxToInit)
	syscall.Exit(sandboxinit.Main(mode, conn, sandboxinit.Features{Mode: onlyBare}))
}

func onlyBare(name link.Mode) sandboxinit.Mode {
	if name == link.Bare {
		return noneinit.Bare{}
	}
	return nil
}
