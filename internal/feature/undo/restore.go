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
)

// restoreFiles takes tasks with parents first.
func (u *undo) restoreFiles(tasks []*task) {
	for _, t := range tasks {
		u.stage(t)
	}
	u.each(slices.Backward(tasks), u.clear)
	// A name that still has its file goes first, as the others are then linked to that.
	var relinked []*task
	u.each(slices.All(tasks), func(t *task) error {
		if now, _ := hostfs.Look(t.name); t.target.isFile() && t.target.Links > 1 && inodeOf(now) != inodeOf(t.target.Info) {
			relinked = append(relinked, t)
			return nil
		}
		return u.restore(t)
	})
	u.each(slices.All(relinked), u.restore)
	u.each(slices.Backward(tasks), u.finishFolder)
	for _, t := range tasks {
		isExpected := strings.HasPrefix(t.problem, changedSince) || t.problem == holdsKept || t.problem == stuckRepository
		switch {
		case t.isQuiet && (t.problem == "" || isExpected):
		case t.problem != "":
			u.leave(t.name, t.problem, t.isFinal)
		case !t.isBack && !u.isGits(t.name):
			u.Restored = append(u.Restored, u.short(t.name))
		}
		if t.remark != "" && t.problem == "" && !t.isQuiet {
			u.leave("the earlier changes to "+u.short(t.name), t.remark, true)
		}
	}
}

// each takes one step for each path that has met no problem.
func (u *undo) each(order iter.Seq2[int, *task], step func(*task) error) {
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

// stage saves a file that the run only moved, as its new name is about to go.
func (u *undo) stage(t *task) {
	if t.problem != "" || t.target.isSaved || t.target.source == "" || t.target.source == t.name {
		return
	}
	saved := hostfs.Own(savedDir(t.last.log.run) + "/moved-" + fmt.Sprint(t.target.Inode))
	err := t.target.withSource(func(from hostfs.Entry) error {
		info, _ := from.Stat()
		if _ = saved.Remove(); from.LinkTo(saved) == nil {
			u.staged[inodeOf(info)] = true
			return nil
		}
		return copyFile(t.target.source, saved)
	})
	if err != nil {
		_ = saved.Remove()
		t.problem = "it is at " + u.short(t.target.source) + ", and cannot be moved back: " + err.Error()
	}
	t.target.source, t.target.isSaved = saved.Name, true
}

// change saves what is at a path, and calls act. Nothing is thrown away, as an edit of the user's may pass for the
// run's.
func (u *undo) change(name string, how Act, act func(entry hostfs.Entry) error) error {
	info, err := hostfs.Look(name)
	if err != nil {
		return err
	} else if how == Remove && u.staged[inodeOf(info)] {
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

// setAside keeps a file on its own disk, where that needs no room.
func (u *undo) setAside(name string, how Act) error {
	dir := u.Workspace + "/.cordon-undo-" + u.stamp
	to := path.Join(dir, u.short(name))
	// Under its own name, a tool might run it.
	to = dir + strings.ReplaceAll(to[len(dir):], "/.", "/_.") + ".replaced"
	if hostfs.MakeDir(path.Dir(to), 0o700) != nil {
		flat := strings.ReplaceAll(to[len(dir):], "/", "%")
		to = dir + flat[max(len(flat)-200, 0):]
		dir += "*"
	} else if u.Aside == "" {
		_ = hostfs.WriteState(dir+"/.gitignore", []byte("*\n")) // git would only list it
	}
	err := hostfs.With(name, true, func(from hostfs.Entry) error {
		return hostfs.With(to, true, func(aside hostfs.Entry) error {
			if how == Write {
				return from.CopyTo(aside)
			} else if err := from.LinkTo(aside); err == nil || errors.Is(err, unix.EEXIST) {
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

// markRestoring lets the next undo know a path that this one has left halfway.
func (u *undo) markRestoring(t *task) {
	if t.last.span == nil || !t.last.log.sealed {
		return // the time of a log that is not sealed must stay
	}
	if file, err := journal.OpenLines(t.last.log.run.LogFile()); err == nil {
		// On a full disk, the next undo would leave the path and say so.
		_, _ = file.WriteString(journal.FormatLine("restoring", t.name))
		_ = file.Close()
	}
}

// clear removes what the run made, or put in the place of another kind of file.
func (u *undo) clear(t *task) error {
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

// makeFolders makes those above a path that have gone since.
func (u *undo) makeFolders(name string) error {
	if info, _ := hostfs.Look(path.Dir(name)); info.Mode != 0 {
		return nil
	}
	for _, dir := range ancestors(name) {
		if info, _ := hostfs.Look(dir); info.Mode != 0 {
			continue
		}
		err := u.change(dir, Write, func(entry hostfs.Entry) error { return unix.Mkdirat(entry.Dir, entry.Name, 0o777) })
		if err != nil {
			return err
		}
	}
	return nil
}

func (u *undo) restore(t *task) error {
	target := t.target
	now, err := current(t.name)
	if err != nil || !target.exists() || (target.isDir() && now.isDir()) {
		return err
	} else if err := u.makeFolders(t.name); err != nil {
		return err
	}
	id, hasOthers := inodeOf(target.Info), target.isFile() && target.Links > 1
	isVeryFile := now.isFile() && hasOthers && inodeOf(now.Info) == id
	switch {
	case target.isDir():
		u.markRestoring(t)
		return u.change(t.name, Write, func(entry hostfs.Entry) error { return unix.Mkdirat(entry.Dir, entry.Name, 0o700) })
	case isVeryFile && now.sameAs(target) && now.Modified == target.Modified:
	case hasOthers && u.linked[id] != "" && !isVeryFile:
		err = u.replace(t, func(temp hostfs.Entry) error {
			return hostfs.With(u.linked[id], false, func(from hostfs.Entry) error { return from.LinkTo(temp) })
		})
	case now.isFile() && isSameFile(target, now):
		err = u.change(t.name, Adjust, func(entry hostfs.Entry) error { return entry.Chmod(target.Mode) })
	case isVeryFile:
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

// isSameFile reports whether a version's content is the very file that is at its path.
func isSameFile(v, now *version) bool {
	return v.source == now.name || (v.isSaved && inodeOf(hostfs.Lstat(v.source)) == inodeOf(now.Info))
}

func (u *undo) replace(t *task, write func(temp hostfs.Entry) error) error {
	temp := path.Dir(t.name) + "/" + u.tempName()
	defer func() { _ = hostfs.With(temp, true, hostfs.Entry.Remove) }()
	err := hostfs.With(temp, true, func(temp hostfs.Entry) error {
		_ = temp.Remove() // a killed undo may have left it
		return write(temp)
	})
	if err != nil {
		return err
	}
	return u.change(t.name, Remove, func(entry hostfs.Entry) error { return entry.Sibling(u.tempName()).MoveTo(entry) })
}

// releaseSaved drops a saved file that is back in the workspace, so that it has no more names than it had.
func (u *undo) releaseSaved(t *task) {
	if !t.target.isSaved || t.target.Links > 1 || t.part == objectFile || isDigest(t.target.slot) {
		return // another path may need it
	}
	if now, _ := current(t.name); isSameFile(t.target, now) {
		_ = os.Remove(t.target.source)
	}
}

// rewrite restores a file in place, and so under its other names too.
func (u *undo) rewrite(t *task) error {
	u.markRestoring(t)
	return u.change(t.name, Write, func(entry hostfs.Entry) error {
		file, err := entry.Open(os.O_WRONLY | os.O_TRUNC)
		if err != nil {
			return err
		}
		return fill(entry, file, t.target)
	})
}

func fill(at hostfs.Entry, file *os.File, from *version) error {
	err := from.withSource(func(saved hostfs.Entry) error { return saved.CopyInto(file) })
	err = errors.Join(err, unix.Fchmod(int(file.Fd()), from.Mode&0o7777))
	_ = at.SetTimes(from.Modified)
	return errors.Join(err, file.Close())
}

func (u *undo) recreate(v *version, at hostfs.Entry) error {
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

// recreateFile brings back the very file, with its owner and attributes, if a link saved it.
func (u *undo) recreateFile(v *version, at hostfs.Entry) error {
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
		err = fill(at, file, v)
	}
	// With no room for a copy, the saved file itself will do, unless other runs share it.
	if recordsDir := u.Runs[0].RecordsDir; hostfs.IsFull(err) && isDigest(v.slot) && !HasUnfinished(recordsDir) {
		_ = os.Remove(contentsDir(recordsDir) + "/" + v.slot) // the next checkpoint stores it again
		saved = hostfs.Lstat(v.source)
	}
	if hostfs.IsFull(err) && v.isSaved && saved.Links == 1 && at.Remove() == nil && byLink() == nil {
		return nil
	}
	return err
}

// finishFolder sets a folder's mode once nothing more goes into it.
func (u *undo) finishFolder(t *task) error {
	if now, err := current(t.name); !t.target.isDir() || !now.isDir() || now.Mode == t.target.Mode {
		return err
	}
	return u.change(t.name, Adjust, func(entry hostfs.Entry) error { return entry.Chmod(t.target.Mode) })
}
