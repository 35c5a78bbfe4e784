package landing

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

const regular = unix.S_IFREG

// Version is a finished file or link, or the absence of one.
type Version struct {
	held.File
	// Modified is kept unless it is 0, since git compares the time of its index with the times of its files.
	Modified int64
}

// Read returns the version at an entry. It fails for a folder, a special file, or a file that is too large to hold.
func Read(entry hostfs.Entry) (Version, error) {
	info, _ := entry.Stat()
	file, err := held.ReadFile(entry)
	return Version{file, info.Modified}, err
}

// ProtectedMode returns the mode that a regular file gets at a protected path: no other user may write it, and the next
// run must be able to read it.
func ProtectedMode(mode uint32) uint32 { return regular | mode&0o775 | 0o400 }

// Write describes the installing of a version over what is at an entry.
func (v Version) Write(name string, over hostfs.Entry) protect.Write {
	w := protect.Write{Act: protect.Install, Path: name, Kind: v.Mode & unix.S_IFMT, Mode: v.Mode & 0o777, Entry: over}
	w.Was, _ = over.Stat()
	if v.IsLink() {
		w.Target = string(v.Data)
	}
	w.Content = func(limit int64) ([]byte, error) {
		if int64(len(v.Data)) > limit {
			return nil, unix.EFBIG
		}
		return v.Data, nil
	}
	return w
}

// Put gives a path a version, or deletes it, or holds that change. links are those on the way to the path, whose folder
// must exist. A refusal is a *protect.Violation.
func (l *Lander) Put(name string, v Version, links ...string) (d protect.Decision, err error) {
	if v.Exists() && !v.IsLink() {
		v.Mode = ProtectedMode(v.Mode)
	}
	err = hostfs.With(name, true, func(entry hostfs.Entry) error {
		w := v.Write(name, entry)
		w.Links = links
		if !v.Exists() {
			w.Act = protect.Remove
		}
		d = l.Decide(w)
		return l.Perform(entry, &d, v)
	})
	return d, err
}

// Perform carries out a decision on a version.
func (l *Lander) Perform(entry hostfs.Entry, d *protect.Decision, v Version) (err error) {
	if len(d.RemoveFirst) > 0 || d.Rewrite != nil {
		d.Outcome = protect.Refuse // no other file is changed to make way
	}
	switch {
	case d.Outcome == protect.Refuse:
		return d.Err()
	case d.Outcome == protect.Hold && d.Part == nil:
		return l.Hold(d)
	case d.Outcome == protect.Hold:
		v = Version{File: held.File{Mode: v.Mode, Data: d.Part}}
		err = install(entry, v)
	case !v.Exists():
		err = entry.Remove()
	case !d.IsSame:
		err = install(entry, v)
	}
	if err == nil {
		err = l.Landed(d, v.File)
	}
	if err == nil && d.Outcome == protect.Hold {
		err = l.Hold(d)
	}
	return err
}

// Install puts a version at a real path as a new inode, in one step. It judges nothing.
func Install(name string, v Version) error {
	return hostfs.With(name, true, func(entry hostfs.Entry) error { return install(entry, v) })
}

func install(entry hostfs.Entry, v Version) error {
	temp := entry.Sibling(".cordon-landing")
	_ = temp.RemoveAll() // a crash, or a command, may have left it
	err := create(temp, v)
	if err == nil && v.Modified != 0 {
		_ = temp.SetTimes(v.Modified) // some file systems have no room for some times
	}
	if err == nil {
		err = temp.MoveTo(entry)
	}
	if err != nil {
		_ = temp.Remove()
	}
	return err
}

func create(entry hostfs.Entry, v Version) error {
	if v.IsLink() {
		return unix.Symlinkat(string(v.Data), entry.Dir, entry.Name)
	}
	file, err := entry.Create(v.Mode & 0o777)
	if err != nil {
		return err
	}
	_, err = file.Write(v.Data)
	return errors.Join(err, file.Close())
}
