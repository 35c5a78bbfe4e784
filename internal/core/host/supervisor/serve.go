package supervisor

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// ErrLost is the error of a sandbox whose init ended without saying that the command had.
var ErrLost = errors.New("the sandbox's init was killed, and the command with it")

// Serve reads the link until the command has ended, or the link has. The command is running, so every message is
// untrusted. Serve returns an error if the sandbox was lost.
func (s *Sandbox) Serve() error {
	if s.cgroup != nil {
		stopWatching := s.cgroup.Watch()
		defer stopWatching()
	}
	if s.isWalled() {
		close(s.network.started)
	}
	s.watchMasks()
	s.result = Result{ExitCode: Unavailable, Backend: s.backend.Name()}
	s.readLink()
	if s.keeper != nil {
		s.keeper.close()
	}
	s.endBackstop()
	if s.exited && s.init.Finish != nil {
		s.init.Finish(s.report)
	}
	if s.HasCopies() && (s.exited || s.Workload.IsClosing()) {
		s.pullLastChanges()
	}
	return s.result.Err
}

func (s *Sandbox) readLink() {
	for !s.exited {
		message, fds, err := s.init.Link.Receive()
		if err == nil && !s.HasCopies() {
			s.noteChangedRules(message)
		}
		switch {
		case err != nil && s.Workload.IsClosing():
			s.result.ExitCode = 0
			return
		case err != nil:
			s.result.Err = &Failure{Unavailable, s.explainLoss()}
			return
		case message.Kind == link.Changed && s.HasCopies():
			link.CloseAll(fds) // a change to a copy counts only once it has come back
		case message.Kind == link.Dialled:
			s.network.takeDialled(fds)
		case message.Kind == link.Accepted && s.network.takeSocket(message, fds):
		case s.keeper != nil && (message.Kind == link.Ask || message.Kind == link.Stopped):
			link.CloseAll(fds)
			s.serveKeeper(message)
		case s.Workload.Deliver(message, fds):
		default:
			link.CloseAll(fds)
			s.handle(message)
		}
	}
}

// serveKeeper puts off a Stopped while the guard has the workspace's lock. This process may stop with the command, and
// would then hold up every other run.
func (s *Sandbox) serveKeeper(message *link.Message) {
	if message.Kind == link.Stopped {
		s.stopped = message
	} else {
		s.keeper.serve(message)
	}
	if s.stopped != nil && !s.keeper.isLocked() {
		s.report(s.stopped)
		s.stopped = nil
	}
}

// report handles a message that a backend has made on the host, as if init had sent it.
func (s *Sandbox) report(message *link.Message) {
	s.noteChangedRules(message)
	if !s.Workload.Deliver(message, nil) {
		s.handle(message)
	}
}

func (s *Sandbox) handle(message *link.Message) {
	switch message.Kind {
	case link.Limited:
		s.limitReached(message.Limit())
	case link.Refused:
		s.explainRefusal(message)
	case link.Clue:
		s.clues.Add(message)
	case link.Preview:
		s.preview(message)
	case link.Settled:
		s.takeSettled(message.Number)
	case link.Notice:
		s.warn(message.Text)
	case link.GitWork:
		s.noteGitWork(message.Text)
	case link.Changed:
		s.changed.Add(message.Text, s.Config().Workspace)
	case link.Exited:
		s.exited = true
		s.result.ExitCode = int(uint8(message.Number))
	default:
	}
}

// explainLoss says why the link ended before the command did, and what that has cost.
func (s *Sandbox) explainLoss() error {
	err := ErrLost
	if s.init.Explain != nil {
		err = cmp.Or(s.init.Explain(), ErrLost)
	}
	switch {
	case !s.HasCopies():
		return err
	case s.request.Purpose == Warm:
		return fmt.Errorf("%w; what changed there since a command last began or ended did not come back", err)
	}
	return fmt.Errorf("%w; none of its changes came back", err)
}

func (s *Sandbox) limitReached(limit link.Limit) {
	if block, isKnown := LimitBlock(s.Config().Policy, limit); isKnown {
		s.blocks.Add(block)
	}
}

// LimitBlock describes a limit that was hit. The limit's name comes from inside, and so may be anything.
func LimitBlock(p *policy.Policy, limit link.Limit) (block Block, isKnown bool) {
	key, isKnown := map[link.Limit]policy.Key{
		link.LimitMemory:  policy.Memory,
		link.LimitPids:    policy.Pids,
		link.LimitTmpSize: policy.TmpSize,
		link.LimitTimeout: policy.Timeout,
	}[limit]
	what := fmt.Sprintf("%s reached %s", limit, p.Text(key))
	return Block{Category: "limit", What: what, Hint: fmt.Sprintf("raise it with --%s", limit)}, isKnown
}

// CheckCgroup reports at once the limits that the kernel has enforced since the last check.
func (s *Sandbox) CheckCgroup() {
	if s.cgroup != nil {
		s.cgroup.Check()
	}
}

// PullChanges applies what has changed so far in a sandbox that HasCopies. The changes are saved in record, or in the
// sandbox's own record if that is nil.
func (s *Sandbox) PullChanges(record *journal.Live) error {
	return s.init.Files.Pull(cmp.Or(record, s.record).Run, s.report)
}

func (s *Sandbox) pullLastChanges() {
	if err := s.init.Files.PullLast(s.record.Run, s.report); err != nil {
		s.result.ExitCode = Unavailable
		s.result.Err = &Failure{Unavailable, err}
	}
}
