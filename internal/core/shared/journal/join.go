package journal

import (
	"errors"
	"io"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Some files are shared by the runs that need them, and go with the last. Each of those runs holds a shared lock.

// Leave ends a run's part in such a file. If isDone is set and no other run has a part, the file goes.
type Leave func(isDone bool)

// joinPatience bounds the wait for another run, which holds a lock for only one system call or two.
const joinPatience = time.Second

func isBrief(waited time.Duration) bool { return waited < joinPatience }

// Join implements Files.
func (l Local) Join(name string, content func() []byte) ([]byte, Leave, error) {
	const attempts = 100 // each failure means that another run has got further
	for range attempts {
		file, err := open(l.Path(name), os.O_RDONLY)
		if hostfs.IsAbsent(err) {
			if err := l.create(name, content()); err != nil {
				return nil, nil, err
			}
			continue
		}
		if err != nil {
			return nil, nil, err
		}
		_ = hostfs.AwaitLock(int(file.Fd()), unix.LOCK_SH, isBrief) // some file systems have no locks
		data, err := io.ReadAll(file)
		if err == nil && isCurrent(file) {
			return data, func(isDone bool) { l.leave(name, file, isDone) }, nil
		}
		_ = file.Close()
	}
	return nil, nil, unix.EBUSY
}

// isCurrent is false for a file that its last run has removed since it was opened.
func isCurrent(file *os.File) bool {
	var stat unix.Stat_t
	return unix.Fstat(int(file.Fd()), &stat) == nil && stat.Nlink > 0
}

// create does nothing if another run has made the file meanwhile, as that may be the older.
func (l Local) create(name string, content []byte) error {
	folder := l.Path(path.Dir(name))
	MakeFolder(folder)
	unlock, err := hostfs.LockWithin(folder, joinPatience)
	if err != nil {
		return err
	}
	defer unlock()
	if l.Stamp(name) != (Stamp{}) {
		return nil
	}
	return l.Replace(name, content)
}

func (l Local) leave(name string, file *os.File, isDone bool) {
	err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if isDone && !errors.Is(err, unix.EWOULDBLOCK) && isCurrent(file) {
		_ = l.Remove(name)
	}
	_ = file.Close()
}
