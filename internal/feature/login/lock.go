package login

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

const (
	// byFolder is the way of npm's proper-lockfile: a folder, whose time its holder keeps fresh.
	byFolder = "mkdir"
	byFlock  = "flock"

	// staleAfter is the age at which a folder's holder counts as dead. No known agent allows itself longer.
	staleAfter   = time.Minute
	touchEvery   = 2 * time.Second
	lockPatience = staleAfter + 15*time.Second
)

// lockAll takes locks in their order. A path may name the login's {file}, the real path of its {folder}, and 16 digits
// of the SHA-256 of its name in the file, as {name_hash}.
func (l *Login) lockAll(locks []string) (unlock func(), err error) {
	names := map[string]string{
		"file": l.file, "folder": hostfs.Resolve(path.Dir(l.file)).Path,
		"name_hash": digest([]byte(strings.Join(l.at, ".")))[:16],
	}
	var held []func()
	unlock = func() {
		for _, release := range slices.Backward(held) {
			release()
		}
	}
	for _, lock := range locks {
		how, template, _ := strings.Cut(lock, " ")
		at := fill(template, func(name string) string { return names[name] })
		take := lockFolder
		if how == byFlock {
			take = lockFile
		}
		release, err := take(at)
		if err != nil {
			unlock()
			return nil, fmt.Errorf("cannot lock %s: %w", at, err)
		}
		held = append(held, release)
	}
	return unlock, nil
}

func lockFile(name string) (unlock func(), err error) {
	fd, err := unix.Open(name, unix.O_RDWR|unix.O_CREAT|unix.O_CLOEXEC|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	err = hostfs.AwaitLock(fd, unix.LOCK_EX, func(waited time.Duration) bool { return waited < lockPatience })
	if err != nil {
		unix.Close(fd)
		return nil, err
	}
	return func() { unix.Close(fd) }, nil
}

func lockFolder(name string) (unlock func(), err error) {
	for start := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		if err = unix.Mkdir(name, 0o700); !errors.Is(err, unix.EEXIST) {
			break
		}
		if time.Since(start) > lockPatience {
			return nil, hostfs.ErrLocked
		}
		if info := hostfs.Lstat(name); info.Mode != 0 && time.Since(time.Unix(0, info.Modified)) > staleAfter {
			_ = unix.Rmdir(name)
		}
	}
	if err != nil {
		return nil, err
	}
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case now := <-time.After(touchEvery):
				_ = os.Chtimes(name, now, now)
			case <-stop:
				return
			}
		}
	}()
	return func() {
		close(stop)
		<-stopped
		_ = unix.Rmdir(name)
	}, nil
}
