// Package initproc starts the running binary again, as init.
package initproc

import (
	"errors"
	"os"
	"runtime"
	"syscall"

	_ "github.com/cordon/cordon/internal/guest" // what the new process runs
	"github.com/cordon/cordon/internal/link"
)

// Process is a running init.
type Process struct {
	Pid  int
	Link *link.Conn
}

// Start runs init in a session of its own. mode is link.Walled or link.Bare.
func Start(mode string, attr *syscall.SysProcAttr) (*Process, error) {
	self := "/proc/self/exe" // still this binary if its path is replaced
	if runtime.GOOS != "linux" {
		var err error
		if self, err = os.Executable(); err != nil {
			return nil, err
		}
	}
	null, err := syscall.Open(os.DevNull, syscall.O_RDWR|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer syscall.Close(null)
	ends, err := link.SocketPair()
	if err != nil {
		return nil, err
	}
	defer syscall.Close(ends[1])
	attr.Setsid = true
	pid, err := syscall.ForkExec(self, []string{link.InitName, mode}, &syscall.ProcAttr{
		Env:   environment(),
		Files: []uintptr{uintptr(null), uintptr(null), uintptr(null), link.InitFD: uintptr(ends[1])},
		Sys:   attr,
	})
	if err != nil {
		_ = syscall.Close(ends[0])
		return nil, err
	}
	return &Process{pid, link.NewConn(ends[0], link.MaxToSupervisor)}, nil
}

func environment() []string {
	env := []string{"GOMAXPROCS=2"}
	// A host program may need this to load at all.
	if libraries, ok := os.LookupEnv("LD_LIBRARY_PATH"); ok {
		env = append(env, "LD_LIBRARY_PATH="+libraries)
	}
	return env
}

// End closes the link, which ends init and all under it, and waits for that.
func (p *Process) End() {
	_ = p.Link.Close()
	for {
		if _, err := syscall.Wait4(p.Pid, nil, 0, nil); !errors.Is(err, syscall.EINTR) {
			return
		}
	}
}
