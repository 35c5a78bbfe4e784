package seccomp

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_AARCH64

var archCalls []uint32

// plainChowns take a file, a user and a group.
var plainChowns = []uint32{unix.SYS_FCHOWN}
