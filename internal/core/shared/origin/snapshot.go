package origin

import (
	"errors"
	"io"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
)

// Repo is one repository as the Ledger knows it. It is not safe for concurrent use.
type Repo struct {
	ledger   *Ledger
	dir      string
	identity string

	// isWatched is set from Watch until Claim. state is then what the snapshot holds.
	isWatched bool
	state
	// snapshot is open and has a shared lock for that time, unless the Ledger has no folder.
	snapshot *os.File

	git     *gitrepo.Repo // nil until it is needed
	history *history      // nil until it is needed
}

// Repo returns the repository that has a common directory, whose hostfs.Identity is given. It reads nothing yet.
func (l *Ledger) Repo(commonDir, identity string) *Repo {
	return &Repo{ledger: l, dir: commonDir, identity: identity}
}

// Dir returns the common directory.
func (r *Repo) Dir() string { return r.dir }

// SetDir follows a rename of the common directory.
func (r *Repo) SetDir(commonDir string) {
	if commonDir != r.dir {
		r.dir = commonDir
		r.dropCaches()
	}
}

func (r *Repo) objects() *gitrepo.Repo {
	if r.git == nil {
		r.git = gitrepo.Open(r.dir)
	}
	return r.git
}

func (r *Repo) dropCaches() {
	if r.git != nil {
		r.git.Close()
	}
	r.git, r.history = nil, nil
}

func (r *Repo) snapshotFile() string { return r.ledger.dir + "/snapshot-" + r.identity }

// hostTips returns the tips of all that is not yet to be claimed.
func (r *Repo) hostTips() []string {
	if r.isWatched {
		return r.tips
	}
	// In this order: a snapshot is made before the refs change, and goes only after the claim.
	tips := r.liveRefs().tips
	if r.ledger.dir == "" {
		return tips
	}
	data, err := os.ReadFile(r.snapshotFile()) //nolint:forbidigo // in the state directory
	if errors.Is(err, os.ErrNotExist) {
		return tips
	}
	return parseState(data).tips
}

// IsWatched reports whether Claim has work to do.
func (r *Repo) IsWatched() bool { return r.isWatched }

// Watch must succeed before a sandbox may change the repository's refs.
func (r *Repo) Watch() error {
	if r.isWatched {
		return nil
	}
	return r.watch(r.liveState)
}

// WatchNew is Watch for a folder that a sandbox has just made a repository. Nothing in it is the host's.
func (r *Repo) WatchNew() error {
	r.Abandon()
	return r.watch(func() state { return state{} })
}

// lockPatience bounds the wait for another run, which holds a lock for only one system call or two.
const lockPatience = time.Second

func isBrief(waited time.Duration) bool { return waited < lockPatience }

// watch joins the snapshot of another run, going or killed, or else makes one.
func (r *Repo) watch(read func() state) error {
	r.dropCaches()
	if r.ledger.dir == "" {
		r.isWatched, r.state = true, read()
		return nil
	}
	const attempts = 100 // each failure means that another run has got further
	for range attempts {
		file, err := os.Open(r.snapshotFile()) //nolint:forbidigo // in the state directory
		if errors.Is(err, os.ErrNotExist) {
			if err := r.createSnapshot(read()); err != nil {
				return err
			}
			continue
		}
		if err != nil {
			return err
		}
		_ = hostfs.AwaitLock(int(file.Fd()), unix.LOCK_SH, isBrief) // some file systems have no locks
		data, err := io.ReadAll(file)
		if err == nil && isCurrent(file) {
			r.isWatched, r.state, r.snapshot = true, parseState(data), file
			return nil
		}
		_ = file.Close()
	}
	return unix.EBUSY
}

// isCurrent is false for a snapshot that its last run has released since it was opened.
func isCurrent(snapshot *os.File) bool {
	var stat unix.Stat_t
	return unix.Fstat(int(snapshot.Fd()), &stat) == nil && stat.Nlink > 0
}

// createSnapshot does nothing if another run has made one meanwhile, as that may be the older.
func (r *Repo) createSnapshot(s state) error {
	journal.MakeFolder(r.ledger.dir)
	unlock, err := hostfs.LockWithin(r.ledger.dir, lockPatience)
	if err != nil {
		return err
	}
	defer unlock()
	if hostfs.Lstat(r.snapshotFile()).Mode != 0 {
		return nil
	}
	return journal.ReplaceLines(r.snapshotFile(), s.lines())
}

// leave ends this run's part in the snapshot. If isDone is set and no other run has a part, the snapshot goes.
func (r *Repo) leave(isDone bool) {
	if r.snapshot != nil {
		err := unix.Flock(int(r.snapshot.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if isDone && !errors.Is(err, unix.EWOULDBLOCK) && isCurrent(r.snapshot) {
			_ = os.Remove(r.snapshotFile()) //nolint:forbidigo // in the state directory
		}
		_ = r.snapshot.Close()
	}
	r.isWatched, r.state, r.snapshot = false, state{}, nil
	r.dropCaches()
}

// Abandon drops the snapshot of a repository that has been deleted, or is being made anew.
func (r *Repo) Abandon() {
	if r.ledger.dir != "" {
		_ = os.Remove(r.snapshotFile()) //nolint:forbidigo // in the state directory
	}
	r.leave(false)
}

// Survivors says whether processes of the sandbox may still be running.
type Survivors bool

// The values of Survivors.
const (
	NoneSurvive Survivors = false
	SomeSurvive Survivors = true
)

// canChangeUnseen reports whether a ref could still be changed by a write that names no path of the repository:
// through another hard link, or through a descriptor that is still open.
func (r *Repo) canChangeUnseen(survivors Survivors) bool {
	return slices.ContainsFunc(gitrepo.RefFiles(r.dir), func(name string) bool {
		return hostfs.Lstat(name).Links > 1 || (bool(survivors) && hostfs.HasWriter(name))
	})
}
