// Package guard is the write guard. Landlock refuses the command every write to
// a guarded place, seccomp hands its mutating calls to init, and init performs
// the allowed ones on its own copy of the arguments.
//
// Two things make that safe from races. Calls are served one at a time, under a
// lock that all runs in the workspace share, so nothing that a command can move
// moves between the verdict and the act. And a call goes back to the kernel only
// where Landlock would refuse it if its arguments were swapped.
//
// The guard also serves connect: it points connections that would leave the
// sandbox at the gateway, and keeps the host's Unix sockets out of reach. Under command
// rules it judges each exec.
package guard
