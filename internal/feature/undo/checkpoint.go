package undo

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"time"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
)

// If no guard sees a run's writes, everything that the run could change is saved before it starts. A manifest lists
// the state of each path. Contents are stored under their digests, once for all of a workspace's runs. The latest
// manifest also shows which files are unchanged, and need not be read again.

const (
	// MaxCheckpoint bounds the bytes that are copied, unless Scope.All is set. The smallest files are copied first.
	// Git's objects do not count.
	MaxCheckpoint = 2 << 30
	// maxFilesInOtherRoot bounds the number of files in a root other than the workspace, as a root may be a whole home.
	maxFilesInOtherRoot = 100_000
	// clockTick is the time within which a second change may leave a file's status as it was.
	clockTick = 50 * time.Millisecond
)

// Checkpoint is a saved copy of a run's scope. It also marks the run's log as alive, until it is stopped.
type Checkpoint struct {
	// unsaved counts the files that could be neither copied nor linked.
	unsaved int
	saver   *Saver
	// latest is the previous checkpoint's manifest, and manifest is the new one. Both are dropped once it is taken.
	latest, manifest manifest
	stop, stopped    chan struct{}
}

// TakeCheckpoint saves everything in a scope. Seal later finds what changed, even after a crash.
func TakeCheckpoint(run journal.Run, scope Scope, warn func(string)) (*Checkpoint, error) {
	sealAbandoned(run.RecordsDir)
	scope.Roots = slices.DeleteFunc(slices.Clone(scope.Roots), func(root string) bool {
		isLeftOut := !scope.All && root != scope.Workspace && !isGitDir(root) && hasTooManyFiles(root)
		if isLeftOut {
			warn(fmt.Sprintf("undo does not cover %s, which holds over %d files; "+
				"with no write guard, that takes --undoable", root, maxFilesInOtherRoot))
		}
		return isLeftOut
	})
	cp := &Checkpoint{
		saver:    NewSaver(run, scope),
		manifest: manifest{},
		stop:     make(chan struct{}),
		stopped:  make(chan struct{}),
	}
	if err := cp.take(); err != nil {
		cp.saver.Close()
		_ = discard(run)
		return nil, err
	}
	if cp.unsaved > 0 {
		warn(fmt.Sprintf("undo does not cover the %d largest files, "+
			"as they are on another disk than the state directory, "+
			"and over %d GiB would have to be copied; --undoable copies them", cp.unsaved, MaxCheckpoint>>30))
	}
	hasChanged := !maps.Equal(cp.latest, cp.manifest)
	cp.latest, cp.manifest = nil, nil
	if hasChanged {
		dropUnusedContents(run.RecordsDir)
	}
	go cp.heartbeat()
	return cp, nil
}

func hasTooManyFiles(dir string) bool {
	count := 0
	_ = hostfs.With(dir, false, func(top hostfs.Entry) error {
		return top.Descend(dir, func(hostfs.Entry, string, uint32) error {
			count++
			if count > maxFilesInOtherRoot {
				return fs.SkipAll
			}
			return nil
		})
	})
	return count > maxFilesInOtherRoot
}

// take logs the scope and the refs, saves the contents, and stores the manifest last. The shared lock keeps
// dropUnusedContents away from contents that no manifest lists yet.
//
//nolint:forbidigo // in the state directory
func (cp *Checkpoint) take() error {
	const patience = 10 * time.Second
	s := cp.saver
	recordsDir := s.run.RecordsDir
	unlock, err := hostfs.Share(contentsDir(recordsDir), patience)
	if err != nil {
		return err
	}
	defer unlock()
	if err := errors.Join(s.openLog(), os.MkdirAll(manifestsDir(recordsDir), 0o700)); err != nil {
		return err
	}
	cp.latest, _ = readManifest(latestFile(recordsDir))
	var lines []line
	s.Scope.eachLine(func(l line) { lines = append(lines, l) })
	if err := s.logBefore(lines...); err != nil {
		return err
	}
	gitDirs := cp.listPaths()
	for _, dir := range gitDirs {
		// Any ref may be in packed-refs, so this logs them all.
		if err := cmp.Or(s.addRepo(dir), s.logFoundRefs(dir+"/packed-refs")); err != nil {
			return err
		}
	}
	if err := cp.saveContents(); err != nil {
		return err
	}
	own := manifestFile(s.run)
	if err := cp.manifest.store(own); err != nil {
		return err
	}
	temp := own + ".latest"
	if os.Link(own, temp) == nil {
		_ = os.Rename(temp, latestFile(recordsDir)) // if this fails, the next run only reads more files
	}
	return nil
}

func (s *Saver) isDerived(folder string) bool { return s.derivedFolder(folder+"/any") == folder }

// listPaths fills the manifest with the status of every path, and returns the git directories that it met.
func (cp *Checkpoint) listPaths() (gitDirs []string) {
	s := cp.saver
	s.eachPath(func(_ hostfs.Entry, name string, info hostfs.Info) bool {
		found := state{Info: info}
		if found.isDir() {
			found.Info = hostfs.Info{Mode: info.Mode}
			if s.isDerived(name) {
				found.slot = derivedMark
			}
		} else if dir := path.Dir(name); path.Base(name) == "HEAD" && s.isRepository(dir) {
			gitDirs = append(gitDirs, dir)
		}
		cp.manifest[name] = found
		noteSize(len(cp.manifest))
		return found.slot == ""
	})
	return gitDirs
}

// saveContents saves the content of each file and link in the manifest, the smallest first.
func (cp *Checkpoint) saveContents() error {
	s := cp.saver
	room := int64(MaxCheckpoint)
	names := slices.Collect(maps.Keys(cp.manifest))
	slices.SortFunc(names, func(a, b string) int { return cmp.Compare(cp.manifest[a].Size, cp.manifest[b].Size) })
	isStored := storedContents(s.run.RecordsDir)
	for _, name := range names {
		found := cp.manifest[name]
		if !found.hasContent() {
			continue
		}
		mustCopy := s.All || s.isObject(name) || !found.isFile()
		if !mustCopy && (found.Size > MaxRewritten || found.Size > room) {
			if cp.saveUncopied(name, found) {
				delete(cp.manifest, name) // the log has it instead
				continue
			}
			if found.Size > room {
				cp.unsaved++
				continue
			}
		}
		if !mustCopy {
			room -= found.Size
		}
		if known := cp.latest[name]; known.Info == found.Info && isStored[known.slot] {
			cp.manifest[name] = known
		} else if err := cp.storeContent(name, found); err != nil {
			return err
		}
	}
	return nil
}

// storedContents returns the digests of the contents in a workspace's cache.
func storedContents(recordsDir string) map[string]bool {
	stored := map[string]bool{}
	entries, _, _ := hostfs.List(contentsDir(recordsDir), 0)
	for _, entry := range entries {
		stored[entry.Name()] = true
	}
	return stored
}

// saveUncopied saves a file for this run alone, and reports whether it could. It tries a clone, and then a hard link,
// which survives a deletion but not a rewrite.
func (cp *Checkpoint) saveUncopied(name string, found state) bool {
	s := cp.saver
	found.slot = s.newSlot()
	if cloneFile(name, s.slotEntry(found.slot)) != nil && !s.link(&original{before: found}, name) {
		return false
	}
	return s.logBefore(line{found.format("before", found.slot), name}) == nil
}

// storeContent copies a file or a link's target into the cache, and puts its digest in the manifest.
func (cp *Checkpoint) storeContent(name string, found state) error {
	s := cp.saver
	temp := s.slotEntry("new")
	defer func() { _ = temp.Remove() }()
	save := copyFile
	if !found.isFile() {
		save = copyTarget
	}
	err := save(name, temp)
	if err == nil {
		found.slot, err = digestOf(temp, "")
	}
	switch {
	case hostfs.IsCutOff(err):
		delete(cp.manifest, name)
		return nil
	case errors.Is(err, os.ErrPermission) && !s.All:
		return nil // the file is another user's; the run warns if it is deleted
	case err != nil:
		return fmt.Errorf("%s: %w", name, err)
	}
	// If the file was changing as it was read, give it a ctime that no status matches, so that it is compared again.
	if copied, _ := temp.Stat(); copied.Size != found.Size || found.Changed > s.Started-int64(clockTick) {
		found.Size = copied.Size
		found.Changed = 0
	}
	cp.manifest[name] = found
	stored := hostfs.Own(contentsDir(s.run.RecordsDir) + "/" + found.slot)
	if hostfs.Lstat(stored.Name).Size == found.Size && found.Size > 0 {
		return nil
	}
	return temp.MoveTo(stored)
}

func (cp *Checkpoint) heartbeat() {
	defer close(cp.stopped)
	ticker := time.NewTicker(SettleDelay)
	defer ticker.Stop()
	for {
		cp.saver.markAlive()
		select {
		case <-ticker.C:
		case <-cp.stop:
			return
		}
	}
}

// Stop must be called before Seal. cp may be nil.
func (cp *Checkpoint) Stop() {
	if cp != nil {
		close(cp.stop)
		<-cp.stopped
		cp.saver.Close()
	}
}
