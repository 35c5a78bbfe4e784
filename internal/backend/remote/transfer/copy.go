package transfer

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/reach"
)

// Copy is the sandbox's end of the transfers. It trusts the host, and not the files, which commands may be changing.
type Copy struct {
	// Made lists the git directories and pointers that earlier sandboxes made.
	Made []string

	locate func(string) string
	places Places
	// synced has each path that may change, as it was when the host last knew it.
	synced map[string]hostfs.Info
	// rivals are the paths that both ends have changed since.
	rivals []string
}

// NewCopy keeps each of the host's paths where locate says.
func NewCopy(places Places, locate func(string) string) *Copy {
	return &Copy{locate: locate, places: places, synced: map[string]hostfs.Info{}}
}

// An edit shows by its time, which the kernel keeps in ticks.
const longestTick = 10 * time.Millisecond

// untilSettled returns how long a further edit could leave a file's status as it is.
func untilSettled(info hostfs.Info) time.Duration {
	return min(time.Until(time.Unix(0, info.Changed).Add(longestTick)), longestTick)
}

// Receive reads what Send wrote.
func (c *Copy) Receive(from io.Reader) error {
	in, buffer := bufio.NewReaderSize(from, bufferSize), make([]byte, bufferSize)
	var folders []record
	var last hostfs.Info
	for c.Made = nil; ; {
		r, err := readRecord(in)
		switch {
		case err != nil:
			return err
		case r.verb == end:
			c.settle(folders)
			time.Sleep(untilSettled(last))
			return nil
		case r.verb == made:
			c.Made = append(c.Made, r.path)
		case r.verb == remove:
			c.remove(r.path)
		default:
			if last, err = c.put(r, in, buffer); err != nil {
				return fmt.Errorf("cannot copy %s: %w", r.path, err)
			} else if last.Kind() == unix.S_IFDIR {
				folders = append(folders, r)
			}
		}
	}
}

var errRival = errors.New("a command has changed it too")

func isGone(err error) bool { return hostfs.IsAbsent(err) || errors.Is(err, unix.ELOOP) }

// hasOwnChange is true for a file that a command has written since the host last knew it.
func (c *Copy) hasOwnChange(name string, now hostfs.Info) bool {
	was := c.synced[name]
	if was.Links > 1 && was.Changed != 0 { // the removal of another link changes these
		now.Links, now.Changed = was.Links, was.Changed
	}
	return canTravel(now.Mode) && now.Kind() != unix.S_IFDIR && now != was && c.places.isWritable(name)
}

// holdsOwnChange is the same for a file, or for all that is in a folder.
func (c *Copy) holdsOwnChange(entry hostfs.Entry, name string, now hostfs.Info) bool {
	if now.Kind() != unix.S_IFDIR {
		return c.hasOwnChange(name, now)
	}
	return errors.Is(entry.Descend(name, func(child hostfs.Entry, name string, _ uint32) error {
		if info, _ := child.Stat(); c.hasOwnChange(name, info) {
			return errRival
		}
		return nil
	}), errRival)
}

// remove leaves what a command has changed or added, which then goes to the host as new. Children come first.
func (c *Copy) remove(name string) {
	_ = hostfs.With(c.locate(name), true, func(entry hostfs.Entry) error {
		if info, _ := entry.Stat(); c.hasOwnChange(name, info) {
			return nil
		}
		return entry.Remove()
	})
	delete(c.synced, name)
}

// put passes over a path that a command has changed too, or whose folder it has taken away.
func (c *Copy) put(r record, in io.Reader, buffer []byte) (info hostfs.Info, err error) {
	if c.places.isFixed(r.path) {
		_ = hostfs.MakeDir(path.Dir(c.locate(r.path)), 0o755) // create says why not
	}
	content := io.LimitReader(in, r.size)
	err = hostfs.With(c.locate(r.path), true, func(entry hostfs.Entry) error {
		if info, _ = entry.Stat(); info.Mode != 0 && (info.Kind() != unix.S_IFDIR || kindOf(r.mode) != unix.S_IFDIR) {
			if c.holdsOwnChange(entry, r.path, info) {
				return errRival
			}
			_ = entry.RemoveAll()
		}
		err := create(entry, r, content, buffer)
		info, _ = entry.Stat()
		return err
	})
	if errors.Is(err, errRival) || ((isGone(err) || errors.Is(err, unix.EEXIST)) && !c.places.isFixed(r.path)) {
		if c.places.isWritable(r.path) {
			c.rivals = append(c.rivals, r.path)
		}
		delete(c.synced, r.path) // or the host would be told to remove what it has just written
		_, err = io.Copy(io.Discard, content)
		return hostfs.Info{}, err
	}
	if c.places.isWritable(r.path) {
		c.synced[r.path] = info
	}
	return info, err
}

// create leaves a folder open to its owner.
func create(at hostfs.Entry, r record, content io.Reader, buffer []byte) error {
	switch kindOf(r.mode) {
	case unix.S_IFDIR:
		if err := unix.Mkdirat(at.Dir, at.Name, 0o700); !errors.Is(err, unix.EEXIST) {
			return err
		}
		return nil
	case unix.S_IFLNK:
		if _, err := io.ReadFull(content, buffer[:r.size]); err != nil {
			return err
		} else if err := unix.Symlinkat(string(buffer[:r.size]), at.Dir, at.Name); err != nil {
			return err
		}
	default:
		file, err := at.Create(r.mode)
		if err != nil {
			return err
		} else if err := errors.Join(copyExactly(file, content, r.size, buffer), file.Close()); err != nil {
			return err
		}
	}
	_ = at.SetTimes(r.modified) // some file systems have no room for some times
	return nil
}

// settle cannot change a folder that is a pod's volume, which is root's.
func (c *Copy) settle(folders []record) {
	for _, r := range slices.Backward(folders) {
		_ = hostfs.With(c.locate(r.path), false, func(entry hostfs.Entry) error {
			_, _ = entry.SetTimes(r.modified), entry.Chmod(r.mode&0o777)
			if c.places.isWritable(r.path) {
				c.synced[r.path], _ = entry.Stat()
			}
			return nil
		})
	}
}

// SendChanges writes, for Collect, what differs from what the host knows. isLive says that commands may be changing the files.
func (c *Copy) SendChanges(to io.Writer, isLive bool) error {
	const pulseEvery = 1000
	out, buffer, gone := bufio.NewWriterSize(to, bufferSize), make([]byte, bufferSize), maps.Clone(c.synced)
	var spent budget
	var seen int
	begun := time.Now().UnixNano() // so the pauses below come to one tick at most
	for _, name := range c.rivals {
		_ = record{verb: rival, path: name}.write(out) // a later write has the error
	}
	c.rivals = nil
	err := c.places.walk(c.locate, reach.Write, func(f found) error {
		if seen++; seen%pulseEvery == 0 {
			_, _ = record{verb: pulse}.write(out), out.Flush() // a later write has the error
		}
		was := gone[f.path]
		switch {
		case !f.isWanted, f.info.Kind() == unix.S_IFSOCK, isLive && isGitLock(f):
			return nil
		case was == f.info, was.Mode == f.info.Mode && (was.Kind() == unix.S_IFDIR || !canTravel(was.Mode)):
		case !canTravel(f.info.Mode) || spent.spend(f.path, sizeOf(f.info)) != nil:
			_ = record{verb: leftOut, mode: f.info.Mode, path: f.path}.write(out)
		default:
			if pause := untilSettled(f.info); isLive && f.info.Changed <= begun {
				time.Sleep(pause)
			} else if pause > 0 {
				f.info.Changed = 0 // so it is sent again
			}
			if err := sendChange(out, f, buffer); isLive && isGone(err) {
				return nil
			} else if err != nil {
				return err
			}
		}
		c.synced[f.path] = f.info
		delete(gone, f.path)
		return nil
	})
	if err != nil {
		return err
	}
	for name, was := range gone {
		if delete(c.synced, name); canTravel(was.Mode) {
			_ = record{verb: remove, path: name}.write(out) // Flush has the error
		}
	}
	_ = record{verb: end}.write(out)
	return out.Flush()
}

func sendChange(out *bufio.Writer, f found, buffer []byte) error {
	r, content, err := f.open()
	if err != nil {
		return err
	}
	defer content.Close()
	return errors.Join(r.write(out), copyExactly(out, content, r.size, buffer))
}
