// Package runlog shows and deletes the records of past runs, for `cordon log`, `cordon clean` and the API.
// Package journal writes those records. Start at Summarize.
package runlog

import "github.com/cordon/cordon/internal/core/shared/journal"

// Summary is a run as `cordon log --json` and the API give it.
type Summary = journal.Summary

// Summarize reads a run's record.
func Summarize(run journal.Run) (Summary, error) { return run.Summary() }
