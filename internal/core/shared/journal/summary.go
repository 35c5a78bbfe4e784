package journal

import (
	"os"
	"time"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Summary is a run as `cordon log --json` and the API give it.
type Summary struct {
	ID        string    `json:"id"`
	Workspace string    `json:"workspace"`
	Command   []string  `json:"command"`
	Started   time.Time `json:"started"`
	Ended     time.Time `json:"ended,omitzero"`
	// Status is running, exited or killed. Only a run that exited has an exit code.
	Status       string       `json:"status"`
	ExitCode     *int         `json:"exit_code"`
	Backend      string       `json:"backend"`
	Blocked      []Block      `json:"blocked"`
	Changed      []string     `json:"changed"`
	ChangedCount int          `json:"changed_count"`
	Warnings     []string     `json:"warnings"`
	Connections  []Connection `json:"connections"`
	Undoable     bool         `json:"undoable"`
	Undone       bool         `json:"undone"`
	// ChangesRecorded is false if the run may have changed more than is listed.
	ChangesRecorded bool        `json:"changes_recorded"`
	Refs            []RefChange `json:"refs"`
	GitNotes        []string    `json:"git_notes,omitempty"`
	Folders         []Folder    `json:"folders"`
	Undoes          []string    `json:"undoes"`
}

// Summary reads the run's record.
func (r Run) Summary() (Summary, error) {
	isLive := r.IsLive()
	record, err := r.Record()
	summary := Summary{
		ID: record.ID, Workspace: record.Workspace, Command: record.Command, Started: record.Started,
		Ended: record.Ended, Status: "killed",
		Backend: record.Backend, Blocked: append([]Block{}, record.Blocked...),
		Changed:      append([]string{}, record.Changed...),
		ChangedCount: record.ChangedCount, Warnings: append([]string{}, record.Warnings...),
		Connections: append([]Connection{}, record.Connections...),
		Undoable:    record.Undoable && !r.IsEvicted(record), Undone: record.Undoable && r.IsUndone(),
		// The first release listed changes only under the guard, which an undoable run had.
		ChangesRecorded: record.Recorded || (record.Saves == "" && !record.Ended.IsZero() && (record.Undoable || record.ChangedCount > 0)),
		Refs:            append([]RefChange{}, record.Refs...), Folders: append([]Folder{}, record.Folders...),
		Undoes: append([]string{}, record.Undoes...), GitNotes: record.GitNotes,
	}
	if !record.Ended.IsZero() {
		summary.Status, summary.ExitCode = "exited", &record.ExitCode
	} else if isLive {
		summary.Status = "running"
	}
	return summary, err
}

// LogFile is package undo's list of what the run changed.
func (r Run) LogFile() string { return r.Dir() + "/changes" }

// IsEvicted reports whether what the run saved has been dropped to make room.
func (r Run) IsEvicted(record Record) bool {
	hadSaved := record.Saved || (record.Saves == "" && record.Undoable && record.ChangedCount > 0)
	return hadSaved && hostfs.Lstat(r.LogFile()).Mode == 0
}

func (r Run) undoneMark() string { return r.Dir() + "/undone" }

// IsUndone reports whether an undo has restored all of the run that can be.
func (r Run) IsUndone() bool { return hostfs.Lstat(r.undoneMark()).Mode != 0 }

// MarkUndone sets or clears that. The mark is an empty file, for which even a full disk has room.
func (r Run) MarkUndone(isUndone bool) error {
	if !isUndone {
		return os.RemoveAll(r.undoneMark())
	}
	if r.IsUndone() || hostfs.Lstat(r.Dir()).Mode == 0 {
		return nil
	}
	return os.WriteFile(r.undoneMark(), nil, 0o600)
}
