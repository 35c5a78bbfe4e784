package journal

import (
	"math/rand/v2"
	"os"
	"path"
	"time"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// The bounds on runs that have only a record. The count is for each workspace. A run with saved or quarantined
// files keeps its record for as long as those files stay, which package undo decides.
const (
	maxAge  = 30 * 24 * time.Hour
	maxRuns = 1000
)

// Remove deletes a run's files and its record. The caller must have locked the run, as IfOver does.
func (r Run) Remove() error {
	if err := hostfs.Own(r.Dir()).RemoveAll(); err != nil {
		return err
	}
	r.ClearPending()
	return os.Remove(r.RecordFile()) //nolint:forbidigo // in the state directory
}

// IsDue reports whether a chore was last due over an hour ago, and if so restarts its hour.
func IsDue(stateDir, chore string) bool {
	stamp := path.Join(stateDir, runsDir, chore)
	if time.Since(time.Unix(0, hostfs.Lstat(stamp).Modified)).Abs() <= time.Hour {
		return false
	}
	// If this fails, the chore is only done again.
	_ = os.WriteFile(stamp, []byte{'\n'}, 0o600) //nolint:forbidigo // in the state directory
	return true
}

// Tidy deletes the records that are past the bounds. Most runs skip the work: all workspaces are pruned once an
// hour, and the run's own workspace by one run in a hundred.
func (r Run) Tidy() {
	if IsDue(r.StateDir(), "pruned") {
		pruneAll(r.StateDir())
	} else if rand.N(100) == 0 {
		pruneRecordsDir(r.RecordsDir)
	}
}

func pruneAll(stateDir string) {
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
			_, _ = run.IfOver(run.Remove)
		}
	}
}

// CacheDir is where undo keeps content that several of a workspace's runs share. Each run links what it needs.
func CacheDir(recordsDir string) string { return recordsDir + "/cache" }

// ReserveFile takes up some space, which an undo frees if the disk is full.
func ReserveFile(recordsDir string) string { return recordsDir + "/reserve" }

// RemoveRecordsDir deletes the state that a workspace's runs share, and then the records folder, if it is empty.
//
//nolint:forbidigo // in the state directory
func RemoveRecordsDir(recordsDir string) error {
	err := forget(recordsDir)
	_ = os.Remove(recordsDir + "/" + listingFile)
	_ = os.Remove(ReserveFile(recordsDir))
	// These fail unless the folders are empty, so held writes stay.
	_ = os.Remove(recordsDir + "/held")
	_ = os.Remove(recordsDir + "/" + pendingDir)
	_ = os.Remove(recordsDir)
	return err
}
