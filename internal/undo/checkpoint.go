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
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/hostfs"
	"github.com/cordon/cordon/internal/journal"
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

func contentsDir(shelf string) string  { return journal.CacheDir(shelf) + "/contents" }
func latestFile(shelf string) string   { return journal.CacheDir(shelf) + "/manifest" }
func manifestsDir(shelf string) string { return journal.CacheDir(shelf) + "/unfinished" }

func manifestFile(run journal.Run) string { return manifestsDir(run.Shelf) + "/" + run.ID }

// manifest has the state of each path, whose slot is the digest of its content.
// A derived folder has the slot derivedMark, and what it holds is not listed.
type manifest map[string]state

const derivedMark = "0"

func readManifest(name string) (manifest, error) {
	m := manifest{}
	err := journal.ReadLines(name, func(head, name string) {
		if s, slot, ok := parseState(strings.TrimPrefix(head, "file ")); ok {
			s.slot = strings.Clone(slot)
			m[strings.Clone(name)] = s
			noteSize(len(m))
		}
	})
	return m, err
}

func (m manifest) store(name string) error {
	return replaceLines(name, func(emit func(line)) {
		for name, s := range m {
			emit(line{s.format("file", s.slot), name})
		}
	})
}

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
	sealAbandoned(run.Shelf)
	scope.Roots = slices.DeleteFunc(slices.Clone(scope.Roots), func(root string) bool {
		isLeftOut := !scope.All && root != scope.Workspace && !isGitDir(root) && isCrowded(root)
		if isLeftOut {
			warn(fmt.Sprintf("undo does not cover %s, which holds over %d files; with no write guard, that takes --undoable", root, maxBeside))
		}
		return isLeftOut
	})
	cp := &Checkpoint{saver: NewSaver(run, scope), manifest: manifest{}, stop: make(chan struct{}), stopped: make(chan struct{})}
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
		dropUnusedContents(run.Shelf)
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
	s, shelf := cp.saver, cp.saver.run.Shelf
	unlock, err := hostfs.Share(contentsDir(shelf), patience)
	if err != nil {
		return err
	}
	defer unlock()
	if err := errors.Join(s.openLog(), os.MkdirAll(manifestsDir(shelf), 0o700)); err != nil {
		return err
	}
	cp.latest, _ = readManifest(latestFile(shelf))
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
		_ = os.Rename(temp, latestFile(shelf)) // without it, the next run only reads more
	}
	return nil
}

// eachPath visits the roots, and what is in those folders for which visit returns true.
func (s Scope) eachPath(visit func(entry hostfs.Entry, name string, info hostfs.Info) bool) {
	unlessSkipped := func(entry hostfs.Entry, name string, info hostfs.Info) bool {
		return !s.skips(name) && visit(entry, name, info)
	}
	for _, root := range slices.Compact(slices.Sorted(slices.Values(s.Roots))) {
		if parent := path.Dir(root); root != "/" && (s.rootOf(parent) != parent || slices.Contains(s.Roots, parent)) {
			continue // it is in another
		}
		_ = hostfs.With(root, false, func(top hostfs.Entry) error {
			info, err := top.Stat()
			if info.Mode == 0 || !unlessSkipped(top, root, info) || info.Kind() != unix.S_IFDIR {
				return err
			}
			return walk(top, root, unlessSkipped)
		})
	}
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
	isStored := storedContents(s.run.Shelf)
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

func storedContents(shelf string) map[string]bool {
	stored := map[string]bool{}
	entries, _, _ := hostfs.List(contentsDir(shelf), 0)
	for _, entry := range entries {
		stored[entry.Name()] = true
	}
	return stored
}

// saveUncopied saves a file for this run alone: by a clone, or else by a link, which outlasts a deletion but not a rewrite.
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
	stored := hostfs.Own(contentsDir(s.run.Shelf) + "/" + found.slot)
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

// compare begins a span for each path that is not as the manifest has it. It returns the changed files in derived folders.
func (s *Saver) compare() (inFolders []string, err error) {
	listed, err := readManifest(manifestFile(s.run))
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil // the run was killed before it started
	} else if err != nil {
		return nil, err
	}
	s.Scope, s.Started = *s.scope, hostfs.Lstat(manifestFile(s.run)).Modified
	begin := func(name string, before state) {
		if before.isDir() {
			before.slot = ""
		}
		s.apply(before.format("before", before.slot), name)
	}
	s.eachPath(func(entry hostfs.Entry, name string, info hostfs.Info) bool {
		before, isListed := listed[name]
		delete(listed, name)
		isDir := info.Kind() == unix.S_IFDIR
		switch isSame := before.isUntouched(info) && (!before.hasContent() || before.Changed == info.Changed); {
		case isSame, s.paths[name] != nil:
		case isListed || info.Changed <= s.until:
			begin(name, before)
		}
		if isDir && (before.slot == derivedMark || (!isListed && s.isDerived(name))) {
			inFolders = append(inFolders, s.compareDerived(entry, name, isListed)...)
			return false
		} else if before.slot == derivedMark {
			s.folders[name] = true
		}
		return true
	})
	for name, before := range listed {
		begin(name, before)
		if before.slot == derivedMark {
			s.folders[name] = true
		}
	}
	return inFolders, nil
}

// compareDerived goes by times, as nothing is known of what the folder held.
func (s *Saver) compareDerived(folder hostfs.Entry, name string, wasThere bool) (changed []string) {
	visit := func(_ hostfs.Entry, inner string, info hostfs.Info) bool {
		if info.Changed > s.Started && info.Changed <= s.until {
			s.folders[name] = wasThere
			if info.Kind() != unix.S_IFDIR {
				changed = append(changed, inner)
			}
		}
		return true
	}
	info, _ := folder.Stat()
	visit(folder, name, info)
	_ = walk(folder, name, visit)
	return changed
}

// adoptContents gives the run its own links to the stored contents that it needs.
func (c *changes) adoptContents() error {
	for slot := range c.usedSlots() {
		own := savedDir(c.run) + "/" + slot
		if stored := c.savedFile(slot); stored != own && os.Link(stored, own) != nil {
			if err := copyFile(stored, hostfs.Own(own)); err != nil && !hostfs.IsAbsent(err) {
				_ = os.Remove(own)
				return err
			}
		}
	}
	return nil
}

func closeCheckpoint(run journal.Run) error { return hostfs.Own(manifestFile(run)).Remove() }

// sealAbandoned finishes the checkpoints of killed runs, before more is changed that is not theirs.
func sealAbandoned(shelf string) {
	entries, _, _ := hostfs.List(manifestsDir(shelf), 0)
	for _, entry := range entries {
		run := journal.Run{Shelf: shelf, ID: entry.Name()}
		record, err := run.Record()
		if hostfs.IsAbsent(err) && time.Since(time.Unix(0, hostfs.Lstat(manifestFile(run)).Modified)) > time.Hour {
			_ = closeCheckpoint(run)
		} else if err == nil {
			_, _ = run.IfOver(func() error {
				c, err := load(run, record.Workspace, true)
				if err == nil && (c == nil || c.sealed) {
					err = closeCheckpoint(run)
				}
				return err
			})
		}
	}
}

// dropUnusedContents does nothing while another checkpoint is being taken.
func dropUnusedContents(shelf string) {
	unlock, err := hostfs.LockWithin(contentsDir(shelf), time.Nanosecond)
	if err != nil {
		return
	}
	defer unlock()
	unused := storedContents(shelf)
	entries, _, _ := hostfs.List(manifestsDir(shelf), 0)
	for _, entry := range entries {
		listed, err := readManifest(manifestsDir(shelf) + "/" + entry.Name())
		if err != nil && !hostfs.IsAbsent(err) {
			return
		}
		for _, s := range listed {
			delete(unused, s.slot)
		}
	}
	for slot := range unused {
		_ = os.Remove(contentsDir(shelf) + "/" + slot)
	}
}

// HasUnfinished reports whether a run that is on record still needs the workspace's cache for its checkpoint.
func HasUnfinished(shelf string) bool {
	entries, _, _ := hostfs.List(manifestsDir(shelf), 0)
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return HasLog(journal.Run{Shelf: shelf, ID: entry.Name()}) })
}
