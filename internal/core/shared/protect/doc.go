// Package protect decides whether a write lands, is held for review, or is refused.
//
// Rules.Decide, in decide.go, is the one place where a write is judged. The write guard, the sweep, the transfer from a
// remote sandbox and the library's file API all call it. Seatbelt cannot, so its patterns are made from the same
// tables. internal/test/verdicts lists what each of them makes of the same writes.
//
// Read on in this order:
//
//   - write.go: the question and the answer.
//   - class.go and classify.go: how a path gets its class, from its names and from the plan's rules.
//   - discover.go: how the paths are found that only a link or a git config makes protected.
//   - content.go, remove.go and hold.go: whether a finished file or a deletion lands, or is held.
//   - repos.go: how what a command commits or stages is noted as its own. objects.go: how forged objects are found.
//   - gitdir.go, config.go and index.go: what makes a git directory, and what its files may hold.
//   - remote.go, address.go and push.go: remotes, and where a bare push goes.
//   - gitstate.go and sequencer.go: other work trees, and stopped rebases. gitnotes.go: the same without a guard.
//   - disguised.go: the files that a command sees with placeholders for their secrets. written.go: which need none.
//   - tree.go: which work tree's branches may be checked out at a protected path.
//   - sweep.go: the walks before and after a run that has no guard.
package protect
