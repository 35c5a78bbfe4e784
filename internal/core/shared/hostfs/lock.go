package hostfs

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// ErrLocked is the error of a wait for a lock that was given up.
var ErrLocked = errors.New("another process holds its lock, and may be stopped")

// Lock waits for an exclusive lock on one of Cordon's own folders, which it makes if need be.
func Lock(dir string) (unlock func(), err error) { return LockWithin(dir, 0) }

// LockWithin is Lock, but waits no longer than patience, unless that is 0.
func LockWithin(dir string, patience time.Duration) (unlock func(), err error) {
	return lock(dir, unix.LOCK_EX, patience)
}

// Share is LockWithin for a shared lock.
func Share(dir string, patience time.Duration) (unlock func(), err error) {
	return lock(dir, unix.LOCK_SH, patience)
}

func lock(dir string, how int, patience time.Duration) (unlock func(), err error) {
	const flags = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC
	fd, err := unix.Open(dir, flags, 0)
	if errors.Is(err, unix.ENOENT) {
		if err := MakeDir(Resolve(dir).Path, 0o700); err != nil {
			return nil, err
		}
		fd, err = unix.Open(dir, flags, 0)
	}
	if err != nil {
		return nil, describe(dir, err)
	}
	err = AwaitLock(fd, how, func(waited time.Duration) bool { return patience == 0 || waited < patience })
	if err != nil {
		_ = unix.Close(fd)
		return nil, describe(dir, err)
	}
	return func() {
		// Closing would not be enough: a child that has yet to exec may share the descriptor.
		_ = unix.Flock(fd, unix.LOCK_UN)
		_ = unix.Close(fd)
	}, nil
}

// AwaitLock calls flock until it succeeds, or until keepWaiting returns false. It polls, as a wait in the kernel cannot
// be cancelled, and the process that holds the lock may be stopped.
func AwaitLock(fd, how int, keepWaiting func(waited time.Duration) bool) error {
	const firstPause, longestPause = 20 * time.Microsecond, 5 * time.Millisecond
	for start := time.Now(); ; {
		err := unix.Flock(fd, how|unix.LOCK_NB)
		if !errors.Is(err, unix.EWOULDBLOCK) && !errors.Is(err, unix.EINTR) {
			return err
		}
		waited := time.Since(start)
		if !keepWaiting(waited) {
			return ErrLocked
		}
		// The runtime's own sleep would last a millisecond, in which the guard could serve many calls.
		pause := unix.NsecToTimeval(int64(min(firstPause+waited/8, longestPause)))
		_, _ = unix.Select(0, nil, nil, nil, &pause)
	}
}

// IsLocked reports whether a process holds an exclusive lock on one of Cordon's own files.
// It tests with a shared lock, so that two callers do not take each other for the holder.
func IsLocked(name string) bool {
	fd, err := unix.Open(name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	return unix.Flock(fd, unix.LOCK_SH|unix.LOCK_NB) != nil
}
