// Package kernel answers the questions about the running kernel that both the supervisor and init ask: which version
// of Landlock it has, and which files in /proc a sandbox must not show.
package kernel

import "os"

// The Landlock ABI versions that brought the features on which Cordon's behaviour depends.
const (
	LandlockTruncateSince = 3 // truncating a file needs a right
	LandlockNetworkSince  = 4 // TCP bind and connect can be refused
	LandlockScopesSince   = 6 // signals and abstract sockets can be kept inside the domain
	LandlockSocketsSince  = 9 // connecting to a Unix socket by path needs a right
)

// ConfinesSockets reports whether Landlock itself keeps the host's Unix sockets out of reach.
func ConfinesSockets() bool { return LandlockABI() >= LandlockSocketsSince }

// SecretsInProc lists the files in /proc that a sandbox must mask.
func SecretsInProc() []string {
	names := []string{"/proc/keys"} // the list of the user's kernel keys is not per namespace
	if os.Geteuid() != 0 {
		return names
	}
	// User 0 can read these with no capability, and they describe the host's kernel memory.
	return append(names, "/proc/kpagecount", "/proc/kpageflags", "/proc/kpagecgroup", "/proc/slabinfo",
		"/proc/timer_list", "/proc/vmallocinfo", "/proc/pagetypeinfo")
}
