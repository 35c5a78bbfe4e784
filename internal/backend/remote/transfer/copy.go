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

// Copy is the sandbox's end of the transfers. It trusts the host, but not the files, which commands may be changing.
type Copy struct {
	// Made lists the git directories and pointers that earlier sandboxes made.
	Made []string

	locate func(string) string
	places Places
	// synced has each path that may change, as it was when the host last knew it.
	synced map[string]hostfs.Info
	// conflicts are the paths that both ends have changed since.
	conflicts []string
}

// NewCopy keeps each of the host's paths where locate says.
func NewCopy(places Places, locate func(string) string) *Copy {
	return &Copy{locate: locate, places: places, synced: map[string]hostfs.Info{}}
}

// longestTick bounds the kernel's clock for file times. Two edits within one tick leave the same time.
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
	c.Made = nil
	for {
		r, err := readRecord(in)
		switch {
		case err != nil:
			return err
		case r.verb == end:
			c.finishFolders(folders)
			time.Sleep(untilSettled(last))
			return nil
		case r.verb == made:
			c.Made = append(c.Made, r.path)
		case r.verb == remove:
			c.remove(r.path)
		default:
			last, err = c.put(r, in, buffer)
			if err != nil {
				return fmt.Errorf("cannot copy %s: %w", r.path, err)
			}
			if last.Kind() == unix.S_IFDIR {
				folders = append(folders, r)
			}
		}
	}
}

var errConflict = errors.New("a command has changed it too")

func isGone(err error) bool { return hostfs.IsAbsent(err) || errors.Is(err, unix.ELOOP) }

// hasOwnChange is true for a file that a command has written since the host last knew it.
func (c *Copy) hasOwnChange(name string, now hostfs.Info) bool {
	was := c.synced[name]
	if was.Links > 1 && was.Changed != 0 { // the removal of another link changes these
		now.Links, now.Changed = was.Links, was.Changed
	}
	return canTravel(now.Mode) && now.Kind() != unix.S_IFDIR && now != was && c.places.isWritable(name)
}

// holdsOwnChange is hasOwnChange for a file, or for anything in a folder.
func (c *Copy) holdsOwnChange(entry hostfs.Entry, name string, now hostfs.Info) bool {
	if now.Kind() != unix.S_IFDIR {
		return c.hasOwnChange(name, now)
	}
	return errors.Is(entry.Descend(name, func(child hostfs.Entry, name string, _ uint32) error {
		if info, _ := child.Stat(); c.hasOwnChange(name, info) {
			return errConflict
		}
		return nil
	}), errConflict)
}

// remove leaves alone what a command has changed or added, which then goes to the host as new. The host sends removals
// children first.
func (c *Copy) remove(name string) {
	_ = hostfs.With(c.locate(name), true, func(entry hostfs.Entry) error {
		if info, _ := entry.Stat(); c.hasOwnChange(name, info) {
			return nil
		}
		return entry.Remove()
	})
	delete(c.synced, name)
}

// put makes one file. It passes over a path that a command has changed too, or whose folder a command has removed.
func (c *Copy) put(r record, in io.Reader, buffer []byte) (info hostfs.Info, err error) {
	if c.places.isFixed(r.path) {
		_ = hostfs.MakeDir(path.Dir(c.locate(r.path)), 0o755) // create says why not
	}
	content := io.LimitReader(in, r.size)
	err = hostfs.With(c.locate(r.path), true, func(entry hostfs.Entry) error {
		info, _ = entry.Stat()
		if info.Mode != 0 && (info.Kind() != unix.S_IFDIR || kindOf(r.mode) != unix.S_IFDIR) {
			if c.holdsOwnChange(entry, r.path, info) {
				return errConflict
			}
			_ = entry.RemoveAll()
		}
		err := create(entry, r, content, buffer)
		info, _ = entry.Stat()
		return err
	})
	if errors.Is(err, errConflict) || ((isGone(err) || errors.Is(err, unix.EEXIST)) && !c.places.isFixed(r.path)) {
		if c.places.isWritable(r.path) {
			c.conflicts = append(c.conflicts, r.path)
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

// create makes the file of a record. A folder stays open to its owner, so that it can be filled.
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
		}
		if err := unix.Symlinkat(string(buffer[:r.size]), at.Dir, at.Name); err != nil {
			return err
		}
	default:
		file, err := at.Create(r.mode)
		if err != nil {
			return err
		}
		if err := errors.Join(copyExactly(file, content, r.size, buffer), file.Close()); err != nil {
			return err
		}
	}
	_ = at.SetTimes(r.modified) // some file systems have no room for some times
	return nil
}

// finishFolders gives the folders their modes and times, once they are full. That fails for a pod's volume, which is
// root's.
func (c *Copy) finishFolders(folders []record) {
	for _, r := range slices.Backward(folders) {
		_ = hostfs.With(c.locate(r.path), false, func(entry hostfs.Entry) error {
			_ = entry.SetTimes(r.modified)
			_ = entry.Chmod(r.mode & 0o777)
			if c.places.isWritable(r.path) {
				c.synced[r.path], _ = entry.Stat()
			}
			return nil
		})
	}
}

// Moment says whether commands may still be changing the files.
type Moment uint8

// The moments to send changes at.
const (
	AtEnd Moment = iota
	WhileRunning
)

// SendChangesAt writes, for Collect, what differs from what the host knows.
func (c *Copy) SendChangesAt(to io.Writer, when Moment) error {
	isLive := when == WhileRunning
	const heartbeatEvery = 1000
	out := bufio.NewWriterSize(to, bufferSize)
	buffer := make([]byte, bufferSize)
	gone := maps.Clone(c.synced)
	var spent budget
	var seen int
	begun := time.Now().UnixNano() // so the pauses below come to one tick at most
	for _, name := range c.conflicts {
		_ = record{verb: conflict, path: name}.write(out) // a later write has the error
	}
	c.conflicts = nil
	err := c.places.walk(c.locate, reach.Write, func(f found) error {
		seen++
		if seen%heartbeatEvery == 0 {
			_ = record{verb: heartbeat}.write(out) // a later write has the error
			_ = out.Flush()
		}
		was := gone[f.path]
		switch {
		case !f.isWanted, f.info.Kind() == unix.S_IFSOCK, isLive && isGitLock(f):
			return nil
		case was == f.info, was.Mode == f.info.Mode && (was.Kind() == unix.S_IFDIR || !canTravel(was.Mode)):
		case !canTravel(f.info.Mode) || spent.spend(f.path, sizeOf(f.info)) != nil:
			_ = record{verb: leftOut, mode: f.info.Mode, path: f.path}.write(out)
		default:
			pause := untilSettled(f.info)
			if isLive && f.info.Changed <= begun {
				time.Sleep(pause)
			} else if pause > 0 {
				f.info.Changed = 0 // so it is sent again
			}
			err := sendChange(out, f, buffer)
			if isLive && isGone(err) {
				return nil
			}
			if err != nil {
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
		delete(c.synced, name)
		if canTravel(was.Mode) {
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
