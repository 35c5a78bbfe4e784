package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// workspace is a clone that can be put back as it was. Only what changed is copied, as node_modules is large.
type workspace struct {
	path, saved string
	start       map[string]entry
}

// entry is one file, link or folder.
type entry struct {
	mode     fs.FileMode
	content  string // a file's digest, or a link's target
	modified time.Time
}

// scan reads the whole tree.
func (w *workspace) scan() (map[string]entry, error) {
	tree := map[string]entry{}
	err := filepath.WalkDir(w.path, func(path string, d fs.DirEntry, err error) error {
		var e entry
		if err == nil {
			e, err = readEntry(path, d)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil // git's maintenance goes on in the background, and removes its lock
		}
		if err != nil {
			return err
		}
		name, err := filepath.Rel(w.path, path)
		tree[name] = e
		return err
	})
	return tree, err
}

func readEntry(path string, d fs.DirEntry) (entry, error) {
	info, err := d.Info()
	if err != nil {
		return entry{}, err
	}
	e := entry{mode: info.Mode()}
	switch {
	case e.mode.IsDir():
		err = addMode(path, e.mode, 0o700)
	case e.mode.IsRegular():
		e.modified = info.ModTime()
		if err = addMode(path, e.mode, 0o400); err == nil {
			e.content, err = digest(path)
		}
	case e.mode.Type() == fs.ModeSymlink:
		e.content, err = os.Readlink(path)
	}
	return e, err
}

// addMode opens up what a job has locked. Its mode has been noted by then.
func addMode(path string, mode, needed fs.FileMode) error {
	if mode&needed == needed {
		return nil
	}
	return os.Chmod(path, mode|needed)
}

func digest(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	size, err := io.Copy(hash, file)
	return fmt.Sprintf("%d bytes, %x", size, hash.Sum(nil)[:8]), err
}

// save makes the present tree the one that restore brings back. No link in it may lead into source.
func (w *workspace) save(source string) (err error) {
	if w.start, err = w.scan(); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(w.start)) {
		e, path := w.start[name], filepath.Join(w.path, name)
		if e.mode.Type() == fs.ModeSymlink && leadsInto(path, e.content, source) {
			return fmt.Errorf("the link %q leads into %s, which must not change; remove it in setup", name, source)
		}
		if err := e.copy(path, filepath.Join(w.saved, name)); err != nil {
			return err
		}
	}
	return nil
}

func leadsInto(link, target, folder string) bool {
	if !filepath.IsAbs(target) {
		target = filepath.Join(filepath.Dir(link), target)
	}
	resolved, err := realPath(target)
	return err == nil && within(resolved, folder)
}

// restore brings back the saved tree, with its modes and its files' times.
func (w *workspace) restore() error {
	now, err := w.scan()
	if err != nil {
		return err
	}
	// A folder sorts before what is in it.
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(now))) {
		was, existed := w.start[name]
		if existed && (was == now[name] || was.mode.IsDir() && now[name].mode.IsDir()) {
			continue
		}
		if err := os.RemoveAll(filepath.Join(w.path, name)); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(w.start)) {
		e, path := w.start[name], filepath.Join(w.path, name)
		if is, exists := now[name]; !exists || is != e {
			if err := e.copy(filepath.Join(w.saved, name), path); err != nil {
				return err
			}
		}
	}
	if err := w.relock(); err != nil {
		return err
	}
	// The copied files have new inodes, which git would take for changes.
	_, err = git(w.path, "update-index", "-q", "--unmerged", "--refresh")
	return err
}

// relock undoes addMode for the saved tree.
func (w *workspace) relock() error {
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(w.start))) {
		mode := w.start[name].mode
		if mode.IsDir() && mode&0o700 != 0o700 || mode.IsRegular() && mode&0o400 == 0 {
			if err := os.Chmod(filepath.Join(w.path, name), mode); err != nil {
				return err
			}
		}
	}
	return nil
}

// copy makes e at the path to, open to its owner.
func (e entry) copy(from, to string) error {
	switch {
	case e.mode.IsDir():
		if err := os.MkdirAll(to, 0o700); err != nil {
			return err
		}
		return os.Chmod(to, e.mode|0o700)
	case e.mode.Type() == fs.ModeSymlink:
		return os.Symlink(e.content, to)
	case !e.mode.IsRegular():
		return fmt.Errorf("cannot copy the special file %q; make it in a job's setup", from)
	}
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	if err := os.WriteFile(to, content, 0o600); err != nil {
		return err
	}
	if err := os.Chmod(to, e.mode|0o400); err != nil {
		return err
	}
	return os.Chtimes(to, e.modified, e.modified)
}

// removeAll also removes locked folders, such as those of Go's module cache and overlayfs.
func removeAll(path string) error {
	// RemoveAll reports whatever stays in its way.
	_ = filepath.WalkDir(path, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(path)
}
