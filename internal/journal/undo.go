package journal

import (
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/hostfs"
)

// Outcome is what an undo did with one path. Problem is "" if it was restored.
type Outcome struct{ Path, Problem string }

const changedSince = "it has changed since the run"

// await locks a run. Its init may need a moment to finish after a kill.
func (r Run) await() (release func(), err error) {
	for range 200 {
		if release, held := r.hold(); held {
			return release, nil
		}
		time.Sleep(10 * time.Millisecond)
	}
	return nil, fmt.Errorf("run %s is still going; wait for it to end", r.ID)
}

// IsUndone reports whether an undo has restored all of the run.
func (r Run) IsUndone() bool {
	return hostfs.Lstat(r.dir()+"/undone").Mode != 0
}

// undo is one attempt. Each step can be repeated, so another attempt finishes one that was killed.
type undo struct {
	*changes
	file     *os.File
	problems map[*change]string
	// linked holds a restored name of each file that had several.
	linked map[[2]uint64]string
}

// Undo puts back what the run changed, but for what has changed again since.
func (r Run) Undo() ([]Outcome, error) {
	release, err := r.await()
	if err != nil {
		return nil, err
	}
	defer release()
	c, err := r.readChanges()
	if err != nil {
		return nil, err
	} else if len(c.list) == 0 {
		return nil, r.markUndone()
	}
	u := &undo{changes: c, problems: map[*change]string{}, linked: map[[2]uint64]string{}}
	if u.file, err = openLines(r.changesFile()); err != nil {
		return nil, err
	}
	defer u.file.Close()
	if !c.sealed && appendLine(u.file, "alive", strconv.FormatInt(c.lastAlive, 10)) != nil {
		// The file's own time has to say it, then.
		defer func() { _ = os.Chtimes(r.changesFile(), time.Time{}, time.Unix(0, c.lastAlive)) }()
	}
	todo := u.plan()
	u.each(slices.Backward(todo), false, u.clear)
	u.each(slices.All(todo), true, u.restore)
	u.each(slices.Backward(todo), false, u.finishFolder)
	outcomes := make([]Outcome, len(todo))
	for i, changed := range todo {
		outcomes[i] = Outcome{changed.path, u.problems[changed]}
	}
	if len(u.problems) == 0 {
		err = r.markUndone()
	}
	return outcomes, err
}

func (r Run) markUndone() error { return os.MkdirAll(r.dir()+"/undone", 0o700) }

// plan returns the paths that are not as they were, parents first.
func (u *undo) plan() (todo []*change) {
	made := map[string]bool{}
	for _, changed := range u.list {
		gitDir, inside := splitGitDir(changed.path)
		if inside == "" && changed.before.Mode == 0 {
			made[gitDir] = true
		}
		// Commits since the run may need its objects, and git drops those that nothing does.
		if changed.before.Mode == 0 && !made[gitDir] && isObject(inside) {
			continue
		}
		now, err := current(changed.path)
		before, savedErr := u.original(changed)
		switch err = errors.Join(err, savedErr); {
		case err != nil:
			u.problems[changed] = err.Error()
		case now.sameAs(before) && now.Kind() == unix.S_IFREG && now.Inode != before.Inode && max(now.Links, before.Links) > 1:
			// The content is right, but not the file's other names.
		case now.sameAs(before) && now.Kind() == unix.S_IFREG && now.Modified != before.Modified && now.Modified == changed.after.Modified && gitDir == "":
			// Only its time is the run's.
		case now.sameAs(before):
			u.noteRestored(changed)
			continue
		case changed.ended && changed.after.sameAs(before):
			continue // the run left it alone
		case !u.leftByRun(changed, now) && !isHalfRestored(changed, now):
			u.problems[changed] = changedSince
		}
		todo = append(todo, changed)
	}
	u.keepRepositoriesWhole(todo, made)
	return todo
}

func isObject(inGitDir string) bool {
	before, _, found := strings.Cut("/"+inGitDir, "/objects/")
	return found && (before == "" || (strings.HasPrefix(before, "/modules/") && !strings.Contains(before, "/refs")))
}

func isHalfRestored(changed *change, now state) bool {
	return changed.restoring && (now.Mode == 0 || now.Kind() == unix.S_IFDIR || now.Inode == changed.before.Inode)
}

// splitGitDir returns "" twice for a path that is not in a .git folder.
func splitGitDir(name string) (gitDir, inside string) {
	if before, after, found := strings.Cut(name+"/", "/.git/"); found {
		return before + "/.git", after
	}
	return "", ""
}

// keepRepositoriesWhole leaves all of a git directory alone if part of it must
// be, or if the run made it and something else has added to it.
func (u *undo) keepRepositoriesWhole(todo []*change, made map[string]bool) {
	touched := map[string]bool{}
	for gitDir := range made {
		touched[gitDir] = gitDir != "" && u.hasGrown(gitDir)
	}
	for changed := range u.problems {
		gitDir, _ := splitGitDir(changed.path)
		touched[gitDir] = gitDir != ""
	}
	for _, changed := range todo {
		if gitDir, _ := splitGitDir(changed.path); touched[gitDir] && u.problems[changed] == "" {
			u.problems[changed] = "its repository has changed since the run"
		}
	}
}

func (u *undo) hasGrown(dir string) (grown bool) {
	_ = hostfs.With(dir, false, func(top hostfs.Entry) error {
		return top.Descend(dir, func(entry hostfs.Entry, name string, _ uint32) error {
			grown = grown || (!u.has(name) && entry.Name != u.tempName())
			return nil
		})
	})
	return grown
}

// each takes one step for each path. needsFolder says that it cannot be left out where the path's folder is gone.
func (u *undo) each(order iter.Seq2[int, *change], needsFolder bool, step func(*change, hostfs.Entry, hostfs.Info) error) {
	for _, changed := range order {
		if u.problems[changed] != "" {
			continue
		}
		err := hostfs.With(changed.path, true, func(entry hostfs.Entry) error {
			now, err := entry.Stat()
			if err != nil {
				return err
			}
			return step(changed, entry, now)
		})
		switch {
		case hostfs.IsAbsent(err) || errors.Is(err, unix.ELOOP):
			if needsFolder && changed.before.Mode != 0 {
				u.problems[changed] = "its folder is gone"
			}
		case errors.Is(err, unix.ENOTEMPTY):
			u.problems[changed] = "it holds files that are kept"
		case err != nil:
			u.problems[changed] = err.Error()
		}
	}
}

// clear removes what the run made, or put in the place of another kind of file.
func (u *undo) clear(changed *change, entry hostfs.Entry, now hostfs.Info) error {
	if err := entry.Sibling(u.tempName()).Remove(); err != nil || now.Mode == 0 {
		return err
	}
	// An edit made while the run was going passes for the run's, so nothing is thrown
	// away. On a full disk that gives way, unless a crash has left more in doubt.
	if gitDir, _ := splitGitDir(changed.path); now.Kind() == unix.S_IFREG && gitDir == "" {
		if err := u.setAside(changed, entry, now); err != nil && !changed.ended {
			return err
		}
	}
	if changed.before.Mode == 0 {
		return entry.Remove()
	} else if (now.Kind() == unix.S_IFDIR) == (changed.before.Kind() == unix.S_IFDIR) {
		return nil
	}
	if err := appendLine(u.file, "restoring", changed.path); err != nil {
		return err
	}
	return entry.Remove()
}

// Displaced returns the folder of the files that an undo replaced, or "".
func (r Run) Displaced() string {
	if dir := r.dir() + "/displaced"; hostfs.Lstat(dir).Mode != 0 {
		return dir
	}
	return ""
}

func (u *undo) setAside(changed *change, entry hostfs.Entry, now hostfs.Info) error {
	dir := u.run.dir() + "/displaced"
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	flat := strings.ReplaceAll(changed.path, "/", "%")
	to := hostfs.Entry{Dir: unix.AT_FDCWD, Name: fmt.Sprintf("%s/%s~%08x", dir, flat[max(len(flat)-200, 0):], rand.Uint32())}
	if changed.before.Mode == 0 && now.Links == 1 && entry.LinkTo(to) == nil {
		return nil
	}
	err := entry.CopyTo(to)
	if err != nil {
		_ = to.Remove()
	}
	return err
}

func (u *undo) tempName() string { return ".cordon-undo-" + u.run.ID }

func (u *undo) restore(changed *change, entry hostfs.Entry, now hostfs.Info) error {
	before := changed.before
	switch {
	case before.Mode == 0 || (before.Kind() == unix.S_IFDIR && now.Kind() == unix.S_IFDIR):
		return nil
	case before.Kind() == unix.S_IFDIR:
		if err := appendLine(u.file, "restoring", changed.path); err != nil {
			return err
		}
		return unix.Mkdirat(entry.Dir, entry.Name, 0o700)
	case before.Kind() == unix.S_IFREG && before.Links > 1 && now.Inode == before.Inode && now.Kind() == unix.S_IFREG && u.linked[before.identity()] == "":
		return u.rewrite(changed, entry)
	}
	temp := entry.Sibling(u.tempName())
	defer func() { _ = temp.Remove() }()
	if err := errors.Join(temp.Remove(), u.recreate(before, temp)); err != nil {
		return err
	}
	u.noteRestored(changed)
	return temp.MoveTo(entry)
}

// rewrite restores a file in place, and so under its other names too.
func (u *undo) rewrite(changed *change, entry hostfs.Entry) error {
	if err := appendLine(u.file, "restoring", changed.path); err != nil {
		return err
	}
	file, err := entry.Open(os.O_WRONLY | os.O_TRUNC)
	if err != nil {
		return err
	}
	u.noteRestored(changed)
	return u.fill(entry, file, changed.before)
}

func (u *undo) fill(at hostfs.Entry, file *os.File, before state) error {
	err := errors.Join(u.run.savedFile(before.content).CopyInto(file), unix.Fchmod(int(file.Fd()), before.Mode&0o7777))
	_ = at.SetTimes(before.Modified)
	return errors.Join(err, file.Close())
}

func (u *undo) noteRestored(changed *change) {
	if before := changed.before; before.Kind() == unix.S_IFREG && before.Links > 1 {
		u.linked[before.identity()] = changed.path
	}
}

func (u *undo) recreate(before state, at hostfs.Entry) error {
	if other := u.linked[before.identity()]; other != "" && before.Links > 1 {
		return hostfs.With(other, false, func(from hostfs.Entry) error { return from.LinkTo(at) })
	}
	switch before.Kind() {
	case unix.S_IFREG:
		file, err := at.Create(0o600)
		if err != nil {
			return err
		}
		return u.fill(at, file, before)
	case unix.S_IFLNK:
		target, err := u.run.savedFile(before.content).Read(unix.PathMax)
		if err != nil {
			return err
		}
		return unix.Symlinkat(string(target), at.Dir, at.Name)
	}
	return at.MakeSpecial(before.Mode)
}

// finishFolder sets a folder's mode once nothing more goes into it.
func (u *undo) finishFolder(changed *change, entry hostfs.Entry, now hostfs.Info) error {
	if changed.before.Kind() != unix.S_IFDIR || now.Kind() != unix.S_IFDIR {
		return nil
	}
	return entry.Chmod(changed.before.Mode)
}
