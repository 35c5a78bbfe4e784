package journal

import (
	"errors"
	"fmt"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Aside is the run's quarantine: the folder for what may not stay in the workspace, and cannot be held either.
func (r Run) Aside() string { return r.Dir() + "/quarantine" }

// NewSlot makes a folder in the quarantine for one entry, so that no two can combine into a git directory there.
func (r Run) NewSlot() (string, error) {
	if r.RecordsDir == "" {
		return "", os.ErrNotExist
	}
	if err := os.MkdirAll(r.Aside(), 0o700); err != nil { //nolint:forbidigo // in the state directory
		return "", err
	}
	return os.MkdirTemp(r.Aside(), "")
}

// Quarantine moves a path out of the workspace, and returns where to: "" if it was absent.
func (r Run) Quarantine(name string) (moved string, err error) {
	err = hostfs.With(name, true, func(entry hostfs.Entry) error {
		info, err := entry.Stat()
		if info.Mode == 0 {
			return err
		}
		if info.Kind() == unix.S_IFDIR {
			_ = entry.Chmod(info.Mode | 0o700) // a folder must be writable to be moved
		}
		if moved, err = r.moveOut(entry); err != nil {
			// With no room in the state directory, rename it in place, to a name that no tool acts on.
			aside := "quarantined-" + r.ID + entry.Name
			moved = path.Join(path.Dir(name), aside)
			err = entry.MoveTo(entry.Sibling(aside))
		}
		return err
	})
	if err != nil && !hostfs.IsAbsent(err) && !errors.Is(err, unix.ELOOP) {
		return "", fmt.Errorf("cannot quarantine %s: %w", name, err)
	}
	return moved, nil
}

func (r Run) moveOut(entry hostfs.Entry) (string, error) {
	dir, err := r.NewSlot()
	if err != nil {
		return "", err
	}
	to := hostfs.Entry{Dir: unix.AT_FDCWD, Name: dir + "/" + entry.Name}
	if err = entry.MoveTo(to); errors.Is(err, unix.EXDEV) {
		if err = entry.CopyTo(to); err == nil {
			err = entry.RemoveAll()
		}
	}
	return to.Name, err
}
