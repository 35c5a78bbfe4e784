// Package journal keeps the state of runs in Cordon's state directory. Each workspace has a records folder there,
// with a record for each run, the paths that runs quarantined, and the facts that runs share.
//
// Start with run.go, which finds and locks runs. record.go has the record's format, live.go writes a record, and
// redact.go keeps secrets out of it. pending.go and memory.go hold the state that protections depend on.
// docs/state.md gives the layout and the formats.
//
// No sandbox can write to a records folder, so its paths need none of the care of package hostfs.
package journal

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

const (
	// runsDir is in the state directory. Its last name is the format's version.
	runsDir = "runs/v1"
	// originsDir is in runsDir, beside the records folders.
	originsDir   = "origins"
	recordSuffix = ".json"
	// idTime is how a run's ID starts. A dash and the microseconds follow, so IDs sort by time.
	idTime = "20060102-150405"
)

// WorkspaceName names a workspace's folders in the state directory. It is stored state: changing it would orphan
// them.
func WorkspaceName(workspace string) string {
	sum := sha256.Sum256([]byte(workspace))
	return hex.EncodeToString(sum[:16])
}

// RecordsDir returns a workspace's records folder.
func RecordsDir(stateDir, workspace string) string {
	return RecordsDirNamed(stateDir, WorkspaceName(workspace))
}

// RecordsDirNamed is RecordsDir for a WorkspaceName.
func RecordsDirNamed(stateDir, name string) string { return path.Join(stateDir, runsDir, name) }

// OriginsFolder is the folder of package origin, which all workspaces share, as named from a records folder.
const OriginsFolder = "../" + originsDir

// OriginsDir returns that folder's path, or "" if recordsDir is.
func OriginsDir(recordsDir string) string {
	if recordsDir == "" {
		return ""
	}
	return Local(recordsDir).Path(OriginsFolder)
}

// RecordsDirs returns the records folders of all workspaces.
func RecordsDirs(stateDir string) (recordsDirs []string) {
	entries, _ := os.ReadDir(path.Join(stateDir, runsDir)) //nolint:forbidigo // in the state directory
	for _, entry := range entries {
		if entry.IsDir() && entry.Name() != originsDir {
			recordsDirs = append(recordsDirs, RecordsDirNamed(stateDir, entry.Name()))
		}
	}
	return recordsDirs
}

// Runs returns the runs in some records folders, newest first.
func Runs(recordsDirs ...string) (runs []Run) {
	for _, recordsDir := range recordsDirs {
		entries, _, _ := hostfs.List(recordsDir, 0)
		for _, entry := range entries {
			if id, isRecord := strings.CutSuffix(entry.Name(), recordSuffix); isRecord {
				runs = append(runs, Run{recordsDir, id})
			}
		}
	}
	slices.SortFunc(runs, func(a, b Run) int { return strings.Compare(b.ID, a.ID) })
	return runs
}

// RunsWithFiles returns the runs in a records folder whose Dir exists, in no order.
func RunsWithFiles(recordsDir string) (runs []Run) {
	entries, _, _ := hostfs.List(recordsDir, 0)
	for _, entry := range entries {
		if entry.IsDir() && strings.Trim(entry.Name(), "0123456789-") == "" {
			runs = append(runs, Run{recordsDir, entry.Name()})
		}
	}
	return runs
}

// Run says where one run's files are.
type Run struct{ RecordsDir, ID string }

// Dir is the folder of what the run saved or quarantined. Most runs have none.
func (r Run) Dir() string { return r.RecordsDir + "/" + r.ID }

// RecordFile is the path of the run's record.
func (r Run) RecordFile() string { return r.Dir() + recordSuffix }

// StateDir returns the state directory that the run is in.
func (r Run) StateDir() string { return path.Dir(path.Dir(path.Dir(r.RecordsDir))) }

// Started returns when the run began, according to its ID.
func (r Run) Started() time.Time {
	started, _ := time.Parse(idTime, r.ID[:min(len(idTime), len(r.ID))])
	micros, _ := strconv.Atoi(r.ID[min(len(idTime)+1, len(r.ID)):])
	return started.Add(time.Duration(micros) * time.Microsecond)
}

// Age returns the time since the run began.
func (r Run) Age() time.Duration { return time.Since(r.Started()) }

// IsLive reports whether the run is in progress.
func (r Run) IsLive() bool { return hostfs.IsLocked(r.RecordFile()) }

// IsBusy reports whether the run is in progress, or has work left to do.
func (r Run) IsBusy() bool { return r.IsLive() || hostfs.Lstat(r.pendingFile()).Mode != 0 }

// tryLock locks a run against other writers. It fails if the run is in progress. A run with no record needs no lock.
func (r Run) tryLock() (release func(), isLocked bool) {
	file, err := open(r.RecordFile(), os.O_RDONLY)
	if err != nil {
		return func() {}, true
	}
	if unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		_ = file.Close()
		return nil, false
	}
	return func() { _ = file.Close() }, true
}

// Await locks a run that is over. It waits up to two seconds, as init may need a moment to finish after a kill.
func (r Run) Await() (release func(), err error) {
	for range 200 {
		if release, isLocked := r.tryLock(); isLocked {
			return release, nil
		}
		time.Sleep(10 * time.Millisecond)
	}
	return nil, fmt.Errorf("run %s is still going; wait for it to end", r.ID)
}

// IfOver calls act with the run locked, unless the run is in progress or has work left to do.
func (r Run) IfOver(act func() error) (isOver bool, err error) {
	release, isLocked := r.tryLock()
	if !isLocked {
		return false, nil
	}
	defer release()
	if _, isPending := r.Pending(); isPending {
		return false, nil
	}
	return true, act()
}

// open is like os.OpenFile, but does not add the file to the runtime's poller, which costs start-up time.
func open(name string, flags int) (*os.File, error) {
	fd, err := unix.Open(name, flags|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: name, Err: err}
	}
	return os.NewFile(uintptr(fd), name), nil
}
