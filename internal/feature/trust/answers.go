package trust

import (
	"path"
	"slices"

	"github.com/cordon/cordon/internal/core/host/approvals"
	"github.com/cordon/cordon/internal/core/shared/harmless"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// An agent stores the user's "always allow" in a file of the project. That needs no second consent. But the same file
// can come from a repository, an archive or a command, and its rules would then reach an agent that has no sandbox.

// hasOwnAnswers reports whether all that is new in a file is the user's answers.
func (s *Store) hasOwnAnswers(file *File, approved []approvals.Version, isForSandbox bool) bool {
	if !paths.IsRuleFile(file.Path) || file.Links != "" || file.Content == nil || file.isRun || file.Executable {
		return false
	}
	rest, isKnown := harmless.WithoutAnswers(file.Path, []byte(file.maskedText()))
	if !isKnown {
		return false
	}
	hasSameRest := false
	for _, version := range approved {
		if version.Path != file.Path {
			continue
		}
		text, err := s.approvals.Text(version)
		if err != nil {
			continue
		}
		if harmless.IsOnlyStamped(file.Path, text, []byte(file.maskedText())) {
			return true // whoever did that, it says what was approved
		}
		earlier, isKnown := harmless.WithoutAnswers(file.Path, text)
		hasSameRest = hasSameRest || isKnown && earlier == rest
	}
	// A file in a workspace that was never approved, or in a subfolder, may have come with an archive.
	isAtTop := slices.Contains(paths.RuleFiles, file.Path)
	mayBeNew := isForSandbox || (isAtTop && slices.Contains(approved, coverageMark()))
	if (rest != "" || !mayBeNew) && !hasSameRest {
		return false
	}
	name := path.Join(s.workspace, file.Path)
	return !s.approvals.IsTouched(name) && !approvals.MayBeShipped(name, file.Path, file.Content, approved)
}
