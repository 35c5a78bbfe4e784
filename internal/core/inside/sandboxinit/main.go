// Package sandboxinit is init, the sandbox's PID 1. It raises the walls from within, starts the command, and ends
// everything when the command or the supervisor ends.
//
// Start with Main, and then read walled_linux.go, which has the native backend's steps in order. Each step has a
// file: root (the mounts), network (the loopback), privilege (init's own capabilities), guard (starting the write
// guard), launch (finding the program), fork (Landlock and seccomp on the child) and supervise (signals, reaping and
// the end).
//
// This package implements one mode, link.Walled. Those of the other backends come in through Features.
// Most exported names exist for them.
package sandboxinit

import (
	"fmt"
	"os"
	"path"

	"github.com/cordon/cordon/internal/core/inside/guard"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// Features is the optional code that init calls. Package entry/early connects it. If the supervisor asks for a
// feature that is nil, nothing runs.
type Features struct {
	Guard guard.Features
	// Mode returns the implementation of a mode that this package lacks, or nil.
	Mode func(link.Mode) Mode
	// Watchdog starts to enforce memory and process limits by sampling. Init calls finish once the command has ended,
	// and nothing may be reported after that.
	Watchdog func(Watched) (finish func())
	// Remains is called before each command starts. Without it, nobody is told what a command has left behind.
	Remains func([]link.Mount, []link.Rule) FindRemains
	// Warm serves many commands in a sandbox that init has entered, until the link closes. template holds what they
	// have in common. An error means that it could not begin.
	Warm func(s *Sandbox, template Launch) error
}

// FindRemains returns a link.Clue for each thing that a command has left, and that will not reach the host. doomed
// lists the processes that are about to be killed, and may be nil.
type FindRemains func(doomed func() []int) []*link.Message

// OwnMode reports whether this process was started as init, and in which mode.
func OwnMode() (mode link.Mode, isInit bool) {
	if len(os.Args) != 2 || path.Base(os.Args[0]) != link.InitName {
		return "", false
	}
	return link.Mode(os.Args[1]), true
}

// Main is init, from its start to its exit status. It returns 1 if it has told the supervisor of a failure.
func Main(mode link.Mode, conn *link.Conn, features Features) int {
	keepDescriptorsPrivate()
	s := &Sandbox{Supervisor: Supervisor{conn}, features: features}
	if err := s.run(mode); err != nil {
		s.Supervisor.Tell(FailureMessage(err))
		return 1
	}
	return 0
}

// run takes init's four steps: walls, command, supervise, end.
func (s *Sandbox) run(mode link.Mode) error {
	if err := s.raiseWalls(mode); err != nil {
		return err
	}
	request, err := s.receiveRequest()
	if err != nil {
		return err
	}
	s.rules = request.Guard.Rules
	if request.Guard.Warm {
		return s.keepWarm(request)
	}
	command, err := s.startCommand(request)
	if err != nil {
		return err
	}
	status := command.supervise()
	command.end(status)
	return nil
}

// raiseWalls does first what needs no plan, while the supervisor is still making the plan.
func (s *Sandbox) raiseWalls(name link.Mode) error {
	s.mode = ownMode(name)
	if s.mode == nil && s.features.Mode != nil {
		s.mode = s.features.Mode(name)
	}
	if s.mode == nil {
		return notConnected(fmt.Sprintf("the mode %q", name))
	}
	if err := s.mode.Begin(s); err != nil {
		return &Failure{Reason: link.FailHost, Err: err}
	}
	return s.mode.Build(s)
}

// enter finishes the walls, now that the command's streams and limits are known.
func (s *Sandbox) enter(request *Request) error {
	if needsWatchdog(request.Limits) && s.features.Watchdog == nil {
		return notConnected("the watchdog for memory and pids limits")
	}
	return s.mode.Enter(s, request)
}

func (s *Sandbox) keepWarm(request *Request) error {
	if s.features.Warm == nil {
		return notConnected("support for warm sandboxes")
	}
	if err := s.enter(request); err != nil {
		return err
	}
	return s.features.Warm(s, request.launch())
}

// startCommand returns once the command runs, confined. Init then holds none of the command's streams.
func (s *Sandbox) startCommand(request *Request) (*command, error) {
	defer link.CloseAll(request.streamFDs)
	if err := s.enter(request); err != nil {
		return nil, err
	}
	defer link.CloseAll(request.cgroups)
	launch := request.launch()
	// systemd removes a scope when init ends, and the supervisor has yet to read the scope's counters.
	c := &command{sandbox: s, limits: request.Limits, lingers: s.mode.Lingers() || len(request.cgroups) > 0}
	c.findRemains = s.WatchRemains()
	var err error
	if request.Terminals != 0 {
		c.terminal, launch.Placement, err = s.openTerminal()
		if err != nil {
			return nil, fmt.Errorf("cannot make a terminal: %w", err)
		}
		launch.UseTerminal(c.terminal.fd)
		launch.TerminalName = c.terminal.slave.Name()
	}
	c.pid, err = s.Start(&launch, &request.Command, s.fork)
	return c, err
}

// WatchRemains must come before a command starts.
func (s *Sandbox) WatchRemains() FindRemains {
	if s.features.Remains == nil {
		return func(func() []int) []*link.Message { return nil }
	}
	return s.features.Remains(s.Plan.Mounts, s.rules)
}
