package warm

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// storeDir is in the state directory. Its last name is the format's version.
const storeDir = "warm/v1"

// Each sandbox has a record and a socket. Its process holds a lock on the record, so
// that the kernel can tell whether the process is alive, and what its PID is.
const (
	recordSuffix = ".json"
	socketSuffix = ".sock"
)

// What can be wrong with a name. Each text continues "the sandbox NAME".
var (
	ErrAbsent   = errors.New("is not up; `cordon up` starts one, and `cordon ps` lists them")
	ErrExists   = errors.New("is up already; end it with `cordon down`, or choose another name")
	ErrOutdated = errors.New("was started by another version of Cordon; run `cordon down` and `cordon up` for it")
)

// Record describes a sandbox that is up.
type Record struct {
	Name      string    `json:"name"`
	PID       int       `json:"pid"`
	Workspace string    `json:"workspace"`
	Started   time.Time `json:"started"`
	// IdleSeconds is how long it lasts with no command.
	IdleSeconds float64 `json:"idle_seconds"`
	// Build tells one binary from another, as the link has no versions.
	Build string `json:"build,omitempty"`
}

// Store is one user's warm sandboxes.
type Store struct{ dir string }

// Open makes nothing yet.
func Open(host config.Host) (Store, error) {
	if layout.InsideSandbox() {
		return Store{}, errors.New("warm sandboxes cannot be reached from inside a sandbox; run this outside")
	}
	if host.StateDir() == "" {
		return Store{}, errors.New("set HOME or XDG_STATE_HOME to say where warm sandboxes are kept")
	}
	return Store{hostfs.Resolve(path.Join(host.StateDir(), storeDir)).Path}, nil
}

// CheckName is for a name that a user gave.
func CheckName(name string) error {
	if policy.CheckName(name) != nil || len(name) > 64 {
		return fmt.Errorf("%q is not a name; use up to 64 letters, digits, _, - and dots, "+
			"and start with neither of the last two", name)
	}
	return nil
}

func nameError(name string, problem error) error {
	return fmt.Errorf("the sandbox %s %w", name, problem)
}

// buildID hashes the start of the binary, which holds the linker's ID of it.
func buildID() string {
	var start [16 << 10]byte
	if file, err := os.Open(initproc.Running()); err == nil { //nolint:forbidigo // this is the running binary
		_, _ = file.Read(start[:])
		_ = file.Close()
	}
	return fmt.Sprintf("%x", sha256.Sum256(start[:]))
}

func wholeFile() *syscall.Flock_t { return &syscall.Flock_t{Type: syscall.F_WRLCK} }

// find must not be called by the sandbox's own process: closing the file would release that process's lock.
func (s Store) find(name string) (record Record, err error) {
	file, err := hostfs.OpenRegular(path.Join(s.dir, name+recordSuffix))
	if hostfs.IsAbsent(err) {
		return record, nameError(name, ErrAbsent)
	}
	if err != nil {
		return record, err
	}
	defer file.Close()
	lock := wholeFile()
	if err := syscall.FcntlFlock(file.Fd(), syscall.F_GETLK, lock); err != nil {
		return record, err
	}
	if lock.Type == syscall.F_UNLCK {
		return record, nameError(name, ErrAbsent)
	}
	err = json.NewDecoder(io.LimitReader(file, 1<<20)).Decode(&record)
	record.Name = name
	record.PID = int(lock.Pid)
	return record, err
}

// remove frees a name.
//
//nolint:forbidigo // the store is in Cordon's state directory
func (s Store) remove(name string) {
	_ = os.Remove(path.Join(s.dir, name+socketSuffix))
	_ = os.Remove(path.Join(s.dir, name+recordSuffix))
}

// removeDead removes the files of sandboxes that have crashed. The folder must be locked.
func (s Store) removeDead() (alive []Record) {
	entries, _, _ := hostfs.List(s.dir, 0)
	for _, entry := range entries {
		name := strings.TrimSuffix(entry.Name(), path.Ext(entry.Name()))
		if record, err := s.find(name); errors.Is(err, ErrAbsent) {
			_ = os.Remove(path.Join(s.dir, entry.Name())) //nolint:forbidigo // it is in Cordon's state directory
		} else if err == nil && entry.Name() == name+recordSuffix {
			alive = append(alive, record)
		}
	}
	return alive
}

// List returns the sandboxes that are up, by name.
func (s Store) List() ([]Record, error) {
	if !hostfs.Resolve(s.dir).Exists {
		return nil, nil
	}
	unlock, err := hostfs.Lock(s.dir)
	if err != nil {
		return nil, err
	}
	defer unlock()
	alive := s.removeDead()
	slices.SortFunc(alive, func(a, b Record) int { return cmp.Compare(a.Name, b.Name) })
	return alive, nil
}

// Stop returns when the sandbox has gone, with all that ran in it.
func (s Store) Stop(name string) error {
	const patience = 10 * time.Second
	defer func() { _, _ = s.List() }()
	record, err := s.find(name)
	if record.PID <= 0 {
		return cmp.Or(err, nameError(name, errors.New("belongs to another container; end it there")))
	}
	// A sandbox gives up its name before it has ended, so the lock is watched through an open file.
	file, err := hostfs.OpenRegular(path.Join(s.dir, name+recordSuffix))
	if err != nil {
		return nameError(name, ErrAbsent)
	}
	defer file.Close()
	lockOwner := func() int {
		lock := wholeFile()
		if syscall.FcntlFlock(file.Fd(), syscall.F_GETLK, lock) != nil || lock.Type == syscall.F_UNLCK {
			return 0
		}
		return int(lock.Pid)
	}
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		if pid := lockOwner(); pid > 0 {
			_ = syscall.Kill(pid, signal)
		}
		for start := time.Now(); time.Since(start) < patience; time.Sleep(2 * time.Millisecond) {
			if lockOwner() == 0 {
				return nil
			}
		}
	}
	return nameError(name, errors.New("does not end, though it was killed"))
}
