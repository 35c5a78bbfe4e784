package forkinit

import (
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

func TestNumbersAreTheKernels(t *testing.T) {
	for i, pair := range [][2]uintptr{
		{capDACReadSearch, unix.CAP_DAC_READ_SEARCH},
		{capSetPCap, unix.CAP_SETPCAP},
		{capNetBindService, unix.CAP_NET_BIND_SERVICE},
		{capNetAdmin, unix.CAP_NET_ADMIN},
		{capSysPtrace, unix.CAP_SYS_PTRACE},
		{capSysAdmin, unix.CAP_SYS_ADMIN},
		{capabilityVersion3, unix.LINUX_CAPABILITY_VERSION_3},
		{prCapAmbient, unix.PR_CAP_AMBIENT},
		{prCapAmbientRaise, unix.PR_CAP_AMBIENT_RAISE},
		{sysMemfdCreate, unix.SYS_MEMFD_CREATE},
		{memfdCloseOnExec, unix.MFD_CLOEXEC},
		{memfdAllowSealing, unix.MFD_ALLOW_SEALING},
		{fcntlAddSeals, unix.F_ADD_SEALS},
		{sealGrow, unix.F_SEAL_GROW},
		{sysCloseRange, unix.SYS_CLOSE_RANGE},
		{unsafe.Sizeof(capHeader{}), unsafe.Sizeof(unix.CapUserHeader{})},
		{unsafe.Sizeof(capSets{}), unsafe.Sizeof(unix.CapUserData{})},
		{unsafe.Offsetof(capSets{}.permitted), unsafe.Offsetof(unix.CapUserData{}.Permitted)},
		{unsafe.Offsetof(capSets{}.inheritable), unsafe.Offsetof(unix.CapUserData{}.Inheritable)},
	} {
		if pair[0] != pair[1] {
			t.Errorf("entry %d is %d, want %d", i, pair[0], pair[1])
		}
	}
}
