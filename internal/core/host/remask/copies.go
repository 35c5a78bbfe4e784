package remask

import (
	"bytes"
	"errors"
	"path"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// copies are the files that masks show. They lie in link.OwnDir, which no command can change.
type copies struct {
	openDir func() (int, error)
	dir     int // -1 until it is needed
	made    int
	// byPath and owners are each other's inverse.
	byPath, owners map[string]string
}

func newCopies(planned map[string]string, openDir func() (int, error)) *copies {
	c := &copies{openDir: openDir, dir: -1, byPath: map[string]string{}, owners: map[string]string{}}
	for name, file := range planned {
		if file != "" {
			c.assign(path.Base(file), name)
		}
	}
	return c
}

// assign makes a copy the one that is shown when a path is next covered.
func (c *copies) assign(mask, name string) {
	delete(c.byPath, c.owners[mask])
	if old, found := c.byPath[name]; found {
		c.owners[old] = ""
	}
	c.byPath[name] = mask
	c.owners[mask] = name
}

func (c *copies) entry(mask string) (_ hostfs.Entry, err error) {
	if c.dir < 0 {
		c.dir, err = c.openDir()
	}
	return hostfs.Entry{Dir: c.dir, Name: mask}, err
}

// of returns a path's copy, and makes an empty one if it has none.
func (c *copies) of(name string) (mask string, err error) {
	if mask, found := c.byPath[name]; found {
		return mask, nil
	}
	c.made++
	entry, err := c.entry("mask-" + strconv.Itoa(c.made))
	if err != nil {
		return "", err
	}
	file, err := entry.Create(0o644)
	if err != nil {
		return "", err
	}
	c.assign(entry.Name, name)
	return entry.Name, file.Close()
}

// write keeps the copy's inode, which is what is mounted. It keeps its time too if nothing changes, as dev servers
// restart when a .env file does.
func (c *copies) write(mask string, content []byte) error {
	entry, err := c.entry(mask)
	if err != nil {
		return err
	}
	if old, err := entry.Read(int64(len(content))); err == nil && bytes.Equal(old, content) {
		return nil
	}
	file, err := entry.Open(unix.O_WRONLY)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Write(content); err != nil {
		return err
	}
	return file.Truncate(int64(len(content)))
}

func (c *copies) close() {
	if c.dir >= 0 {
		_ = unix.Close(c.dir)
	}
}

// Append adds text to one of the sandbox's own files, given by its path in link.OwnDir.
func (m *Masks) Append(name, text string) error {
	return m.with(func() error {
		entry, err := m.copies.entry(path.Base(name))
		if err != nil {
			return err
		}
		file, err := entry.Open(unix.O_WRONLY | unix.O_APPEND)
		if err != nil {
			return err
		}
		_, err = file.WriteString(text)
		return errors.Join(err, file.Close())
	})
}
