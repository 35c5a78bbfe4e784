package supervisor

import (
	"path"
	"strings"

	"github.com/cordon/cordon/internal/core/host/approvals"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// What a command writes to an agent's file of rules must not pass for the user's answers. See approvals.NoteTouched.

// noteUnprotectedRules marks the files that the command may write unjudged. It does so beforehand, as a run that is
// killed, or has no guard, reports no changes.
func (s *Sandbox) noteUnprotectedRules(rules []link.Rule) {
	for _, rule := range rules {
		if rule.Kind != link.Unprotected || s.request.Purpose == Housekeeping {
			continue
		}
		for _, file := range paths.RuleFiles {
			names := []string{path.Join(s.Config().Workspace, file), path.Join(rule.Path, file)}
			if rest, isOnWay := paths.RestOf(file, rule.Path); isOnWay {
				names = append(names, path.Join(rule.Path, rest))
			}
			for _, name := range names {
				if paths.Covers(rule.Path, rule.Glob, name) {
					s.noteTouched(name)
				}
			}
		}
	}
}

// noteShippedRules marks the files that came with the repository, while git still shows that.
func (s *Sandbox) noteShippedRules(warn func(string)) {
	c := s.Config()
	if err := approvals.Open(c.Host.StateDir(), c.Origin).NoteShipped(); err != nil {
		warn("run `cordon trust` now, as it may later take a repository's rules for yours: " + err.Error())
	}
}

// noteChangedRules marks the files that a link.Changed message names.
func (s *Sandbox) noteChangedRules(message *link.Message) {
	if message.Kind != link.Changed {
		return
	}
	for name := range strings.SplitSeq(message.Text, "\x00") {
		if paths.IsRuleFile(name) {
			s.noteTouched(name)
		}
	}
}

func (s *Sandbox) noteTouched(name string) {
	c := s.Config()
	if err := approvals.Open(c.Host.StateDir(), c.Origin).NoteTouched(name); err != nil {
		s.warn("read " + name + " yourself, as `cordon trust` may miss what the command wrote there: " + err.Error())
	}
}
