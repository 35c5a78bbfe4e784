package home

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Item is one thing that Cordon puts in a home.
type Item struct {
	Kind Kind
	// Name is relative to the home.
	Name string
	// Content is a link's target, or a copy's bytes.
	Content string
}

// Kind says what an Item is, and what becomes of a command's own file in its place.
type Kind string

// The kinds of item.
const (
	// Folder and File are points to mount on, and Link is on the way to a mount. Anything in their way is renamed.
	Folder Kind = "folder"
	File   Kind = "file"
	Link   Kind = "link"
	// Shortcut is a link that gives way to anything in its place, with a warning.
	Shortcut Kind = "shortcut"
	// Setting is a copy of a file of the user's. Once a command has changed it, it stays as it is.
	Setting Kind = "setting"
	// Index is a copy that commands change all the time. It is replaced whenever the user's own has changed.
	Index Kind = "index"
)

// IsLink reports whether an item is a symbolic link.
func (k Kind) IsLink() bool { return k == Link || k == Shortcut }

// LargestCopy bounds the Content of an item.
const LargestCopy = 4 << 20

// furnish puts the items in the home.
func (s *Stay) furnish(needs Needs, isAlone bool) error {
	items := needs.Items
	before := readList(s.dir)
	var now []listed
	for _, item := range items {
		now = append(now, item.listed())
	}
	needed := map[listed]bool{}
	for _, l := range now {
		needed[l] = true
	}
	var inUse []listed
	for _, old := range slices.Backward(before) {
		if needed[old] {
			continue
		}
		isReplaced := slices.ContainsFunc(now, func(l listed) bool { return l.name == old.name && l.kind == old.kind })
		if isAlone || isReplaced {
			// What cannot be removed has become a command's own.
			_ = hostfs.With(s.dir+"/"+old.name, true, func(at hostfs.Entry) error { return old.remove(at, isReplaced) })
		} else {
			inUse = append(inUse, old) // removing a mount point would take the mount away from another run
		}
	}
	// The list comes first, so that a crash leaves nothing that is not on it.
	if all := sortedList(append(now, inUse...)); !slices.Equal(all, before) {
		if err := writeList(s.dir, all); err != nil {
			return err
		}
	}
	if err := hostfs.At(s.dir, keepOpen); err != nil {
		return fmt.Errorf("%s: %w", s.dir, err)
	}
	if err := s.vacate(needs, isAlone); err != nil {
		return err
	}
	for _, item := range items {
		err := hostfs.With(s.dir+"/"+item.Name, true, func(at hostfs.Entry) error { return s.place(item, at) })
		isNeeded := item.Kind == Folder || item.Kind == File || item.Kind == Link
		isAbove := func(sealed string) bool { return paths.Within(item.Name, sealed) }
		if err != nil && (isNeeded || slices.ContainsFunc(needs.Sealed, isAbove)) {
			return fmt.Errorf("~/%s: %w", item.Name, err)
		} else if err != nil {
			s.Warnings = append(s.Warnings, fmt.Sprintf("~/%s is left out of the private home: %v", item.Name, err))
		}
	}
	return nil
}

func (item Item) listed() listed { return listed{item.Kind, digest(item.Content), item.Name} }

func digest(content string) string { return fmt.Sprintf("%.12x", sha256.Sum256([]byte(content))) }

// remove deletes an item if it is still as Cordon made it.
func (l listed) remove(at hostfs.Entry, isReplaced bool) error {
	info, err := at.Stat()
	var content string
	switch kind := info.Kind(); {
	case l.kind == Folder && kind == unix.S_IFDIR:
	case l.kind.IsLink() && kind == unix.S_IFLNK:
		content, err = at.Readlink()
	case l.kind == Index && kind == unix.S_IFREG && isReplaced:
		return at.Remove()
	case l.kind != Folder && !l.kind.IsLink() && kind == unix.S_IFREG:
		var data []byte
		data, err = at.Read(LargestCopy)
		content = string(data)
	default:
		return err
	}
	if err != nil || digest(content) != l.digest {
		return err
	}
	return at.Remove()
}

// keepOpen gives a folder back the permissions that a command may have taken from it.
func keepOpen(at hostfs.Entry) error {
	const needed = 0o700
	info, err := at.Stat()
	if err != nil || info.Mode&needed == needed {
		return err
	}
	return at.Chmod(info.Mode&0o7777 | needed)
}

var errTaken = errors.New("a command has put its own there; delete that inside the sandbox")

// place makes an item, unless something that will do is there already.
func (s *Stay) place(item Item, at hostfs.Entry) error {
	info, err := at.Stat()
	switch kind := info.Kind(); {
	case err != nil:
		return err
	case info.Mode == 0:
		return item.create(at)
	case item.Kind == Folder && kind == unix.S_IFDIR:
		return keepOpen(at)
	case item.Kind == File && kind == unix.S_IFREG, item.Kind == Setting, item.Kind == Index:
		return nil
	case item.Kind.IsLink() && leadsTo(at, item.Content):
		return nil
	case item.Kind == Shortcut:
		return errTaken
	}
	aside := at.Sibling(asideName(at.Name))
	if err := at.MoveTo(aside); err != nil {
		return err
	}
	const format = "~/%s in the private home was in the way of a mount, and is now called %s"
	s.Warnings = append(s.Warnings, fmt.Sprintf(format, item.Name, aside.Name))
	return item.create(at)
}

func asideName(name string) string { return name + ".moved-" + rand.Text()[:8] }

func leadsTo(at hostfs.Entry, want string) bool {
	target, err := at.Readlink()
	return err == nil && target == want
}

func (item Item) create(at hostfs.Entry) error {
	switch item.Kind {
	case Folder:
		return unix.Mkdirat(at.Dir, at.Name, 0o755)
	case Link, Shortcut:
		return unix.Symlinkat(item.Content, at.Dir, at.Name)
	default:
	}
	// Half of a copy would later pass for a command's own.
	temp := at.Sibling(".cordon-" + rand.Text())
	file, err := temp.Create(link.FileMode(item.Content))
	if err != nil {
		return err
	}
	_, err = file.WriteString(item.Content)
	if err = errors.Join(err, file.Close()); err == nil {
		err = temp.MoveTo(at)
	}
	if err != nil {
		_ = temp.Remove()
	}
	return err
}
