package origin

import (
	"slices"
	"strings"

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
	// leaveSnapshot is set for that time too, unless the Ledger has no files. So is the time of the snapshot.
	leaveSnapshot journal.Leave
	snapshotTime  int64

	// These are nil until they are needed.
	git                *gitrepo.Repo
	history, unstashed *history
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
	r.git, r.history, r.unstashed = nil, nil, nil
}

const snapshotPrefix = journal.OriginsFolder + "/snapshot-"

func (r *Repo) snapshotFile() string { return snapshotPrefix + r.identity }

// IsSnapshot reports whether a name is that of a snapshot, as journal.Files has it.
func IsSnapshot(name string) bool {
	identity, hasPrefix := strings.CutPrefix(name, snapshotPrefix)
	return hasPrefix && identity != "" && strings.Trim(identity, "0123456789@.-") == ""
}

// CleanSnapshot returns what can be read of a snapshot that may be anything.
func CleanSnapshot(data []byte) []byte { return parseState(data).lines() }

// hostTips returns the tips of all that is not yet to be claimed.
func (r *Repo) hostTips() []string {
	if r.isWatched {
		return r.tips
	}
	// In this order: a snapshot is made before the refs change, and goes only after the claim.
	tips := r.liveRefs().tips
	if r.ledger.files == nil {
		return tips
	}
	data, err := r.ledger.files.Read(r.snapshotFile(), 0)
	if hostfs.IsAbsent(err) {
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

// watch joins the snapshot of another run, going or killed, or else makes one.
func (r *Repo) watch(read func() state) error {
	r.dropCaches()
	files := r.ledger.files
	if files == nil {
		r.isWatched, r.state = true, read()
		return nil
	}
	data, leave, err := files.Join(r.snapshotFile(), func() []byte { return read().lines() })
	if err != nil {
		return err
	}
	r.isWatched, r.state = true, parseState(data)
	r.leaveSnapshot, r.snapshotTime = leave, files.Stamp(r.snapshotFile()).Changed
	return nil
}

// leave ends this run's part in the snapshot. If isDone is set and no other run has a part, the snapshot goes.
func (r *Repo) leave(isDone bool) {
	if r.leaveSnapshot != nil {
		r.leaveSnapshot(isDone)
	}
	r.isWatched, r.state = false, state{}
	r.leaveSnapshot, r.snapshotTime = nil, 0
	r.dropCaches()
}

// Abandon drops the snapshot of a repository that has been deleted, or is being made anew.
func (r *Repo) Abandon() {
	if r.ledger.files != nil {
		_ = r.ledger.files.Remove(r.snapshotFile())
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
