// Package scratch gives a run a temporary folder on the host. The folder is locked while it is in use, so that a
// later run can remove it if this one is killed. Start with Make.
package scratch

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// scratchDir is in the state directory, and its last name is the format's version. All names are short,
// as the path of a socket must be.
const scratchDir = "tmp/v1"

// Folder is locked for as long as it is in use.
type Folder struct {
	// Path is a real path.
	Path string
	lock int
}

// Make makes a folder. It first removes the folders of runs that were killed.
func Make(stateDir string) (*Folder, error) {
	if stateDir == "" {
		return nil, errors.New("this backend needs a state directory; set HOME or XDG_STATE_HOME")
	}
	parent := hostfs.Resolve(path.Join(stateDir, scratchDir)).Path
	unlock, err := hostfs.Lock(parent)
	if err != nil {
		return nil, fmt.Errorf("cannot make %w; set XDG_STATE_HOME to a folder that you can write to", err)
	}
	defer unlock()
	entries, _, _ := hostfs.List(parent, 0)
	for _, entry := range entries {
		if abandoned, err := claim(path.Join(parent, entry.Name())); err == nil {
			abandoned.Remove()
		}
	}
	for {
		// On macOS a process may outlive its run, and keeps its rights by path. So no name is soon used again.
		name := path.Join(parent, strings.ToLower(rand.Text()[:5]))
		err := os.Mkdir(name, 0o700) //nolint:forbidigo // it is in Cordon's state directory
		if err == nil {
			return claim(name)
		}
		if !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
	}
}

// Temporary is like Make, for a probe, which must leave nothing in the state directory.
func Temporary() (*Folder, error) {
	name, err := os.MkdirTemp("", "cordon-")
	if err != nil {
		return nil, err
	}
	return claim(hostfs.Resolve(name).Path)
}

func claim(name string) (*Folder, error) {
	fd, err := unix.Open(name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err = unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB); err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	return &Folder{name, fd}, nil
}

// Remove does nothing to a nil Folder.
func (f *Folder) Remove() {
	if f != nil {
		_ = hostfs.RemoveAll(f.Path) // the next run tries again
		_ = unix.Close(f.lock)
	}
}

// Example returns a path such as Make would.
func Example(stateDir string) string {
	return hostfs.Resolve(path.Join("/", stateDir, scratchDir, "0")).Path
}

// Folders implements supervisor.Scratch.
type Folders struct{}

// Make calls the package's Make.
func (Folders) Make(stateDir string) (dir string, remove func(), err error) {
	folder, err := Make(stateDir)
	if err != nil {
		return "", nil, err
	}
	return folder.Path, folder.Remove, nil
}

// Example calls the package's Example.
func (Folders) Example(stateDir string) string { return Example(stateDir) }
