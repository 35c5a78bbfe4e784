package forkinit

import (
	"math"
	"os"
	"strconv"
	"syscall"

	"github.com/cordon/cordon/internal/core/shared/spawn"
)

// Namespaces are the namespaces that a walled init gets.
const Namespaces = syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWNET |
	syscall.CLONE_NEWIPC | syscall.CLONE_NEWUTS | syscall.CLONE_NEWCGROUP

// Package syscall lacks these. A test compares them with x/sys/unix.
const (
	capDACOverride    = 1
	capDACReadSearch  = 2
	capSetPCap        = 8
	capNetBindService = 10
	capNetAdmin       = 12
	capSysPtrace      = 19
	capSysAdmin       = 21

	capabilityVersion3 = 0x20080522
	prCapAmbient       = 47
	prCapAmbientRaise  = 2
	sysCloseRange      = 436
)

type (
	capHeader struct{ version, _ uint32 }
	capSets   struct{ effective, permitted, inheritable uint32 }
)

// initCapabilities are what init needs, in its own namespaces, to build the walls. An overlay keeps them for its
// own use, and works in a folder of mode 0.
var initCapabilities = []uintptr{
	capSysAdmin, capNetAdmin, capNetBindService, capSysPtrace, capDACReadSearch, capDACOverride,
}

// SocketPair returns the two ends of a new link.
func SocketPair() ([2]int, error) {
	return syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
}

// Script starts init in a mode. The child is cloned into the new namespaces, and runs script before its exec.
func Script(mode string, namespaces uintptr, script *spawn.Script) (Child, error) {
	return Start(SocketPair, func(env []string, files []int) (int, error) {
		script.Call("starting a session", syscall.SYS_SETSID)
		script.Files(files...)
		// Init may outlast the supervisor for a moment, and the caller's pipes and locks must not.
		script.Try(sysCloseRange, LinkFD+1, math.MaxUint32)
		script.RestoreFileLimit()
		// This is still the running binary if its path has been replaced.
		return script.Exec(namespaces, "/proc/self/exe", []string{Name, mode}, env)
	})
}

// MapUser begins a script that gives the user these numbers in a new user namespace, and maps no other.
func MapUser(uid, gid int) *spawn.Script {
	script := new(spawn.Script)
	script.WriteFile("/proc/self/setgroups", "deny")
	script.WriteFile("/proc/self/uid_map", strconv.Itoa(uid)+" "+strconv.Itoa(os.Geteuid())+" 1")
	script.WriteFile("/proc/self/gid_map", strconv.Itoa(gid)+" "+strconv.Itoa(os.Getegid())+" 1")
	return script
}

// StartAhead starts the init that the next call of Walled returns. Init needs no policy at first, so it can get ready
// while the program reads the policy. The program must call DiscardAhead before it exits.
func StartAhead() {
	// A goroutine would first have to wait for a thread, and init is the slower of the two.
	child, err := startWalled()
	ahead.Store(&started{child, err})
}

// Walled returns an init that is PID 1 in fresh namespaces.
func Walled() (Child, error) {
	if begun := ahead.Swap(nil); begun != nil {
		return begun.child, begun.err
	}
	return startWalled()
}

// startWalled lets the user keep their own ID inside, and gives init only initCapabilities.
func startWalled() (Child, error) {
	script := MapUser(os.Geteuid(), os.Getegid())
	sets := &[2]capSets{{effective: 1 << capSetPCap}}
	for _, capability := range initCapabilities {
		sets[0].inheritable |= 1 << capability
	}
	sets[0].permitted = sets[0].inheritable | sets[0].effective
	header := spawn.Address(script, &capHeader{version: capabilityVersion3})
	script.Call("setting capabilities", syscall.SYS_CAPSET, header, spawn.Address(script, sets))
	for _, capability := range initCapabilities {
		script.Call("setting capabilities", syscall.SYS_PRCTL, prCapAmbient, prCapAmbientRaise, capability)
	}
	// With an empty bounding set, not even root regains one by an exec.
	for capability := uintptr(0); isCapability(capability); capability++ {
		script.Call("emptying the bounding set", syscall.SYS_PRCTL, syscall.PR_CAPBSET_DROP, capability)
	}
	return Script(WalledMode, Namespaces, script)
}

func isCapability(number uintptr) bool {
	_, _, errno := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_CAPBSET_READ, number, 0)
	return errno == 0
}
