package seccomp

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestGuardGetsExactlyTheRefusedNamespaces(t *testing.T) {
	alone, guarded := compiled(t, Command(Options{})), compiled(t, Command(Options{Guarded: NamespaceCalls()}))
	for _, call := range []uint32{unix.SYS_CLONE, unix.SYS_UNSHARE} {
		for bit := range 64 {
			args := [6]uint64{1 << bit}
			want := alone(auditArch, call, args)
			if want != unix.SECCOMP_RET_ALLOW {
				want = unix.SECCOMP_RET_USER_NOTIF
			}
			if got := guarded(auditArch, call, args); got != want {
				t.Errorf("call %d with bit %d: got %#x, want %#x", call, bit, got, want)
			}
		}
	}
	listen := [6]uint64{unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER}
	if got := guarded(auditArch, unix.SYS_SECCOMP, listen); got != unix.SECCOMP_RET_ERRNO|uint32(unix.EBUSY) {
		t.Errorf("a second listener gets %#x", got)
	}
}
