package approvals

import (
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// The rules that a repository ships must not pass for the user's own answers. Only git can tell the two apart, and a
// command can make it forget.

// NoteShipped marks each file of rules that git may have brought, before a command runs. With no approvals there is
// nothing to do, as any such file then needs one.
func (s Store) NoteShipped() (err error) {
	approved, _ := s.Versions() // a damaged list approves nothing
	if len(approved) == 0 {
		return nil
	}
	files := slices.Clone(paths.RuleFiles)
	for _, version := range approved {
		if paths.IsRuleFile(version.Path) && !slices.Contains(files, version.Path) {
			files = append(files, version.Path)
		}
	}
	for _, rel := range files {
		name := path.Join(s.workspace, rel)
		content, unread := hostfs.ReadFile(name, maxTextSize)
		if unread != nil || slices.Contains(approved, Version{Path: rel, SHA256: Digest(content)}) {
			continue
		}
		if !s.IsTouched(name) && MayBeShipped(name, rel, content, approved) {
			err = errors.Join(err, s.NoteTouched(name))
		}
	}
	return err
}

// MayBeShipped reports whether a repository around a file has its content, or tracks a version that is not approved.
// name is the real path, and rel the one that versions have.
func MayBeShipped(name, rel string, content []byte, approved []Version) bool {
	isApproved := func(data []byte) bool { return slices.Contains(approved, Version{Path: rel, SHA256: Digest(data)}) }
	for top := path.Dir(name); top != "/"; top = path.Dir(top) {
		if hostfs.Lstat(top+"/.hg").Mode != 0 || hostfs.Lstat(top+"/.svn").Mode != 0 {
			return true // what these track is not known
		}
		gitDir := gitrepo.GitDir(top)
		if gitDir != "" && isShippedBy(gitDir, name[len(top)+1:], content, isApproved) {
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
