// Package initproc is the host's handle on a sandbox's init: it starts the running binary again as init, waits for it,
// and kills it. Start with Process.
package initproc

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/cordon/cordon/internal/core/host/quickexit"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/core/shared/spawn"
	"github.com/cordon/cordon/internal/core/shared/spawn/forkinit"
)

// Process is a running init.
type Process struct {
	// Pid is the host's number for the init that holds the mounts, or 0 if the host has none for it.
	Pid  int
	Link *link.Conn
	// Finish, if it is set, is called after the command's exit. It may report messages as init does.
	Finish func(report func(*link.Message))
	// Files is nil unless the command works on copies.
	Files Files
	// Explain, if it is set, says why the link has ended early, or returns nil.
	Explain func() error
	// Stderr, if it is set, returns the start of init's standard error, unescaped. Call it once, after init has died
	// and before End.
	Stderr func() string

	wait, kill func()
	reaped     atomic.Bool
	linkFD     int // 0 unless init is this process's own child
}

// Files keeps a sandbox's copies in step with the host's files. After any error, the sandbox is lost.
type Files interface {
	// Push sends the host's files as they are now.
	Push() error
	// Pull judges and applies what has changed in the sandbox. It may report messages as init does.
	Pull(run journal.Run, report func(*link.Message)) error
	// PullLast is like Pull, but ends the sandbox first.
	PullLast(run journal.Run, report func(*link.Message)) error
}

// New describes an init that other code has started. wait must return once that init has ended.
func New(conn *link.Conn, wait, kill func()) *Process {
	return &Process{Link: conn, wait: wait, kill: kill}
}

// Adopt takes over the result of a function of package forkinit.
func Adopt(child forkinit.Child, err error) (*Process, error) {
	if err != nil {
		return nil, err
	}
	var stderrLock sync.Mutex
	p := &Process{Pid: child.Pid, Link: link.NewConn(child.Link, link.MaxToSupervisor), linkFD: child.Link}
	p.kill = func() { _ = syscall.Kill(child.Pid, syscall.SIGKILL) }
	p.wait = func() {
		spawn.Reap(child.Pid)
		stderrLock.Lock()
		defer stderrLock.Unlock()
		child.Stderr.Close()
	}
	p.Stderr = func() string {
		stderrLock.Lock()
		defer stderrLock.Unlock()
		return child.Stderr.Text()
	}
	return p, nil
}

// ExplainEarlyEnd returns the error for a link that failed with linkErr before init had started its command. It must
// precede End.
func (p *Process) ExplainEarlyEnd(linkErr error) error {
	return EndedEarly(p.causeOfDeath(linkErr))
}

// EndedEarly returns the error for an init that ended, for this cause, before it had started its command.
func EndedEarly(cause error) error {
	return fmt.Errorf("the sandbox's init ended before the command started (%w)", cause)
}

func (p *Process) causeOfDeath(linkErr error) error {
	if p.Explain != nil {
		if err := p.Explain(); err != nil {
			return err
		}
	}
	if err := p.LastWords(); err != nil {
		return err
	}
	if errors.Is(linkErr, io.EOF) || errors.Is(linkErr, syscall.ECONNRESET) {
		return errors.New("it gave no reason")
	}
	return linkErr
}

// LastWords returns what an init that has died wrote to its standard error, as one escaped line of bounded length. It
// returns nil if there is nothing.
func (p *Process) LastWords() error {
	const longest = 1000
	if p.Stderr == nil {
		return nil
	}
	text := strings.Join(strings.Fields(p.Stderr()), " ")
	if text == "" {
		return nil
	}
	return errors.New("it wrote: " + printable.Short(text, longest))
}

// End closes the link, which ends init and everything under it, and waits for that.
func (p *Process) End() {
	_ = p.Link.Close()
	p.wait()
	p.reaped.Store(true)
}

// Kill is for an init that does not end when its link is closed.
func (p *Process) Kill() {
	if !p.reaped.Load() {
		p.kill()
	}
}

// HasChildren is true unless it is known that nothing runs under init.
func (p *Process) HasChildren() bool {
	lists, _ := filepath.Glob("/proc/" + strconv.Itoa(p.Pid) + "/task/*/children")
	return len(lists) == 0 || slices.ContainsFunc(lists, func(list string) bool {
		children, _ := os.ReadFile(list) //nolint:forbidigo // no sandbox can shape the host's /proc
		return len(children) > 0
	})
}

// Release is End for an init whose command has ended. Freeing the namespaces takes the kernel a tenth of a short run,
// so Release does not wait for it, unless init could be left as a zombie when this process exits.
func (p *Process) Release() {
	if quickexit.OrphansAreReaped() {
		go p.End()
	} else {
		p.End()
	}
}

// Leave is Release for an init that holds nothing which another run could want. Such an init may stay until this
// program has exited.
func (p *Process) Leave() {
	if p.linkFD == 0 || !quickexit.Hold(p.linkFD) {
		p.Release()
	}
}
