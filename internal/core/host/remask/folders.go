package remask

import (
	"errors"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// folder is one that is followed.
type folder struct {
	path string
	// watch is the notifier's number for it, or 0 if it is polled.
	watch    int
	children map[string]*folder
	// listed is its status when it was last listed, if it is polled and that status can be relied on.
	listed   hostfs.Info
	isQueued bool
}

// event is a change to a name in a watched folder. One with no watch means that events were lost.
type event struct {
	watch            int
	name             string
	isFolder, isGone bool
}

// folders follows some trees as they change, and calls found for each file that may be new or different.
type folders struct {
	notifier *notifier
	skips    func(dir string) bool
	found    func(name string, isEvent bool)

	byPath  map[string]*folder
	byWatch map[int]*folder
	polled  map[*folder]bool
	// queue has the folders that are to be listed.
	queue []*folder
}

func newFolders(n *notifier, skips func(string) bool, found func(string, bool)) *folders {
	return &folders{
		notifier: n, skips: skips, found: found,
		byPath: map[string]*folder{}, byWatch: map[int]*folder{}, polled: map[*folder]bool{},
	}
}

// add queues a folder, new or not.
func (t *folders) add(dir string) {
	f := t.byPath[dir]
	if f == nil {
		f = &folder{path: dir, children: map[string]*folder{}}
		t.byPath[dir] = f
	}
	if parent := t.byPath[path.Dir(dir)]; parent != nil && parent != f {
		parent.children[dir] = f
	}
	if !f.isQueued {
		f.isQueued = true
		t.queue = append(t.queue, f)
	}
}

// drop forgets a folder and all beneath it.
func (t *folders) drop(f *folder) {
	for _, child := range f.children {
		t.drop(child)
	}
	if parent := t.byPath[path.Dir(f.path)]; parent != nil {
		delete(parent.children, f.path)
	}
	t.unwatch(f)
	delete(t.polled, f)
	delete(t.byPath, f.path)
}

func (t *folders) unwatch(f *folder) {
	if t.byWatch[f.watch] == f {
		t.notifier.remove(f.watch)
		delete(t.byWatch, f.watch)
	}
}

func (t *folders) take(e event) {
	if e.watch == 0 {
		for dir := range t.byPath {
			t.add(dir)
		}
		return
	}
	parent := t.byWatch[e.watch]
	if parent == nil {
		return
	}
	name := path.Join(parent.path, e.name)
	if !e.isFolder {
		t.found(name, true)
		return
	}
	if old := t.byPath[name]; old != nil {
		t.drop(old)
	}
	if !e.isGone && !t.skips(name) {
		t.add(name)
	}
}

// listNext lists one queued folder, so that events never wait for long.
func (t *folders) listNext() {
	f := t.queue[0]
	t.queue = t.queue[1:]
	f.isQueued = false
	if t.byPath[f.path] != f {
		return
	}
	// The watch comes first, so that nothing falls between it and the listing.
	err := t.rewatch(f)
	if hostfs.IsCutOff(err) {
		t.drop(f)
		return
	}
	if errors.Is(err, unix.EACCES) {
		return // it is polled until it is unlocked
	}
	// Entry.Each would borrow permissions, and the command must not see a folder's mode change.
	children, _, _ := hostfs.List(f.path, 0)
	for _, child := range children {
		name := f.path + "/" + child.Name()
		if child.Type().IsRegular() {
			t.found(name, false)
		} else if child.IsDir() && t.byPath[name] == nil && !t.skips(name) {
			t.add(name)
		}
	}
}

// rewatch watches what is now at a folder's path, or else has it polled.
func (t *folders) rewatch(f *folder) error {
	t.polled[f] = true
	f.listed = hostfs.Info{}
	fd, err := hostfs.OpenFolder(f.path)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if err := unix.Faccessat(fd, ".", unix.R_OK|unix.X_OK, 0); err != nil {
		return err
	}
	watch := t.notifier.add(fd, len(t.byWatch))
	if watch != f.watch {
		t.unwatch(f)
		f.watch = watch
	}
	if watch != 0 {
		t.byWatch[watch] = f
		delete(t.polled, f)
	} else if info := hostfs.Lstat(f.path); isSettled(info) {
		f.listed = info
	}
	return nil
}

// isSettled reports whether another change would give a file another time. A file system's clock moves in steps.
func isSettled(info hostfs.Info) bool {
	return time.Since(time.Unix(0, info.Changed)).Abs() > 20*time.Millisecond
}

// poll queues each unwatched folder that has changed.
func (t *folders) poll() {
	for f := range t.polled {
		if f.listed.Mode == 0 || hostfs.Lstat(f.path) != f.listed {
			t.add(f.path)
		}
	}
}

func (t *folders) isPolled(dir string) bool { return t.polled[t.byPath[dir]] }
