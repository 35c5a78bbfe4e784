package undo

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/feature/runlog"
)

// restoreFiles carries out tasks, which must have parents first, and reports on them. It works in passes: save the
// files that were only moved, clear what is in the way, restore, and then set the modes of folders.
func (u *attempt) restoreFiles(tasks []*task) {
	for _, t := range tasks {
		u.saveMoved(t)
	}
	u.pass(slices.Backward(tasks), u.clear)
	// Among a file's hard links, restore a path that still has the original first. The others are then linked to it.
	var relinked []*task
	u.pass(slices.All(tasks), func(t *task) error {
		now, _ := hostfs.Look(t.name)
		if t.target.isFile() && t.target.Links > 1 && inodeOf(now) != inodeOf(t.target.Info) {
			relinked = append(relinked, t)
			return nil
		}
		return u.restore(t)
	})
	u.pass(slices.All(relinked), u.restore)
	u.pass(slices.Backward(tasks), u.finishFolder)
	for _, t := range tasks {
		u.report(t)
	}
}

// report adds a finished task to the outcome.
func (u *attempt) report(t *task) {
	isExpected := strings.HasPrefix(t.problem, changedSince) || t.problem == holdsKept || t.problem == stuckRepository
	switch {
	case t.isQuiet && (t.problem == "" || isExpected):
	case t.problem != "" && t.isFinal:
		u.leaveForGood(t.name, t.problem)
	case t.problem != "":
		u.leave(t.name, t.problem)
	case !t.isBack && !u.isGitInternal(t.name):
		u.Restored = append(u.Restored, u.relative(t.name))
	}
	if t.remark != "" && t.problem == "" && !t.isQuiet {
		u.leaveForGood("the earlier changes to "+u.relative(t.name), t.remark)
	}
}

// pass makes one pass over the tasks that have no problem yet. An error from step becomes the task's problem.
func (u *attempt) pass(order iter.Seq2[int, *task], step func(*task) error) {
	for _, t := range order {
		if t.problem != "" || t.isBack {
			continue
		}
		switch err := step(t); {
		case errors.Is(err, unix.ENOTEMPTY):
			t.problem = holdsKept
		case errors.Is(err, unix.ENOTDIR), errors.Is(err, unix.ELOOP):
			t.problem = "a file or a link is in the place of its folder"
		case err != nil:
			t.problem = err.Error()
		}
	}
}

// saveMoved saves a file that the run only moved, as the undo is about to remove its new name.
func (u *attempt) saveMoved(t *task) {
	if t.problem != "" || t.target.isSaved || t.target.source == "" || t.target.source == t.name {
		return
	}
	saved := hostfs.Own(savedDir(t.last.log.run) + "/moved-" + fmt.Sprint(t.target.Inode))
	err := t.target.withSource(func(from hostfs.Entry) error {
		info, _ := from.Stat()
		_ = saved.Remove() // a killed undo may have left it
		if from.LinkTo(saved) == nil {
			u.movingBack[inodeOf(info)] = true
			return nil
		}
		return copyFile(t.target.source, saved)
	})
	if err != nil {
		_ = saved.Remove()
		t.problem = "it is at " + u.relative(t.target.source) + ", and cannot be moved back: " + err.Error()
	}
	t.target.source, t.target.isSaved = saved.Name, true
}

// change saves what is at a path, and then calls act. It never throws a file away, as an edit of the user's may have
// been mistaken for the run's. If the state directory has no room, a regular file is set aside in the workspace.
func (u *attempt) change(name string, how Act, act func(entry hostfs.Entry) error) error {
	info, err := hostfs.Look(name)
	if err != nil {
		return err
	}
	if how == Remove && u.movingBack[inodeOf(info)] {
		how = Move
	}
	err = u.save(name, info, how)
	if err != nil && info.Kind() == unix.S_IFREG && how != Adjust {
		err = u.setAside(name, how)
	} else {
		err = nil
	}
	if err == nil {
		err = hostfs.With(name, true, act)
	}
	u.saver.After(err != nil)
	return err
}

// setAside keeps a file in the workspace. That needs no space, unless the file is about to be rewritten in place.
func (u *attempt) setAside(name string, how Act) error {
	dir := u.Workspace + "/.cordon-undo-" + u.stamp
	to := path.Join(dir, u.relative(name))
	// Change the name, as a tool might run the file under its own.
	to = dir + strings.ReplaceAll(to[len(dir):], "/.", "/_.") + ".replaced"
	if hostfs.MakeDir(path.Dir(to), 0o700) != nil {
		// There is no room even for a folder, so put the whole path in one name.
		flat := strings.ReplaceAll(to[len(dir):], "/", "%")
		to = dir + flat[max(len(flat)-200, 0):]
		dir += "*"
	} else if u.Aside == "" {
		_ = hostfs.WriteState(dir+"/.gitignore", []byte("*\n")) // if this fails, git only lists the folder
	}
	err := hostfs.With(name, true, func(from hostfs.Entry) error {
		return hostfs.With(to, true, func(aside hostfs.Entry) error {
			if how == Write {
				return from.CopyTo(aside)
			}
			if err := from.LinkTo(aside); err == nil || errors.Is(err, unix.EEXIST) {
				return err
			}
			return from.MoveTo(aside)
		})
	})
	if err != nil {
		return fmt.Errorf("there is nowhere to keep what it holds now: %w", err)
	}
	u.Aside = cmp.Or(u.Aside, dir)
	return nil
}

// markRestoring logs that a path is about to pass through a halfway state, so that the next undo recognises it.
func (u *attempt) markRestoring(t *task) {
	if t.last.span == nil || !t.last.log.sealed {
		return // an unsealed log must keep its mtime, which says when the run ended
	}
	if file, err := journal.OpenLines(runlog.LogFile(t.last.log.run)); err == nil {
		// If this fails on a full disk, the next undo leaves the path alone and says so.
		_, _ = file.WriteString(journal.FormatLine("restoring", t.name))
		_ = file.Close()
	}
}

// clear removes what the run made, and whatever is a folder where the target is not, or the reverse.
func (u *attempt) clear(t *task) error {
	now, err := current(t.name)
	if now.isDir() {
		_ = hostfs.With(t.name+"/"+u.tempName(), true, hostfs.Entry.Remove) // a killed undo may have left it
	}
	switch {
	case !now.exists():
		return err
	case t.target.exists() && now.isDir() == t.target.isDir():
		return nil
	case t.target.exists():
		u.markRestoring(t)
	}
	return u.change(t.name, Remove, hostfs.Entry.Remove)
}

// makeFolders makes the folders above a path that have been deleted since the run.
func (u *attempt) makeFolders(name string) error {
	if info, _ := hostfs.Look(path.Dir(name)); info.Mode != 0 {
		return nil
	}
	for _, dir := range ancestors(name) {
		if info, _ := hostfs.Look(dir); info.Mode != 0 {
			continue
		}
		if err := u.change(dir, Write, makeFolder(0o777)); err != nil {
			return err
		}
	}
	return nil
}

// makeFolder returns an act for change.
func makeFolder(mode uint32) func(hostfs.Entry) error {
	return func(entry hostfs.Entry) error { return unix.Mkdirat(entry.Dir, entry.Name, mode) }
}

// restore puts a task's target at its path. A file with several hard links ends up as one file again.
func (u *attempt) restore(t *task) error {
	target := t.target
	now, err := current(t.name)
	if err != nil || !target.exists() || (target.isDir() && now.isDir()) {
		return err
	}
	if err := u.makeFolders(t.name); err != nil {
		return err
	}
	id := inodeOf(target.Info)
	hasOthers := target.isFile() && target.Links > 1
	isSharedOriginal := now.isFile() && hasOthers && inodeOf(now.Info) == id
	switch {
	case target.isDir():
		u.markRestoring(t)
		return u.change(t.name, Write, makeFolder(0o700)) // finishFolder sets the real mode
	case isSharedOriginal && now.sameAs(target) && now.Modified == target.Modified:
		// It was restored under another of its names.
	case hasOthers && u.linked[id] != "" && !isSharedOriginal:
		err = u.replace(t, func(temp hostfs.Entry) error {
			return hostfs.With(u.linked[id], false, func(from hostfs.Entry) error { return from.LinkTo(temp) })
		})
	case now.isFile() && isSameFile(target, now):
		err = u.change(t.name, Adjust, func(entry hostfs.Entry) error { return entry.Chmod(target.Mode) })
	case isSharedOriginal:
		err = u.rewrite(t)
	default:
		err = u.replace(t, func(temp hostfs.Entry) error { return u.recreate(target, temp) })
		if err == nil {
			u.releaseSaved(t)
		}
	}
	if err == nil && hasOthers {
		u.linked[id] = t.name
	}
	return err
}

// isSameFile reports whether a version's source is the same file as the one that is at the path now.
func isSameFile(v, now *version) bool {
	return v.source == now.name || (v.isSaved && inodeOf(hostfs.Lstat(v.source)) == inodeOf(now.Info))
}

// replace has write create a temporary file, and renames that over a task's path.
func (u *attempt) replace(t *task, write func(temp hostfs.Entry) error) error {
	temp := path.Dir(t.name) + "/" + u.tempName()
	defer func() { _ = hostfs.With(temp, true, hostfs.Entry.Remove) }()
	err := hostfs.With(temp, true, func(temp hostfs.Entry) error {
		_ = temp.Remove() // a killed undo may have left it
		return write(temp)
	})
	if err != nil {
		return err
	}
	moveIntoPlace := func(entry hostfs.Entry) error { return entry.Sibling(u.tempName()).MoveTo(entry) }
	return u.change(t.name, Remove, moveIntoPlace)
}

// releaseSaved removes the saved hard link to a file that is back in the workspace, so that it has only one name again.
func (u *attempt) releaseSaved(t *task) {
	if !t.target.isSaved || t.target.Links > 1 || t.role == objectFile || isDigest(t.target.slot) {
		return // another path may need it
	}
	if now, _ := current(t.name); isSameFile(t.target, now) {
		_ = os.Remove(t.target.source) //nolint:forbidigo // a saved file, in the state directory
	}
}

// rewrite restores a file in place, so that its other hard links are restored too.
func (u *attempt) rewrite(t *task) error {
	u.markRestoring(t)
	return u.change(t.name, Write, func(entry hostfs.Entry) error {
		file, err := entry.Open(os.O_WRONLY | os.O_TRUNC)
		if err != nil {
			return err
		}
		return fillFile(entry, file, t.target)
	})
}

// fillFile gives an empty file the content, mode and mtime of a version, and closes it.
func fillFile(at hostfs.Entry, file *os.File, from *version) error {
	err := from.withSource(func(saved hostfs.Entry) error { return saved.CopyInto(file) })
	err = errors.Join(err, unix.Fchmod(int(file.Fd()), from.Mode&0o7777))
	_ = at.SetTimes(from.Modified)
	return errors.Join(err, file.Close())
}

// recreate makes a version's file, link or special file at a name that is absent.
func (u *attempt) recreate(v *version, at hostfs.Entry) error {
	switch v.Kind() {
	case unix.S_IFREG:
		return u.recreateFile(v, at)
	case unix.S_IFLNK:
		target, err := v.read(unix.PathMax)
		if err != nil {
			return err
		}
		return unix.Symlinkat(string(target), at.Dir, at.Name)
	}
	return at.MakeSpecial(v.Mode)
}

// recreateFile makes a regular file. If the file was saved by a link, the original comes back, with its owner and
// its extended attributes.
func (u *attempt) recreateFile(v *version, at hostfs.Entry) error {
	byLink := func() error {
		err := hostfs.Own(v.source).LinkTo(at)
		if info, _ := at.Stat(); err == nil && (info.Mode != v.Mode || info.Modified != v.Modified) {
			err = errors.Join(at.Chmod(v.Mode), at.SetTimes(v.Modified))
		}
		return err
	}
	saved := hostfs.Lstat(v.source)
	if v.isSaved && inodeOf(saved) == inodeOf(v.Info) && byLink() == nil {
		return nil
	}
	_ = at.Remove()
	file, err := at.Create(0o600)
	if err == nil {
		err = fillFile(at, file, v)
	}
	// If there is no room for a copy, link the saved file itself, unless other runs share it.
	if recordsDir := u.Runs[0].RecordsDir; hostfs.IsFull(err) && isDigest(v.slot) && !HasUnfinished(recordsDir) {
		// Take it out of the cache. The next checkpoint stores it again.
		_ = os.Remove(contentsDir(recordsDir) + "/" + v.slot) //nolint:forbidigo // in the state directory
		saved = hostfs.Lstat(v.source)
	}
	if hostfs.IsFull(err) && v.isSaved && saved.Links == 1 && at.Remove() == nil && byLink() == nil {
		return nil
	}
	return err
}

// finishFolder sets a folder's mode. That must come last, as the mode may forbid writing to the folder.
func (u *attempt) finishFolder(t *task) error {
	if now, err := current(t.name); !t.target.isDir() || !now.isDir() || now.Mode == t.target.Mode {
		return err
	}
	return u.change(t.name, Adjust, func(entry hostfs.Entry) error { return entry.Chmod(t.target.Mode) })
}
