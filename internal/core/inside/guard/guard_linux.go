package guard

import (
	"errors"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/guard/notify"
	"github.com/cordon/cordon/internal/core/inside/seccomp"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/origin"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

// Options are what init gives the guard.
type Options struct {
	link.GuardSpec
	Features Features
	// RecordsDir is a descriptor on the workspace's folder of records, or -1.
	RecordsDir int
	// Mounts has a descriptor for each place in GuardSpec.Mounted.
	Mounts map[string]int
	// Timeout is how long a command may take, or 0.
	Timeout time.Duration
	// GuardWritten lists the writable mounts that Landlock gives the command no write to.
	GuardWritten []string
	// Plan has the sandbox's mounts.
	Plan []link.Mount
	// Inodes has what is mounted at each path of GuardWritten.
	Inodes map[string]hostfs.Info
	// Streams are the command's standard streams.
	Streams []int
	// Truncates says that Landlock covers truncation, as it does from ABI 3.
	Truncates bool
	// ConfinesSockets says that Landlock covers the host's Unix sockets, as it does from ABI 9.
	ConfinesSockets bool
	// Sockets lists the host's Unix sockets that the policy allows.
	Sockets []string
	// HostPorts lists the ports of the host's loopback that the policy allows.
	HostPorts []uint16
	// NamePort is the port that the sandbox's name server really listens on.
	NamePort uint16
	// Send sends the supervisor a message.
	Send func(*link.Message)
	// NoNamespaces is nil unless the sandbox has none.
	NoNamespaces *NoNamespaces
}

// Validate returns an error if the options need a feature that is not connected.
func (o *Options) Validate() error {
	switch {
	case len(o.Commands.Rules) > 0 && o.Features.CommandRules == nil:
		return errors.New("this build has no command rules")
	case o.Saves != link.SavesNothing && o.Features.Undo == nil:
		return errors.New("this build has no undo")
	case o.NoNamespaces != nil && o.Features.Emulator == nil:
		return errors.New("this build cannot run a sandbox without namespaces")
	}
	return nil
}

// FilterFlags returns the flags to install the command's filter with, or 0 if this kernel is too old for the guard.
func FilterFlags() uintptr { return notify.FilterFlags() }

// Guard dispatches the system calls of one sandbox's commands to the parts that serve them.
type Guard struct {
	handlers []notify.Handler

	mu       sync.Mutex // held while a call is served; guards the rest
	byNumber map[uint32]notify.ServeFunc
	served   int
	parts
}

// New makes a guard from options that have passed Validate. What can wait for the first call does.
func New(options Options) *Guard {
	g := new(Guard)
	g.connect(&options, g.betweenCalls, g.writeBetweenCalls)
	g.handlers = g.listHandlers(&options)
	return g
}

// GuardsWrites reports whether the guard serves the calls on files.
func (g *Guard) GuardsWrites() bool { return g.sockets.guardsWrites }

// Handed returns the calls that the command's filter must hand over.
func (g *Guard) Handed() []seccomp.Handed {
	handed := make([]seccomp.Handed, len(g.handlers))
	for i, handler := range g.handlers {
		handed[i] = handler.Handed
	}
	return handed
}

// Serve answers the calls that arrive on a seccomp listener, until no process is left to make one.
func (g *Guard) Serve(listener int) {
	g.call.Listen(listener)
	for g.call.Receive() {
		g.serve()
	}
}

// serve answers one call. A handler returns what notify.ServeFunc lists, or a *protect.Violation.
func (g *Guard) serve() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.prepare()
	g.call.Begin()

	g.lock.hasCaller = true
	g.staging.publishFinished() // the call may be the first of a program that reads those files
	g.granted.catchUp()
	err := g.byNumber[g.call.Number()](g.call.Args())
	g.lock.hasCaller = false

	result := Succeeded
	if err != nil {
		result = MayHaveFailed
	}
	if violation, isViolation := errors.AsType[*protect.Violation](err); isViolation {
		g.reporter.reportViolation(violation)
		err = unix.EACCES
	}
	// This comes before the answer, as a file that init still has open for writing could not be run.
	g.release(result)
	g.call.Answer(err)
}

// prepare does the work that New left for the first call, and keeps the rules on protected paths current.
func (g *Guard) prepare() {
	if g.byNumber == nil {
		g.byNumber = make(map[uint32]notify.ServeFunc, len(g.handlers))
		for _, handler := range g.handlers {
			g.byNumber[handler.Call] = handler.Serve
		}
		g.areas.index()
		g.resolver.open()
	}
	if g.areas.rules == nil {
		g.areas.loadRules()
	} else if g.commands.isIdle() && time.Since(g.areas.refreshed) > idleRefresh {
		g.areas.refreshRules()
	}
	// While no processor is idle, the runtime's monitor wakes every 20 µs to take this one.
	const busyAfter = 100
	g.served++
	if g.served == busyAfter {
		notify.AddProcessor()
	}
}

// release ends the work on a call. Messages go last, since a stopped supervisor must not hold up other runs.
func (g *Guard) release(result Result) {
	g.call.CloseKept()
	if g.undo != nil {
		g.undo.After(result)
	}
	g.lock.release()
	g.tellOfGitWork()
	g.reporter.flush()
}

// tellOfGitWork lets the host finish the guard's work, should init be killed.
func (g *Guard) tellOfGitWork() {
	const mostNotes = 500 // a step of the user's that has no note is held
	if g.areas.rules == nil {
		return
	}
	if notes := g.areas.rules.TakeGitNotes(); len(notes) > 0 {
		text := strings.Join(notes[:min(len(notes), mostNotes)], "\n")
		g.reporter.enqueue(&link.Message{Kind: link.GitWork, Text: text})
	}
}

// betweenCalls is UndoOptions.BetweenCalls.
func (g *Guard) betweenCalls(work func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.resolver.newest = "" // undo may note that file as finished, and must then hear of its next change
	work()
}

// writeBetweenCalls is betweenCalls for work that writes, and so ends as a call does.
func (g *Guard) writeBetweenCalls(work func()) {
	g.betweenCalls(func() {
		work()
		g.release(MayHaveFailed)
	})
}

// HasCommandRules reports whether the guard judges each exec.
func (g *Guard) HasCommandRules() bool { return g.execs.hasRules() }

// JudgeFirstExec holds a command's first program, which init starts itself, to the command rules. It returns nil if
// the program may start.
func (g *Guard) JudgeFirstExec(program string, argv []string, dir string) *Denial {
	if !g.HasCommandRules() {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.execs.judgeFirst(program, argv, dir)
}

// OwnTerminal lets the command open the pty that a master of init's leads to.
func (g *Guard) OwnTerminal(master int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.emulator != nil {
		g.emulator.OwnTerminal(master)
	}
}

// Ending says that init is about to kill all that is left.
func (g *Guard) Ending() {
	if g.emulator != nil {
		g.emulator.Ending()
	}
}

// Finish reports the changed files. No process of the command's may be left.
func (g *Guard) Finish() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.emulator != nil {
		g.emulator.Close()
	}
	if g.areas.rules == nil {
		return // no call came
	}
	g.granted.warnOfLeftovers()
	g.finishWrites(origin.NoneSurvive)
	g.release(MayHaveFailed)
	if g.undo != nil {
		g.undo.Close()
	}
}

// finishWrites follows a command's end.
func (g *Guard) finishWrites(survivors origin.Survivors) {
	if g.changes.byPath != nil || g.versions.waiting != nil {
		_ = g.lock.acquire() // this must be done even if a frozen run has the lock
	}
	g.lock.nested.check()
	if survivors {
		g.staging.publishFinished()
	} else {
		g.staging.publishAll()
	}
	g.granted.catchUp()
	if !g.commands.anyRunning() {
		g.standIns.removeBeneath("/")
		g.versions.disarmSequencer()
	}
	g.versions.finish(survivors)
	if !g.commands.anyRunning() && g.areas.rules.EndGitWork() {
		g.reporter.enqueue(&link.Message{Kind: link.GitWork})
	}
	g.changes.report(&g.reporter)
	g.reporter.misses.release(&g.reporter)
}

// Abandon is Finish for when the supervisor has died or closed the link. The next run tells what it finds.
func (g *Guard) Abandon() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.emulator != nil {
		g.emulator.Close()
	}
	if g.areas.rules == nil {
		return
	}
	g.finishWrites(origin.NoneSurvive)
	if g.run.RecordsDir != "" && g.GuardsWrites() { // otherwise a sweep is pending
		g.run.ClearPending() // as the supervisor would have, on hearing that the work on git's files is done
		_ = g.run.LeaveWarnings(g.reporter.unsentWarnings())
	}
	g.lock.release()
	if g.undo != nil {
		g.undo.Close()
	}
}
