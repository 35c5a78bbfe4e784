// Package trust finds the files of a workspace that can make a tool run code, compares them with the user's
// approvals, and shows what they would run. It runs nothing.
//
// Start at Store. survey.go searches the workspace, file.go hashes what it finds, git.go covers hooks and git's
// config, and named.go follows the scripts that those files name. show.go and hidden.go serve the prompt, and runs.go
// picks the commands out of a file.
package trust

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/approvals"
	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Host says where the user's files are.
type Host interface {
	gitconfig.Folders
	StateDir() string
}

// Store is a workspace together with its approvals.
type Store struct {
	host      Host
	workspace string
	approvals approvals.Store
}

// Open returns the Store of a workspace, and reads nothing yet.
func Open(host Host, workspace string) *Store {
	return &Store{host, workspace, approvals.Open(host.StateDir(), workspace)}
}

// For returns a Store that holds a copy of the workspace to the same approvals.
func (s *Store) For(duplicate string) *Store { return &Store{s.host, duplicate, s.approvals} }

// Files searches the whole workspace.
func (s *Store) Files() ([]*File, error) {
	_, files, err := s.surveyAll()
	return files, err
}

// Review is Files, and also searches the agents' instructions for hidden text.
func (s *Store) Review() ([]*File, []Hidden, error) {
	v, files, err := s.surveyAll()
	if v == nil {
		return nil, nil, err
	}
	return files, v.hidden(), err
}

func (s *Store) surveyAll() (*survey, []*File, error) {
	approved, err := s.approvals.Versions()
	if err != nil {
		return nil, nil, err
	}
	v := runSurvey(s.host, s.workspace, nil)
	v.addRecent()
	files := v.sorted()
	markApproved(files, approved)
	return v, files, v.err
}

// Vouch reports whether data is an approved content of a file, and nothing else has changed since.
// If the content is approved but Survey fails, doubt says why.
func (s *Store) Vouch(name string, data []byte) (trusted bool, doubt error) {
	return s.approvals.Vouch(name, data, func(approved []approvals.Version) error {
		return Survey(s.host, s.workspace, approved)
	})
}

// Survey returns an error that names a file which can make a tool run code and is not approved, if it finds one.
// It runs at every start, so it searches only the folders nearest the top, and those with an approved file.
func Survey(user gitconfig.Folders, workspace string, approved []approvals.Version) error {
	knownDirs := map[string]bool{}
	for _, version := range approved {
		for dir := path.Dir(path.Join(workspace, version.Path)); !knownDirs[dir]; dir = path.Dir(dir) {
			knownDirs[dir] = true
		}
	}
	v := runSurvey(user, workspace, knownDirs)
	if slices.Contains(approved, coverageMark()) {
		v.addRecent()
	}
	if v.err != nil {
		return v.err
	}
	files := v.sorted()
	markApproved(files, approved)
	for _, file := range files {
		if !file.Approved {
			return fmt.Errorf("%s is %s", file.Path, file.State())
		}
	}
	return nil
}

// coverageMark is stored among the approvals once the user has been shown the paths.Recent names too. Until then such
// files void nothing, or an upgrade of Cordon would take away what an approved cordon.toml grants. Its Path is no
// file's.
func coverageMark() approvals.Version { return approvals.Version{Path: ".", Links: "names 2"} }

// markApproved sets Approved and Earlier in each file.
func markApproved(files []*File, approved []approvals.Version) {
	isApproved := map[approvals.Version]bool{}
	latest := map[string]*approvals.Version{}
	for i, version := range approved {
		isApproved[version] = true
		latest[version.Path] = &approved[i]
	}
	for _, file := range files {
		// An agent's own worktree of this workspace has copies of the same files.
		original := file.Version
		if rest, isCopy := strings.CutPrefix(file.Path, ".claude/worktrees/"); isCopy {
			_, original.Path, _ = strings.Cut(rest, "/")
		}
		file.Approved = isApproved[file.Version] || isApproved[original]
		if !file.Approved {
			file.Earlier = latest[file.Path]
		}
	}
}

// Approve approves the files as they were when they were read, whatever they hold now.
func (s *Store) Approve(files []*File) error {
	list := make([]approvals.Approval, len(files))
	for i, file := range files {
		list[i].Version = file.Version
		if file.Content != nil && !file.Approved {
			list[i].Text = file.maskedText
		}
	}
	// An image's lock file is approved alone when it is written, and the user is shown nothing then.
	if slices.ContainsFunc(files, func(file *File) bool { return file.Path != paths.LockFile }) {
		list = append(list, approvals.Approval{Version: coverageMark()})
	}
	return s.approvals.Approve(list)
}

// Revoke forgets every approval.
func (s *Store) Revoke() error { return s.approvals.Revoke() }
