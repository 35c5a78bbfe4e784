package undo

import (
	"errors"

	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
)

// Recording makes a run of the changes that Cordon itself makes in a workspace, so that they can be undone.
type Recording struct {
	record    *journal.Live
	saver     *Saver
	workspace string
}

// Record begins a Recording. End must follow.
func Record(recordsDir, workspace string, command []string) (*Recording, error) {
	start := journal.Record{Workspace: workspace, Command: command, Undoable: true, Saves: journal.SavesAll}
	record, err := journal.Begin(recordsDir, start, journal.NewRedactor(nil, nil))
	if err != nil {
		return nil, err
	}
	return &Recording{record, NewSaver(record.Run, Scope{Workspace: workspace, All: true}), workspace}, nil
}

// Change saves what is at a real path, and then calls act. If it cannot save, nothing changes.
func (r *Recording) Change(name string, how Act, act func(hostfs.Entry) error) error {
	info, err := hostfs.Look(name)
	if err != nil {
		return err
	}
	err = r.saver.Before(name, info, how)
	if err == nil {
		err = hostfs.With(name, true, act)
	}
	r.saver.After(err != nil)
	return err
}

// Release notes a write that is about to leave the workspace's store. An undo of the Recording holds it again.
func (r *Recording) Release(write *held.Write) error { return release(r.record.Run, write) }

// IsOtherAndLive reports whether a run is in progress, and is not this Recording.
func (r *Recording) IsOtherAndLive(run journal.Run) bool {
	return run.ID != r.record.ID && run.IsLive()
}

// End returns the run's ID, or "" if nothing has changed.
func (r *Recording) End(exitCode int) (run string, err error) {
	r.saver.Close()
	var result Result
	if HasLog(r.record.Run) {
		result, err = r.saver.sealNow(r.workspace)
	}
	if !result.Saved && err == nil {
		r.record.Discard()
		return "", nil
	}
	end := journal.Record{ExitCode: exitCode, Recorded: true, Saved: true, GitNotes: result.GitNotes}
	end.Changed, end.Folders = Arrange(result.Changed, r.workspace)
	return r.record.ID, errors.Join(err, r.record.End(end))
}
