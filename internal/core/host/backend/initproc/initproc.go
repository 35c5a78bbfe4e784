// Package initproc starts the running binary again as init, or has another program do so.
package initproc

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"

	"github.com/cordon/cordon/internal/core/host/quickexit"

	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/spawn"
	"github.com/cordon/cordon/internal/core/shared/spawn/forkinit"
)

// Process is a running init.
type Process struct {
	// Pid is the host's number for the init that has the mounts, or 0 if it has none.
	Pid  int
	Link *link.Conn
	// Finish, if it is set, follows the command's exit. It may report as init does.
	Finish func(report func(*link.Message))
	// Files is nil unless the command works on copies.
	Files Files
	// Explain, if it is set, says why the link has ended early, or returns nil.
	Explain func() error

	wait, kill func()
	reaped     atomic.Bool
	linkFD     int // 0 unless init is this process's own child
}

// Files keeps a sandbox's copies in step with the host's files. An error loses the sandbox.
type Files interface {
	Push() error
	// Pull follows a command's exit, and may report as init does.
	Pull(run journal.Run, report func(*link.Message), isLast bool) error
}

// New describes an init that some other code has started. wait returns once that has ended.
func New(conn *link.Conn, wait, kill func()) *Process {
	return &Process{Link: conn, wait: wait, kill: kill}
}

// Adopt takes over what a function of forkinit has returned.
func Adopt(child forkinit.Child, err error) (*Process, error) {
	if err != nil {
		return nil, err
	}
	p := New(link.NewConn(child.Link, link.MaxToSupervisor), func() { spawn.Reap(child.Pid) }, func() { _ = syscall.Kill(child.Pid, syscall.SIGKILL) })
	p.Pid, p.linkFD = child.Pid, child.Link
	return p, nil
}

// End closes the link, which ends init and all under it, and waits for that.
func (p *Process) End() {
	_ = p.Link.Close()
	p.wait()
	p.reaped.Store(true)
}

// Kill is for an init that End waits for in vain.
func (p *Process) Kill() {
	if !p.reaped.Load() {
		p.kill()
	}
}

// HasChildren is true unless it is known that nothing runs under init.
func (p *Process) HasChildren() bool {
	lists, _ := filepath.Glob("/proc/" + strconv.Itoa(p.Pid) + "/task/*/children")
	return len(lists) == 0 || slices.ContainsFunc(lists, func(list string) bool {
		children, _ := os.ReadFile(list)
		return len(children) > 0
	})
}

// Release is End for an init whose command has ended. The kernel takes a tenth
// of a short run to free its namespaces, so this does not wait for that, unless
// init could stay a zombie when this process exits.
func (p *Process) Release() {
	if quickexit.OrphansAreReaped() {
		go p.End()
	} else {
		p.End()
	}
}

// Leave is Release for an init that holds nothing which another run could want. It may stay until the program has exited.
func (p *Process) Leave() {
	if p.linkFD == 0 || !quickexit.Hold(p.linkFD) {
		p.Release()
	}
}
