// Package guard is the write guard, which runs in init. Landlock refuses the command every write to a guarded place,
// seccomp hands the command's mutating system calls to init, and the guard performs the allowed ones itself, on its
// own copy of the arguments. It also serves bind, connect and exec: it points connections that would leave the sandbox
// at the gateway, keeps the host's Unix sockets out of reach, and applies the command rules.
//
// Two rules keep this safe from races:
//
//   - Calls are served one at a time, under a lock that all runs in the workspace share. So no command can move a
//     file between the verdict and the act.
//   - A call goes back to the kernel (notify.ErrContinue) only where Landlock would refuse it if another thread
//     swapped its arguments. Exec is the exception, which is why command rules are no wall.
//
// Start at Guard.serve, which dispatches a call. Then follow a write: files.mkdir has the resolver turn the path into
// a Place, the judge asks protect.Decide, and the writer saves the old state and acts. A protected file takes a
// longer way: staging collects its content, and versions installs or holds that. For a connection, start at
// sockets.connect. Optional code comes in through Features.
package guard
