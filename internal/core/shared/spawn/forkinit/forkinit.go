// Package forkinit starts the running binary again as init. Start with Walled.
//
// Go initialises a package once its imports are ready. This package imports little more than os, so that init can be on
// its way before the libraries are set up. Even strings or x/sys/unix would put it behind most of them.
package forkinit

import (
	"os"
	"sync/atomic"
	"syscall"

	"github.com/cordon/cordon/internal/core/shared/spawn"
)

// These are link.InitName, link.Walled and link.InitFD. This package cannot import link.
const (
	Name       = "cordon-init"
	WalledMode = "walled"
	LinkFD     = 3
)

// Child is an init that has started. Its owner must close Link and Stderr.
type Child struct {
	Pid int
	// Link is the supervisor's end of the link.
	Link   int
	Stderr Stderr
}

// Start makes the link with pair, and then calls exec to start init with env and with files as its descriptors.
func Start(pair func() ([2]int, error), exec func(env []string, files []int) (pid int, err error)) (Child, error) {
	null, err := syscall.Open(os.DevNull, syscall.O_RDWR|syscall.O_CLOEXEC, 0)
	if err != nil {
		return Child{}, err
	}
	defer syscall.Close(null)
	ends, err := pair()
	if err != nil {
		return Child{}, err
	}
	defer syscall.Close(ends[1])
	// A second processor would only cost init threads.
	env := []string{"GOMAXPROCS=1"}
	// A host program may need this to load at all.
	if libraries, ok := os.LookupEnv("LD_LIBRARY_PATH"); ok {
		env = append(env, "LD_LIBRARY_PATH="+libraries)
	}
	stderr, initStderr := newStderr(null)
	if initStderr != null && initStderr != stderr.fd {
		defer syscall.Close(initStderr) // a pipe's other end
	}
	pid, err := exec(env, []int{null, null, initStderr, LinkFD: ends[1]})
	if err != nil {
		stderr.Close()
		_ = syscall.Close(ends[0])
		return Child{}, err
	}
	return Child{pid, ends[0], stderr}, nil
}

type started struct {
	child Child
	err   error
}

// ahead holds the init that StartAhead made, until a run takes it.
var ahead atomic.Pointer[started]

// IsAhead reports whether an init from StartAhead is waiting.
func IsAhead() bool { return ahead.Load() != nil }

// DiscardAhead ends the init from StartAhead, if no run has taken it.
func DiscardAhead() {
	if unused := ahead.Swap(nil); unused != nil && unused.err == nil {
		_ = syscall.Shutdown(unused.child.Link, syscall.SHUT_RDWR)
		_ = syscall.Close(unused.child.Link)
		unused.child.Stderr.Close()
		spawn.Reap(unused.child.Pid)
	}
}
