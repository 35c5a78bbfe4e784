package initproc

import (
	"os"
	"syscall"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/spawn/forkinit"
)

// StartBare runs init as a plain child, in a session of its own.
func StartBare() (*Process, error) { return startAs(link.Bare) }

// StartConfining is StartBare for an init that starts its command through sandbox-exec.
func StartConfining() (*Process, error) { return startAs(link.Unmounted) }

func startAs(mode link.Mode) (*Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return Adopt(forkinit.Start(link.SocketPair, func(env []string, files []int) (int, error) {
		attr := &syscall.ProcAttr{Env: env, Sys: &syscall.SysProcAttr{Setsid: true}}
		for _, fd := range files {
			attr.Files = append(attr.Files, uintptr(fd))
		}
		return syscall.ForkExec(self, []string{link.InitName, string(mode)}, attr)
	}))
}
