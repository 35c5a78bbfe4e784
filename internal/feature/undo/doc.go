// Package undo saves what a run changes, and shows it or takes it back.
//
// Whoever performs a run's writes tells a Saver of each beforehand: the guard, the applier of a
// guest's changes, or an undo. Where nobody does, a Checkpoint finds them afterwards. Both leave
// the same log, which Seal finishes. A Set reads the logs of one or more runs, for Diff, Stat and Undo.
//
// Of a repository, the log has the refs that moved and the versions of the index. Those are taken back one
// by one, as the user's own commands share their files. docs/architecture.md gives the format.
package undo
