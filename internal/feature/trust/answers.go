package trust

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/approvals"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/harmless"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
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
	return !s.approvals.IsTouched(name) && !mayBeShipped(name, file, approved)
}

// mayBeShipped reports whether a repository around a file has its content, or tracks a version that is not approved.
func mayBeShipped(name string, file *File, approved []approvals.Version) bool {
	isApproved := func(content []byte) bool {
		version := approvals.Version{Path: file.Path, SHA256: approvals.Digest(content)}
		return slices.Contains(approved, version)
	}
	for top := path.Dir(name); top != "/"; top = path.Dir(top) {
		if hostfs.Lstat(top+"/.hg").Mode != 0 || hostfs.Lstat(top+"/.svn").Mode != 0 {
			return true // what these track is not known
		}
		gitDir := gitrepo.GitDir(top)
		if gitDir != "" && isShippedBy(gitDir, name[len(top)+1:], file.Content, isApproved) {
			return true
		}
		if gitDir == "" && hostfs.Lstat(top+"/.jj").Mode != 0 {
			return true
		}
	}
	return false
}

func isShippedBy(gitDir, rel string, content []byte, isApproved func([]byte) bool) bool {
	repo := gitrepo.Open(gitrepo.CommonDir(gitDir))
	defer repo.Close()
	// This still holds after a command has taken the file out of the index and HEAD.
	if slices.ContainsFunc(repo.BlobIDs(content), repo.IsStored) {
		return true
	}
	var blobs []string
	repo.Index(gitDir, func(entry gitrepo.IndexEntry) bool {
		if strings.EqualFold(string(entry.Path), rel) {
			blobs = append(blobs, string(entry.ID))
		}
		return true
	})
	committed, isRead := repo.At(gitrepo.OpenRefs(gitDir).HeadCommit(), rel)
	if committed.Mode != 0 {
		blobs = append(blobs, committed.ID)
	}
	return !isRead || slices.ContainsFunc(blobs, func(blob string) bool {
		_, data := repo.Object(blob)
		return !isApproved(data)
	})
}
