// Package transfer copies a plan's files to a sandbox that shares none with the host, and brings its changes back.
// Nothing that comes back is trusted: the sandbox's kernel may be the attacker's.
//
// Original is the host's end, and Copy the sandbox's. A round trip reads in this order:
//
//   - send.go: Original.Send writes records (record.go) for the paths that travel (places.go).
//   - copy.go: Copy.Receive makes the files, and Copy.SendChangesAt later writes what differs.
//   - collect.go: Original.Collect spools the changes, and checks that a command could have made them.
//   - plan.go: the changes become steps in a safe order, stored as an intent (intent.go) that survives a crash.
//   - apply.go: each step is put to protect.Decide (judge.go), and then taken, held, or refused (report.go).
package transfer
