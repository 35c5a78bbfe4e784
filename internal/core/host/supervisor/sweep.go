package supervisor

import (
	"errors"
	"slices"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

const newRepositoryReason = "a new repository's protected files do not stay"

// needsSweep reports whether the workspace must be searched afterwards for protected files, as no guard judges writes.
func (s *Sandbox) needsSweep() bool { return s.isWalled() && !s.plan.Guarded }

// sweep moves to quarantine what the command must not leave behind: what the sweep finds if there was no guard, and
// else what the guard allowed only for the time of the run. It follows the command's end, however that came.
func (s *Sandbox) sweep() {
	var run journal.Run
	if s.record != nil {
		run = s.record.Run
	}
	var pending journal.Pending
	isPending := s.needsSweep()
	if isPending {
		pending = journal.Pending{Sweep: true, Rules: s.plan.Rules, Kept: s.plan.Kept}
	} else if s.record != nil {
		pending, isPending = run.Pending()
	}
	if !isPending {
		return
	}
	for _, block := range s.quarantine(run, pending, newRepositoryReason) {
		s.blocks.Force(block)
	}
}

// recoverKilled does what a run would have done at its end, had it not been killed.
func (s *Sandbox) recoverKilled(killed journal.Run) {
	if resume := s.supervisor.ResumeCopy; resume != nil {
		s.recovered = append(s.recovered, resume(s.Config(), killed, s.warn)...)
	} else if hostfs.Lstat(killed.IncomingDir()).Mode != 0 {
		s.warn("run " + killed.ID + " has changes left to apply, which this build of Cordon cannot do")
		return
	}
	pending, _ := killed.Pending()
	reason := "it was left by run " + killed.ID + ", which was killed"
	s.recovered = append(s.recovered, s.quarantine(killed, pending, reason)...)
}

// quarantine moves a run's pending files out of the workspace, and returns a block for each. heldReason explains the
// files that the guard has listed. The run stays pending if any file could not be moved.
func (s *Sandbox) quarantine(run journal.Run, pending journal.Pending, heldReason string) (blocks []Block) {
	isSettled := true
	for _, violation := range violations(pending, heldReason) {
		name := violation.Path
		if violation.IsReplaced && violation.Class == protect.Denied {
			// Nothing runs such a file unasked, and the change is most likely the user's own.
			if !isHidden(pending.Rules, name) {
				s.warn(name + " was replaced during the run, and the command could write to it for a moment; check it")
			}
			continue
		}
		to, err := moveOut(run, pending, violation)
		if err != nil {
			isSettled = false
			hint := err.Error() + "; remove it before you open the folder"
			blocks = append(blocks, Block{Category: "write", What: name, Hint: hint})
		} else if to != "" {
			blocks = append(blocks, s.quarantinedBlock(name, s.violationHint(violation), to))
		}
	}
	if isSettled && run.RecordsDir != "" {
		run.ClearPending()
	}
	return blocks
}

func violations(pending journal.Pending, heldReason string) (found []protect.Violation) {
	for _, name := range pending.Held {
		found = append(found, protect.Violation{Path: name, Verdict: protect.Verdict{Reason: heldReason}})
	}
	if pending.Sweep {
		found = append(found, protect.New(pending.Rules, "").Planted(pending.Kept)...)
	}
	return found
}

func isHidden(rules []link.Rule, name string) bool {
	hides := func(rule link.Rule) bool { return rule.Kind == link.Hidden && rule.Path == name }
	return slices.ContainsFunc(rules, hides)
}

// moveOut moves a file to quarantine, and puts back its earlier content if there was any. It returns where the file is
// now, or "" if it was absent.
func moveOut(run journal.Run, pending journal.Pending, violation protect.Violation) (to string, err error) {
	to, isMoved := pending.Moved[violation.Path]
	if !isMoved {
		to, err = run.Quarantine(violation.Path)
	}
	if err != nil || len(violation.Old) == 0 {
		return to, err
	}
	return to, hostfs.With(violation.Path, true, func(entry hostfs.Entry) error {
		file, err := entry.Create(0o600)
		if err != nil {
			return err
		}
		_, err = file.Write(violation.Old)
		return errors.Join(err, file.Close())
	})
}

func (s *Sandbox) violationHint(violation protect.Violation) string {
	hint := s.keepHint(violation.Path, violation.Reason)
	if violation.Class == protect.Denied {
		hint = violation.Reason
	} else if violation.IsReplaced {
		hint = "it was replaced during the run, so the command could write to it, and " + violation.Reason
	}
	if len(violation.Old) > 0 {
		hint += "; the earlier one is back"
	}
	return hint
}

func (s *Sandbox) keepHint(name, reason string) string {
	return reason + "; keep it with --unprotect " + printable.ShellWord(paths.Spell(name, s.Config().Workspace))
}

func (s *Sandbox) quarantinedBlock(name, hint, to string) Block {
	return s.protectedBlock(name, hint+"; it is now in quarantine at "+to)
}
