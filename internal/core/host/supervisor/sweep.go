package supervisor

import (
	"errors"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// needsSweep reports whether the workspace must be searched afterwards for protected files, as nothing judges writes.
func (s *Sandbox) needsSweep() bool { return s.isWalled() && !s.shape.Guarded && !s.HasCopies() }

// newSweepDir returns "" if the run needs no sweep, or the sweep could keep no files.
func (s *Sandbox) newSweepDir() string {
	if !s.needsSweep() || s.recordsDir == "" || unix.Access(s.recordsDir, unix.W_OK) != nil {
		return ""
	}
	return journal.NewSweepDir(hostfs.Resolve(s.recordsDir).Path)
}

// beginSweep follows the beginning of the record, and precedes the walls.
func (s *Sandbox) beginSweep() (err error) {
	switch {
	case !s.needsSweep():
		return nil
	case s.supervisor.Sweeper == nil:
		return errors.New("no write guard runs here, and this build of Cordon cannot do without it")
	}
	var run journal.Run
	if s.record != nil {
		run = s.record.Run
	}
	s.finishSweep, err = s.supervisor.Sweeper.Begin(s.plan, run)
	return err
}

// sweep gives the protected paths their outcomes after a run with no guard, and checks git's files for a guard that
// was killed. It follows the command's end, however that came.
func (s *Sandbox) sweep() {
	if s.finishSweep != nil {
		s.finishSweep(s.reportTo(s.blocks.Force))
		s.finishSweep = nil
	}
	// Nobody hears a sandbox that is closing, so it leaves this to the next run.
	if s.gitNotesSize > 0 && s.supervisor.Sweeper != nil && !s.Workload.IsClosing() {
		s.supervisor.Sweeper.Resume(s.record.Run, s.Config().Policy.Limits().Timeout, s.reportTo(s.blocks.Force))
	}
}

// noteGitWork stores what the sweep, or a later run, needs to check git's files if the guard never does.
func (s *Sandbox) noteGitWork(notes string) {
	const maxSize = 16 << 20
	if s.record == nil || s.HasCopies() || s.needsSweep() || s.gitNotesSize > maxSize {
		return
	}
	if notes == "" {
		s.record.ClearPending()
		s.gitNotesSize = 0
		return
	}
	var rules []link.Rule
	if s.gitNotesSize == 0 {
		rules = s.plan.Rules
	}
	s.gitNotesSize += len(notes)
	_ = s.record.PlanGitCheck(rules, strings.Split(notes, "\n")) // it matters only if init is killed
}

// recoverKilled does what a run would have done at its end, had it not been killed.
func (s *Sandbox) recoverKilled(killed journal.Run) {
	report := s.reportTo(func(block Block) { s.recovered = append(s.recovered, block) })
	resume, sweeper := s.supervisor.ResumeCopy, s.supervisor.Sweeper
	if resume == nil || sweeper == nil {
		s.warn("run " + killed.ID + " has changes left to judge, which this build of Cordon cannot do")
		return
	}
	resume(s.Config(), killed, report)
	sweeper.Resume(killed, s.Config().Policy.Limits().Timeout, report)
}

// reportTo returns a receiver for the messages that the host makes as it judges what a run has left.
func (s *Sandbox) reportTo(keep func(Block)) func(*link.Message) {
	return func(message *link.Message) {
		name := path.Join("/", message.Text)
		switch {
		case message.Kind == link.Notice:
			s.warn(message.Text)
		case message.Kind != link.Refused:
		case message.RefusedKind() == link.HeldWrite:
			keep(s.heldBlock(name, message.Hint))
		case message.RefusedKind() == link.RefusedWrite:
			keep(s.protectedBlock(name, message.Hint))
		default:
			keep(Block{Category: "write", What: name, Hint: message.Hint})
		}
	}
}
