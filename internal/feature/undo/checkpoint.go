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

// Where no guard sees a run's writes, all that it could change is saved before it starts. Contents
// are stored by their digests, once for all of a workspace's runs. A manifest lists the state of each path.
// The latest one also tells which files need not be read again.

const (
	// MaxCheckpoint bounds what is copied, the smallest files first, unless all is saved. Git's objects do not count.
	MaxCheckpoint = 2 << 30
	// maxBeside bounds the files in a writable place other than the workspace, which may be a whole home.
	maxBeside = 100_000
	// A second change within this time of the first may leave a file's status as it was.
	clockTick = 50 * time.Millisecond
)

// Checkpoint marks its run as alive, until it is stopped.
type Checkpoint struct {
	// unsaved counts the files that could be neither copied nor linked.
	unsaved  int
	saver    *Saver
	latest   manifest
	manifest manifest
	stop     chan struct{}
	stopped  chan struct{}
}

// TakeCheckpoint saves all in a scope. Seal then finds what changed, also after a crash.
func TakeCheckpoint(run journal.Run, scope Scope, warn func(string)) (*Checkpoint, error) {
	sealAbandoned(run.RecordsDir)
	scope.Roots = slices.DeleteFunc(slices.Clone(scope.Roots), func(root string) bool {
		isLeftOut := !scope.All && root != scope.Workspace && !isGitDir(root) && isCrowded(root)
		if isLeftOut {
			warn(fmt.Sprintf("undo does not cover %s, which holds over %d files; "+
				"with no write guard, that takes --undoable", root, maxBeside))
		}
		return isLeftOut
	})
	cp := &Checkpoint{saver: NewSaver(run, scope), manifest: manifest{}}
	cp.stop, cp.stopped = make(chan struct{}), make(chan struct{})
	if err := cp.take(); err != nil {
		cp.saver.Close()
		_ = discard(run)
		return nil, err
	}
	if cp.unsaved > 0 {
		warn(fmt.Sprintf("undo does not cover the %d largest files, as they are on another disk than the state directory, "+
			"and over %d GiB would have to be copied; --undoable copies them", cp.unsaved, MaxCheckpoint>>30))
	}
	hasChanged := !maps.Equal(cp.latest, cp.manifest)
	cp.latest, cp.manifest = nil, nil
	if hasChanged {
		dropUnusedContents(run.RecordsDir)
	}
	go cp.beat()
	return cp, nil
}

func isCrowded(dir string) bool {
	count := 0
	_ = hostfs.With(dir, false, func(top hostfs.Entry) error {
		return top.Descend(dir, func(hostfs.Entry, string, uint32) error {
			count++
			if count > maxBeside {
				return fs.SkipAll
			}
			return nil
		})
	})
	return count > maxBeside
}

func (cp *Checkpoint) take() error {
	const patience = 10 * time.Second
	s, recordsDir := cp.saver, cp.saver.run.RecordsDir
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
	if err := s.write(lines...); err != nil {
		return err
	}
	gitDirs := cp.survey()
	for _, dir := range gitDirs {
		// Every ref may rest on that file.
		if err := cmp.Or(s.addRepo(dir), s.noteFound(dir+"/packed-refs")); err != nil {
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
		_ = os.Rename(temp, latestFile(recordsDir)) // without it, the next run only reads more
	}
	return nil
}

func (s *Saver) isDerived(folder string) bool { return s.derivedFolder(folder+"/any") == folder }

// survey fills the manifest, as yet with no digests.
func (cp *Checkpoint) survey() (gitDirs []string) {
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

func (cp *Checkpoint) saveContents() error {
	s, room := cp.saver, int64(MaxCheckpoint)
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
				delete(cp.manifest, name)
				continue
			} else if found.Size > room {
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

func storedContents(recordsDir string) map[string]bool {
	stored := map[string]bool{}
	entries, _, _ := hostfs.List(contentsDir(recordsDir), 0)
	for _, entry := range entries {
		stored[entry.Name()] = true
	}
	return stored
}

// saveUncopied saves a file for this run alone: by a clone, or else by a link, which outlasts a deletion but not a
// rewrite.
func (cp *Checkpoint) saveUncopied(name string, found state) bool {
	s := cp.saver
	found.slot = s.newSlot()
	if cloneFile(name, s.slotEntry(found.slot)) != nil && !s.link(&content{before: found}, name) {
		return false
	}
	return s.write(line{found.format("before", found.slot), name}) == nil
}

func (cp *Checkpoint) storeContent(name string, found state) error {
	s, temp := cp.saver, cp.saver.slotEntry("new")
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
		return nil // it is another user's; the run says so if it is deleted
	case err != nil:
		return fmt.Errorf("%s: %w", name, err)
	}
	if copied, _ := temp.Stat(); copied.Size != found.Size || found.Changed > s.Started-int64(clockTick) {
		found.Size, found.Changed = copied.Size, 0 // which no status matches
	}
	cp.manifest[name] = found
	stored := hostfs.Own(contentsDir(s.run.RecordsDir) + "/" + found.slot)
	if hostfs.Lstat(stored.Name).Size == found.Size && found.Size > 0 {
		return nil
	}
	return temp.MoveTo(stored)
}

func (cp *Checkpoint) beat() {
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

// Stop comes before Seal. cp may be nil.
func (cp *Checkpoint) Stop() {
	if cp != nil {
		close(cp.stop)
		<-cp.stopped
		cp.saver.Close()
	}
}
