package review

import (
	"crypto/rand"
	"errors"
	"fmt"
	"path"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/feature/undo"
)

// install makes an item's path what the item says, in one step.
func install(recording *undo.Recording, item *Item) error {
	removeStandIn(item)
	switch {
	case item.isFolder():
		return makeFolders(recording, item.Path)
	case !item.Exists():
		return recording.Change(item.Path, undo.Remove, hostfs.Entry.Remove)
	}
	if err := makeFolders(recording, path.Dir(item.Path)); err != nil {
		return err
	}
	act := undo.Write
	if item.Host.Exists() {
		act = undo.Remove // another file is renamed over it
	}
	return recording.Change(item.Path, act, item.replace)
}

// replace writes the new file beside the old one, and renames it. For a config that is git's own lock file.
func (item *Item) replace(entry hostfs.Entry) error {
	temp := entry.Sibling(".cordon-review-" + rand.Text())
	if item.IsConfig {
		temp = entry.Sibling(entry.Name + ".lock")
	}
	err := create(temp, item.result())
	if item.IsConfig && errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("git is at work there, or has left %s behind; try again, or remove that", temp.Name)
	}
	if err == nil {
		err = item.checkHost() // the user's own programs do not take the workspace's lock
	}
	if err == nil {
		err = temp.MoveTo(entry)
	}
	if err != nil {
		_ = temp.Remove()
	}
	return err
}

func create(entry hostfs.Entry, file held.File) error {
	if file.IsLink() {
		return unix.Symlinkat(string(file.Data), entry.Dir, entry.Name)
	}
	out, err := entry.Create(file.Mode&0o775 | 0o400) // never setuid, and never for others to write
	if err != nil {
		return err
	}
	_, err = out.Write(file.Data)
	return errors.Join(err, out.Sync(), out.Close())
}

// makeFolders makes a folder and its parents. It fails at a link, which would lead the write somewhere else.
func makeFolders(recording *undo.Recording, dir string) error {
	info, err := hostfs.Look(dir)
	switch {
	case err != nil || info.Kind() == unix.S_IFDIR:
		return err
	case info.Mode != 0:
		return fmt.Errorf("%s is a link or a file, and no folder; remove it, or drop the write", dir)
	}
	if err := makeFolders(recording, path.Dir(dir)); err != nil {
		return err
	}
	return recording.Change(dir, undo.Write, func(entry hostfs.Entry) error {
		return unix.Mkdirat(entry.Dir, entry.Name, 0o775)
	})
}

// removeStandIn saves nothing for undo, as a stand-in must not come back. If it fails, the stand-in is only replaced.
func removeStandIn(item *Item) {
	if file, _ := held.ReadPath(item.Path); item.Aside == "" && item.isStandIn(file) {
		_ = hostfs.With(item.Path, true, hostfs.Entry.Remove)
	}
}
