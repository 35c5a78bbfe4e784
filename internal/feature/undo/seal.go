package undo

import (
	"bufio"
	"errors"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/feature/undo/derived"
)

// Result is what a run changed, by its log.
type Result struct {
	// HasLog is false if the run changed nothing. Saved is false too if it changed only what is not saved.
	HasLog, Saved bool
	// Changed has the files, without git's own.
	Changed  []string
	Refs     []journal.RefChange
	GitNotes []string
	// Unsaved has the large files whose old content is gone.
	Unsaved []string
	// Folders has the derived folders in which changes went unsaved.
	Folders []FolderResult
	// Bytes is about how much the run saved.
	Bytes int64
}

// FolderResult is a derived folder that a run changed.
type FolderResult struct {
	Path string
	// IsNew means that the run made it. IsLost means that files from before the run were changed or deleted.
	IsNew, IsLost bool
}

// Seal finishes the log of a run that has just ended. The result holds even if the log cannot be written.
func Seal(run journal.Run, workspace string) (Result, error) {
	c, err := readChanges(run)
	if c == nil {
		return Result{}, err
	}
	return c.sealNow(workspace)
}

func (c *changes) sealNow(workspace string) (Result, error) {
	c.lastAlive = time.Now().UnixNano()
	inFolders, err := c.finish(false)
	if err != nil {
		return Result{}, err
	}
	err = c.seal(workspace)
	result := c.result(workspace)
	result.Changed = append(result.Changed, inFolders...)
	return result, err
}

// load returns the log of a run that is over or going, or nil. It seals that of one that was killed.
func load(run journal.Run, workspace string, isOver bool) (*changes, error) {
	c, err := readChanges(run)
	if c == nil || c.sealed {
		return c, err
	}
	if !isOver {
		c.lastAlive = time.Now().UnixNano()
	}
	if _, err := c.finish(!isOver); err != nil {
		return nil, err
	} else if isOver {
		_ = c.seal(workspace) // on a full disk, it is worked out again the next time
	}
	return c, nil
}

// finish notes, in memory, the results that the run did not. It returns the files that a checkpoint found changed
// in derived folders.
func (c *changes) finish(isReadOnly bool) (inFolders []string, err error) {
	s := NewSaver(c.run, Scope{All: true})
	s.changes, s.isOffline, s.isReadOnly, s.until = c, true, isReadOnly, c.lastAlive+int64(aliveSlack)
	if c.scope != nil {
		if inFolders, err = s.compare(); err != nil {
			return nil, err
		}
	}
	for name := range c.paths {
		if !c.last(name).ended {
			s.open[name] = true
		}
	}
	s.Close()
	return inFolders, nil
}

// seal adds the digests, leaves out what is as it was, and stores that.
func (c *changes) seal(workspace string) error {
	c.addOtherNames(workspace)
	for name := range c.paths {
		c.addDigest(name)
	}
	c.dropUnchanged()
	if c.isEmpty() {
		*c = *newChanges(c.run)
		return discard(c.run)
	}
	if err := c.adoptContents(); err != nil {
		return err
	}
	c.sealed = true
	if err := c.store(); err != nil {
		c.sealed = false
		return err
	}
	c.dropUnusedSlots()
	return closeCheckpoint(c.run)
}

// addOtherNames finds the workspace's hard links to the saved files. The run changed those too, though it never
// named them.
func (c *changes) addOtherNames(workspace string) {
	shared := map[inode]state{}
	for name, spans := range c.paths {
		if before := spans[0].before; before.isFile() && before.Links > 1 && !c.isObject(name) {
			shared[inodeOf(before.Info)] = before
		}
	}
	if len(shared) == 0 || workspace == "" {
		return
	}
	_ = hostfs.With(workspace, false, func(top hostfs.Entry) error {
		return walk(top, workspace, func(_ hostfs.Entry, name string, info hostfs.Info) bool {
			if before, isShared := shared[inodeOf(info)]; isShared && c.paths[name] == nil && info.Kind() == unix.S_IFREG {
				isRuns := min(info.Modified, info.Changed) <= c.lastAlive+int64(aliveSlack)
				c.paths[name] = []*span{{at: c.at, before: before, after: state{Info: info}, ended: isRuns}}
			}
			return true
		})
	})
}

// walk visits all beneath a folder, and enters those for which visit returns true. It passes over what it cannot list.
func walk(dir hostfs.Entry, base string, visit func(entry hostfs.Entry, name string, info hostfs.Info) bool) error {
	return dir.Each(0, func(child hostfs.Entry, _ uint32) error {
		name := strings.TrimSuffix(base, "/") + "/" + child.Name
		info, _ := child.Stat()
		if info.Mode != 0 && visit(child, name, info) && info.Kind() == unix.S_IFDIR {
			_ = walk(child, name, visit)
		}
		return nil
	})
}

// addDigest lets undo know the run's result even after a tool has written the same again.
func (c *changes) addDigest(name string) {
	last := c.last(name)
	if !last.ended || !last.after.hasContent() || last.after.Size > MaxRewritten || last.after.digest != "" {
		return
	}
	_ = hostfs.With(name, false, func(entry hostfs.Entry) error {
		digest, err := digestOf(entry, name)
		if now, _ := entry.Stat(); last.after.isUntouched(now) {
			last.after.digest = digest
		}
		return err
	})
}

// discard removes a log that has nothing to take back.
func discard(run journal.Run) error {
	err := errors.Join(closeCheckpoint(run), os.Remove(run.LogFile()), hostfs.Own(savedDir(run)).RemoveAll())
	_ = os.Remove(run.Dir()) // unless it holds a quarantine
	return err
}

// store replaces the log in one step.
func (c *changes) store() error {
	return replaceLines(c.run.LogFile(), c.eachLine)
}

func replaceLines(name string, each func(emit func(line))) error {
	file, err := os.CreateTemp(name[:strings.LastIndexByte(name, '/')], "new-")
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(file, 64<<10)
	each(func(l line) { _, _ = out.WriteString(journal.FormatLine(l.head, l.text)) }) // Flush has the error
	err = errors.Join(out.Flush(), file.Close())
	if err == nil {
		err = os.Rename(file.Name(), name)
	}
	if err != nil {
		_ = os.Remove(file.Name())
	}
	return err
}

func (c *changes) usedSlots() map[string]bool {
	used := map[string]bool{}
	for _, spans := range c.paths {
		for _, s := range spans {
			used[s.before.slot], used[s.after.slot] = true, true
		}
	}
	for _, slot := range c.objects {
		used[slot] = true
	}
	delete(used, "")
	return used
}

func (c *changes) dropUnusedSlots() {
	used := c.usedSlots()
	// A checkpoint's link to a file that lives on saves nothing, and tools balk at a file with two names.
	isAlive := map[inode]bool{}
	for name := range c.paths {
		if after := c.last(name).after; c.scope != nil && after.isFile() {
			isAlive[inodeOf(after.Info)] = true
		}
	}
	for name, spans := range c.paths {
		if before := spans[0].before; isAlive[inodeOf(before.Info)] && before.Links == 1 && !c.isObject(name) {
			used[before.slot] = inodeOf(hostfs.Lstat(c.savedFile(before.slot))) != inodeOf(before.Info) || isDigest(before.slot)
		}
	}
	_ = hostfs.Own(savedDir(c.run)).Each(0, func(saved hostfs.Entry, _ uint32) error {
		if !used[saved.Name] {
			_ = saved.Remove() // it only takes room
		}
		return nil
	})
}

func (c *changes) result(workspace string) (result Result) {
	set := newSet(workspace, []*changes{c})
	result.HasLog, result.Refs = !c.isEmpty(), set.Refs()
	result.GitNotes = set.GitNotes()
	result.Saved = result.HasLog && len(set.names)+len(result.Refs) > 0
	for _, name := range set.names {
		if set.isListed(name) {
			result.Changed = append(result.Changed, name)
		}
		for _, s := range set.paths[name] {
			result.Bytes += s.before.Size
			if set.isLost(name, s) {
				result.Unsaved = append(result.Unsaved, name)
				break
			}
		}
	}
	for _, folder := range sortedKeys(c.folders) {
		if !derived.IsCache(folder) {
			result.Folders = append(result.Folders, FolderResult{folder, set.isNewFolder(folder), c.folders[folder]})
		}
	}
	return result
}
