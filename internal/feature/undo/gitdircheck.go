package undo

import (
	"errors"
	"path"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

// Each file that an undo puts back was there once, but maybe not at the same time as the others. So a command could
// leave half of a git directory, and have the undo add the config or the HEAD that the guard would have refused.

// mayBecomeGitDirs returns the folders to which an undo would add a file that git acts on, or a file that makes
// them a git directory. It skips those that were protected throughout the run: a folder named .git, and a git directory
// that no sandbox has made or taken apart, such as a submodule's.
func (u *attempt) mayBecomeGitDirs(tasks []*task) (dirs []string) {
	if len(tasks) == 0 {
		return nil
	}
	rules := protect.New(nil, u.Runs[0].RecordsDir)
	wasProtected := func(dir string) bool {
		return path.Base(dir) == ".git" || (protect.IsGitDir(dir) && !rules.IsMade(dir))
	}
	for _, t := range tasks {
		if t.problem != "" || !t.target.exists() || u.hadNoSandbox {
			continue
		}
		for at := t.name; len(at) > 1; at = path.Dir(at) {
			dir, base := path.Dir(at), path.Base(at)
			isRun := protect.IsRunByGit(base) && !strings.HasSuffix(t.name, ".sample") && !t.target.isDir()
			if (isRun || (protect.IsMarker(base) && !protect.IsGitDir(dir))) && !wasProtected(dir) {
				dirs = append(dirs, dir)
			}
		}
	}
	return distinct(dirs)
}

// checkGitDirs checks each folder that is now a git directory, and removes what the guard would not have let in.
func (u *attempt) checkGitDirs(dirs []string) {
	for _, dir := range dirs {
		if !protect.IsGitDir(dir) {
			continue
		}
		places := []link.Rule{
			{Kind: link.Workspace, Path: u.Workspace}, {Kind: link.Guarded, Path: u.Workspace},
			{Kind: link.Guarded, Path: dir},
		}
		rules := protect.New(places, "")
		// CheckGitDir reports one violation at a time.
		for err := error(nil); err == nil; {
			err = hostfs.With(dir, false, func(entry hostfs.Entry) error {
				_, err := rules.CheckGitDir(entry, dir)
				return err
			})
			violation, isViolation := errors.AsType[*protect.Violation](err)
			if !isViolation {
				break
			}
			reason := "its folder is a git directory now, and " + violation.Reason
			if u.hold(violation.Path, reason) {
				reason += "; it is held until you run `cordon review`"
			}
			u.leaveForGood(violation.Path, reason)
			if violation.Path == dir {
				violation.Path += "/HEAD"
			}
			if info, _ := hostfs.Look(violation.Path); info.Mode == 0 {
				break
			}
			err = u.change(violation.Path, Remove, hostfs.Entry.RemoveAll)
		}
	}
}

// hold keeps a file that is about to be removed for review, as it may well be the user's own.
func (u *attempt) hold(name, reason string) (isHeld bool) {
	file, err := held.ReadPath(name)
	if err != nil || !file.Exists() {
		return false
	}
	unlock, err := held.Lock(u.Runs[0].RecordsDir)
	if err != nil {
		return false
	}
	defer unlock()
	return held.Open(u.Runs[0].RecordsDir).Put(&held.Write{Path: name, File: file, Reason: reason}) == nil
}
