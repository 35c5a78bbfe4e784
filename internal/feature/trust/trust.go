// Package trust finds the files of a workspace that can make a tool run code, compares them with the user's
// approvals, and shows what they would run. It runs nothing.
//
// Start at Store. survey.go searches the workspace, file.go hashes what it finds, git.go covers hooks and git's
// config, and named.go follows the scripts that those files name. names.go adds the names from agents' profiles, and
// answers.go lets the user's own "always allow" pass. show.go and hidden.go serve the prompt, and runs.go picks the
// commands out of a file.
package trust

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/cordon/cordon/internal/core/host/approvals"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Store is a workspace together with its approvals.
type Store struct {
	host      approvals.Host
	workspace string
	approvals approvals.Store
	// profileNames are the project files of the agents' profiles.
	profileNames []string
}

// Open returns the Store of a workspace, and reads nothing yet. profileNames are listed beside the protected names.
func Open(host approvals.Host, workspace string, profileNames ...string) *Store {
	return &Store{host, workspace, approvals.Open(host.StateDir(), workspace), profileNames}
}

// For returns a Store that holds a copy of the workspace to the same approvals.
func (s *Store) For(duplicate string) *Store {
	return &Store{s.host, duplicate, s.approvals, s.profileNames}
}

// Files searches the whole workspace.
func (s *Store) Files() ([]*File, error) {
	_, files, err := s.surveyAll()
	return files, err
}

// AgentFiles returns what an agent that is to start in a sandbox acts on: the files under the names, at any depth, and
// the scripts that those name.
func (s *Store) AgentFiles(names []string) ([]*File, error) {
	approved, err := s.approvals.Versions()
	if err != nil || len(names) == 0 {
		return nil, err
	}
	v := s.newSurvey(names)
	v.isForAgent = true
	v.run()
	v.addRecent()
	return s.judged(v, approved), v.err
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
	v := s.newSurvey(s.singleNames())
	v.run()
	v.addRecent()
	return v, s.judged(v, approved), v.err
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
func Survey(host approvals.Host, workspace string, approved []approvals.Version) error {
	s := Open(host, workspace)
	v := s.newSurvey(markedNames(approved))
	v.knownDirs = map[string]bool{}
	for _, version := range approved {
		for dir := path.Dir(path.Join(workspace, version.Path)); !v.knownDirs[dir]; dir = path.Dir(dir) {
			v.knownDirs[dir] = true
		}
	}
	v.run()
	if slices.Contains(approved, coverageMark()) {
		v.addRecent()
	}
	if v.err != nil {
		return v.err
	}
	for _, file := range s.judged(v, approved) {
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

// judged returns a survey's files, with Approved and Earlier set.
func (s *Store) judged(v *survey, approved []approvals.Version) []*File {
	isApproved := map[approvals.Version]bool{}
	latest := map[string]*approvals.Version{}
	for i, version := range approved {
		isApproved[version] = true
		latest[version.Path] = &approved[i]
	}
	workTrees := sync.OnceValue(func() []string { return approvals.OtherWorkTrees(s.workspace) })
	files := v.sorted()
	for _, file := range files {
		file.isStored = isApproved[file.Version]
		file.Approved = file.isStored || isApproved[s.original(file.Version, workTrees())] ||
			s.hasOwnAnswers(file, approved, v.isForAgent)
		if !file.Approved {
			file.Earlier = latest[file.Path]
		}
	}
	return files
}

// original returns what a version is a copy of, if it lies in a work tree within the workspace.
func (s *Store) original(version approvals.Version, workTrees []string) approvals.Version {
	name := path.Join(s.workspace, version.Path)
	if rest, isCopy := strings.CutPrefix(version.Path, ".claude/worktrees/"); isCopy {
		_, version.Path, _ = strings.Cut(rest, "/")
	}
	for _, top := range workTrees {
		if rest, isCopy := strings.CutPrefix(name, top+"/"); isCopy && paths.Within(top, s.workspace) {
			version.Path = rest
		}
	}
	return version
}

// Approve approves the files as they were when they were read, whatever they hold now.
func (s *Store) Approve(files []*File) error {
	list := make([]approvals.Approval, len(files))
	for i, file := range files {
		list[i].Version = file.Version
		if file.Content != nil && !file.isStored {
			list[i].Text = file.maskedText
		}
	}
	// An image's lock file is approved alone when it is written, and the user is shown nothing then.
	if slices.ContainsFunc(files, func(file *File) bool { return file.Path != paths.LockFile }) {
		list = append(list, approvals.Approval{Version: coverageMark()})
		list = append(list, s.nameMarks()...)
	}
	return s.approvals.Approve(list)
}

// Revoke forgets every approval.
func (s *Store) Revoke() error { return s.approvals.Revoke() }
