package kernel

import "golang.org/x/sys/unix"

// newestABI is one digit, or empty. Tests set it with the linker's -X, to make a binary act as on an older kernel.
var newestABI string

// LandlockABI returns the version of Landlock in this kernel, or 0 if it has none.
func LandlockABI() int {
	version, _, errno := unix.RawSyscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	if newestABI != "" {
		return min(int(version), int(newestABI[0]-'0'))
	}
	return int(version)
}
