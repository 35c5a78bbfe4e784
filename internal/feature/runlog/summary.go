// Package runlog shows and deletes the records of past runs, for `cordon log`, `cordon clean` and the API.
// Package journal writes those records. Start at Summarize.
package runlog

import (
	"os"
	"time"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
)

// Summary is a run as `cordon log --json` and the API give it.
type Summary struct {
	ID        string    `json:"id"`
	Workspace string    `json:"workspace"`
	Command   []string  `json:"command"`
	Started   time.Time `json:"started"`
	Ended     time.Time `json:"ended,omitzero"`
	// Status is running, exited or killed. Only a run that exited has an exit code.
	Status       string               `json:"status"`
	ExitCode     *int                 `json:"exit_code"`
	Backend      string               `json:"backend"`
	Blocked      []journal.Block      `json:"blocked"`
	Changed      []string             `json:"changed"`
	ChangedCount int                  `json:"changed_count"`
	Warnings     []string             `json:"warnings"`
	Connections  []journal.Connection `json:"connections"`
	Undoable     bool                 `json:"undoable"`
	Undone       bool                 `json:"undone"`
	// ChangesRecorded is false if the run may have changed more than is listed.
	ChangesRecorded bool                `json:"changes_recorded"`
	Refs            []journal.RefChange `json:"refs"`
	GitNotes        []string            `json:"git_notes,omitempty"`
	HostRuns        []journal.HostRun   `json:"host_runs,omitempty"`
	Folders         []journal.Folder    `json:"folders"`
	Undoes          []string            `json:"undoes"`
	// Held lists the first of the HeldCount writes that the run left waiting, whatever has become of them since.
	Held      []journal.HeldWrite `json:"held"`
	HeldCount int                 `json:"held_count"`
	// Signatures lists the commits and tags that were signed with the user's key.
	Signatures []journal.Signature `json:"signatures,omitempty"`
}

// Summarize reads a run's record. The lists are empty and not nil, so that JSON has [] and not null.
func Summarize(run journal.Run) (Summary, error) {
	isLive := run.IsLive() // asked first, so that a run which ends just now is not taken as killed
	record, err := run.Record()
	// The first release had no Recorded field. It listed changes only under the guard, which an undoable run had.
	isEndedInFirstRelease := record.Saves == "" && !record.Ended.IsZero()
	hadGuard := record.Undoable || record.ChangedCount > 0
	summary := Summary{
		ID:              record.ID,
		Workspace:       record.Workspace,
		Command:         record.Command,
		Started:         record.Started,
		Ended:           record.Ended,
		Status:          "killed",
		Backend:         record.Backend,
		Blocked:         append([]journal.Block{}, record.Blocked...),
		Changed:         append([]string{}, record.Changed...),
		ChangedCount:    record.ChangedCount,
		Warnings:        append([]string{}, record.Warnings...),
		Connections:     append([]journal.Connection{}, record.Connections...),
		Undoable:        record.Undoable && !IsEvicted(run, record),
		Undone:          record.Undoable && IsUndone(run),
		ChangesRecorded: record.Recorded || (isEndedInFirstRelease && hadGuard),
		Refs:            append([]journal.RefChange{}, record.Refs...),
		GitNotes:        record.GitNotes,
		HostRuns:        record.HostRuns,
		Folders:         append([]journal.Folder{}, record.Folders...),
		Undoes:          append([]string{}, record.Undoes...),
		Held:            append([]journal.HeldWrite{}, record.Held...),
		HeldCount:       record.HeldCount,
		Signatures:      record.Signatures,
	}
	if !record.Ended.IsZero() {
		summary.Status = "exited"
		summary.ExitCode = &record.ExitCode
	} else if isLive {
		summary.Status = "running"
	}
	return summary, err
}

// LogFile is the path of package undo's log of what the run changed.
func LogFile(run journal.Run) string { return run.Dir() + "/changes" }

// IsEvicted reports whether the files that a run saved have been deleted to make room.
func IsEvicted(run journal.Run, record journal.Record) bool {
	hadSaved := record.Saved || (record.Saves == "" && record.Undoable && record.ChangedCount > 0)
	return hadSaved && hostfs.Lstat(LogFile(run)).Mode == 0
}

// undoneMark is an empty file, for which even a full disk has room.
func undoneMark(run journal.Run) string { return run.Dir() + "/undone" }

// IsUndone reports whether an undo has restored as much of the run as can be restored.
func IsUndone(run journal.Run) bool { return hostfs.Lstat(undoneMark(run)).Mode != 0 }

// MarkUndone makes IsUndone true, unless the run has no files.
func MarkUndone(run journal.Run) error {
	if IsUndone(run) || hostfs.Lstat(run.Dir()).Mode == 0 {
		return nil
	}
	return os.WriteFile(undoneMark(run), nil, 0o600) //nolint:forbidigo // in the state directory
}

// ClearUndone makes IsUndone false.
func ClearUndone(run journal.Run) error {
	return os.RemoveAll(undoneMark(run)) //nolint:forbidigo // in the state directory
}
