package journal

import (
	"errors"
	"math/rand/v2"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// What is kept of the runs that have only a record. The count is for each workspace.
// A run that has files keeps its record for as long as those stay.
const (
	maxAge  = 30 * 24 * time.Hour
	maxRuns = 1000
)

func (r Run) remove() error {
	if err := hostfs.Own(r.Dir()).RemoveAll(); err != nil {
		return err
	}
	r.Settled()
	return os.Remove(r.recordFile())
}

// IfOver calls drop, unless the run is going or has a quarantine to do.
func (r Run) IfOver(drop func() error) (isOver bool, err error) {
	release, held := r.hold()
	if !held {
		return false, nil
	}
	defer release()
	if _, pending := r.Pending(); pending {
		return false, nil
	}
	return true, drop()
}

// IsBusy reports whether the run is going, or has a quarantine to do.
func (r Run) IsBusy() bool { return r.IsLive() || hostfs.Lstat(r.pendingFile()).Mode != 0 }

// Started is when the run began, by its name.
func (r Run) Started() time.Time {
	started, _ := time.Parse(idTime, r.ID[:min(len(idTime), len(r.ID))])
	micros, _ := strconv.Atoi(r.ID[min(len(idTime)+1, len(r.ID)):])
	return started.Add(time.Duration(micros) * time.Microsecond)
}

// Age is the time since then.
func (r Run) Age() time.Duration { return time.Since(r.Started()) }

// StateDir returns the state directory that the run is in.
func (r Run) StateDir() string { return path.Dir(path.Dir(path.Dir(r.RecordsDir))) }

// IsDue reports, once an hour, that it is time for a chore.
func IsDue(stateDir, chore string) bool {
	stamp := path.Join(stateDir, runsDir, chore)
	if time.Since(time.Unix(0, hostfs.Lstat(stamp).Modified)).Abs() <= time.Hour {
		return false
	}
	_ = os.WriteFile(stamp, []byte{'\n'}, 0o600) // without it, the chore is only done again
	return true
}

// Tidy drops the records that are past the bounds. Most runs skip the work: it is done hourly, and now and then between.
func (r Run) Tidy() {
	if IsDue(r.StateDir(), "pruned") {
		Prune(r.StateDir())
	} else if rand.N(100) == 0 {
		pruneRecordsDir(r.RecordsDir)
	}
}

// Prune drops the records that are past the bounds, in every workspace.
func Prune(stateDir string) {
	for _, recordsDir := range RecordsDirs(stateDir) {
		pruneRecordsDir(recordsDir)
		if len(Runs(recordsDir)) == 0 {
			_ = RemoveRecordsDir(recordsDir)
		}
	}
}

func pruneRecordsDir(recordsDir string) {
	hasFiles := map[Run]bool{}
	for _, run := range RunsWithFiles(recordsDir) {
		hasFiles[run] = true
	}
	count := 0
	for _, run := range Runs(recordsDir) {
		if hasFiles[run] {
			continue
		}
		count++
		if count > maxRuns || run.Age() > maxAge {
			_, _ = run.IfOver(run.remove)
		}
	}
}

// RunsWithFiles returns the runs on a records folder that have a Dir, in no order.
func RunsWithFiles(recordsDir string) (runs []Run) {
	entries, _, _ := hostfs.List(recordsDir, 0)
	for _, entry := range entries {
		if entry.IsDir() && strings.Trim(entry.Name(), "0123456789-") == "" {
			runs = append(runs, Run{recordsDir, entry.Name()})
		}
	}
	return runs
}

// CacheDir returns a records folder's folder of content that several runs share. Each run links what it needs.
func CacheDir(recordsDir string) string { return recordsDir + "/cache" }

// ReserveFile holds room for an undo on a full disk.
func ReserveFile(recordsDir string) string { return recordsDir + "/reserve" }

// RemoveRecordsDir drops what a workspace's runs have noted for each other, and the folder if that leaves it empty.
func RemoveRecordsDir(recordsDir string) error {
	err := forget(recordsDir)
	_, _ = os.Remove(recordsDir+"/"+listingFile), os.Remove(ReserveFile(recordsDir))
	_, _ = os.Remove(recordsDir+"/"+pendingDir), os.Remove(recordsDir) // if they are empty
	return err
}

// Starting keeps Clean away from a run that has no record yet, until done is called.
func Starting(stateDir string) (done func()) {
	const patience = time.Second // a clean holds it for a moment, unless it is frozen
	if stateDir != "" {
		if done, err := hostfs.Share(path.Join(stateDir, runsDir), patience); err == nil {
			return done
		}
	}
	return func() {}
}

// IfIdle calls take while no run in a workspace is starting, going, or has a quarantine to do. take must be quick.
func IfIdle(recordsDir string, take func() error) (isIdle bool, err error) {
	const patience = 2 * time.Second
	// Most of the records can be looked at first, so that no start waits for that.
	checked := map[Run]bool{}
	isBusy := func() bool {
		for _, run := range Runs(recordsDir) {
			if !checked[run] && run.IsBusy() {
				return true
			}
			checked[run] = hostfs.Lstat(run.recordFile()).Size > 0 // an empty one may be about to be locked
		}
		return false
	}
	if isBusy() {
		return false, nil
	}
	unlock, err := hostfs.LockWithin(path.Dir(recordsDir), patience)
	if errors.Is(err, hostfs.ErrLocked) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer unlock()
	if isBusy() {
		return false, nil
	}
	return true, take()
}

// Clean drops those of some runs that are over, and returns how many that were.
func Clean(runs []Run) (dropped int, err error) {
	for _, run := range runs {
		isOver, removeErr := run.IfOver(run.remove)
		if hostfs.IsAbsent(removeErr) {
			continue // another clean was quicker
		}
		err = errors.Join(err, removeErr)
		if isOver {
			dropped++
		}
	}
	return dropped, err
}
