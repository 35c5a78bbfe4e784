// Package undo saves what a run changes, and later shows those changes or takes them back.
//
// # Saving
//
// Whoever performs a run's writes tells a Saver about each write beforehand: the write guard, the host as it applies
// a remote sandbox's changes, or an undo. Where nobody sees the writes, a Checkpoint saves everything before the run,
// and finds the changes afterwards. Both produce the same log, which Seal finishes. Read changelog.go, saver.go,
// content.go, settle.go and seal.go, and then checkpoint.go.
//
// # Taking back
//
// A Set joins the logs of one or more runs, for Diff, Stat and Undo. Read set.go, undo.go, plan.go and restore.go.
// Two rules hold throughout. An undo leaves a path alone if somebody has changed it since the run. And an undo
// throws nothing away: it is a run itself, and saves whatever it replaces.
//
// # Git
//
// The user's own git commands share files such as the index and packed-refs with the run. So the log has the refs
// that moved and the versions of the index, and an undo takes back single refs and staged paths, not those files.
// Read repo.go, watch.go and restorerepo.go.
//
// # Held writes
//
// An undo drops the writes that its runs left waiting for review, and keeps git's skip-worktree bits right. Read
// held.go and marks.go. A review makes its own changes through a Recording.
//
// # Terms
//
//   - span: a stretch of time in which only the run changed a path, with the path's state before and after.
//   - result: the state in which the run left a path. To settle a path is to log its result.
//   - slot: the name of a file in the run's saved/ folder, which holds old content.
//   - derived folder: a dependency or build folder. What it holds is saved only with --undoable.
//   - outside edit: a change by anyone but the run, usually by the user.
//
// docs/state.md gives the log's format.
package undo
