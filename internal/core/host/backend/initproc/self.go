package initproc

import (
	"os"
	"runtime"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// Self returns the real path of the running binary.
func Self() string {
	self, _ := os.Executable()
	return hostfs.Resolve(self).Path
}

// Running returns a path that starts this very program. On Linux it does so even if the file has been replaced.
func Running() string {
	if runtime.GOOS == "linux" {
		return "/proc/self/exe"
	}
	name, _ := os.Executable()
	return name
}
