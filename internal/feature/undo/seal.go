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
	"github.com/cordon/cordon/internal/feature/runlog"
	"github.com/cordon/cordon/internal/feature/undo/derived"
)

// Result is what a run changed, according to its log.
type Result struct {
	// HasLog is false if the run changed nothing. Saved is also false if all of its changes were in derived folders.
	HasLog, Saved bool
	// Changed has the changed files, except git's own.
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

// Seal finishes the log of a run that has just ended. The Result is valid even if the log cannot be written.
func Seal(run journal.Run, workspace string) (Result, error) {
	c, err := readLog(run)
	if c == nil {
		return Result{}, err
	}
	return c.sealNow(workspace)
}

func (c *changeLog) sealNow(workspace string) (Result, error) {
	c.lastAlive = time.Now().UnixNano()
	inFolders, err := c.finish(runOver)
	if err != nil {
		return Result{}, err
	}
	err = c.seal(workspace)
	result := c.result(workspace)
	result.Changed = append(result.Changed, inFolders...)
	return result, err
}

// runPhase says whether the run that a log belongs to can still add to it.
type runPhase uint8

const (
	// runLive means that the run is in progress, so nothing of it may be changed on disk.
	runLive runPhase = iota
	// runOver means that the run has ended, and the caller has locked it.
	runOver
)

// load returns a run's log with all results filled in, or nil. It seals the log of a run that was killed.
func load(run journal.Run, workspace string, phase runPhase) (*changeLog, error) {
	c, err := readLog(run)
	if c == nil || c.sealed {
		return c, err
	}
	if phase == runLive {
		c.lastAlive = time.Now().UnixNano()
	}
	if _, err := c.finish(phase); err != nil {
		return nil, err
	}
	if phase == runOver {
		_ = c.seal(workspace) // on a full disk, the next reader does the work again
	}
	return c, nil
}

// finish fills in, in memory, the results that the run did not log. For a checkpoint, that means all of its changes,
// and finish returns the changed files in derived folders.
func (c *changeLog) finish(phase runPhase) (inFolders []string, err error) {
	s := NewSaver(c.run, Scope{All: true})
	s.changeLog = c
	s.isInMemory = true
	s.isReadOnly = phase == runLive
	s.until = c.lastAlive + int64(aliveSlack)
	if c.scope != nil {
		if inFolders, err = s.compareWithManifest(); err != nil {
			return nil, err
		}
	}
	for name := range c.paths {
		if !c.last(name).ended {
			s.unsettled[name] = true
		}
	}
	s.Close()
	return inFolders, nil
}

// seal adds digests to the log, drops the paths that ended as they began, and replaces the log's file.
func (c *changeLog) seal(workspace string) error {
	c.addOtherNames(workspace)
	for name := range c.paths {
		c.addDigest(name)
	}
	c.dropUnchanged()
	if c.isEmpty() {
		*c = *newChangeLog(c.run)
		return discard(c.run)
	}
	if err := c.linkContents(); err != nil {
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

// addOtherNames adds the workspace's other hard links to the saved files. The run changed those paths too, though it
// never named them.
func (c *changeLog) addOtherNames(workspace string) {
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
			before, isShared := shared[inodeOf(info)]
			if isShared && c.paths[name] == nil && info.Kind() == unix.S_IFREG {
				isByRun := min(info.Modified, info.Changed) <= c.lastAlive+int64(aliveSlack)
				c.paths[name] = []*span{{at: c.at, before: before, after: state{Info: info}, ended: isByRun}}
			}
			return true
		})
	})
}

// walk visits everything beneath a folder. It enters a folder only if visit returns true, and skips what it cannot
// list.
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

// addDigest stores the digest of a path's result. An undo can then recognise the result, even after a tool has
// written the same content again.
func (c *changeLog) addDigest(name string) {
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
//
//nolint:forbidigo // in the state directory
func discard(run journal.Run) error {
	err := errors.Join(closeCheckpoint(run), os.Remove(runlog.LogFile(run)), hostfs.Own(savedDir(run)).RemoveAll())
	_ = os.Remove(run.Dir()) // fails if it holds a quarantine
	return err
}

// store replaces the log's file atomically.
func (c *changeLog) store() error {
	return replaceLines(runlog.LogFile(c.run), c.eachLine)
}

// replaceLines atomically replaces a file with the lines that each emits.
//
//nolint:forbidigo // in the state directory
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

func (c *changeLog) usedSlots() map[string]bool {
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

// dropUnusedSlots deletes the saved files that no undo can need.
func (c *changeLog) dropUnusedSlots() {
	used := c.usedSlots()
	// A checkpoint's hard link to a file that still exists saves nothing, and some tools refuse a file with two names.
	isAlive := map[inode]bool{}
	for name := range c.paths {
		if after := c.last(name).after; c.scope != nil && after.isFile() {
			isAlive[inodeOf(after.Info)] = true
		}
	}
	for name, spans := range c.paths {
		if before := spans[0].before; isAlive[inodeOf(before.Info)] && before.Links == 1 && !c.isObject(name) {
			isLinked := inodeOf(hostfs.Lstat(c.savedFile(before.slot))) == inodeOf(before.Info)
			used[before.slot] = !isLinked || isDigest(before.slot)
		}
	}
	_ = hostfs.Own(savedDir(c.run)).Each(0, func(saved hostfs.Entry, _ uint32) error {
		if !used[saved.Name] {
			_ = saved.Remove() // a failure only wastes space
		}
		return nil
	})
}

func (c *changeLog) result(workspace string) (result Result) {
	set := newSet(workspace, []*changeLog{c})
	result.HasLog = !c.isEmpty()
	result.Refs = set.Refs()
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
