package journal

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

const listingFile = "listing"

// Remembered returns what list says of a folder, from an earlier run if the folder has not changed since.
func Remembered(recordsDir, dir string, list func() []string) []string {
	// A change within one tick of the clock leaves the same time.
	const tick = 50 * time.Millisecond
	info, name := hostfs.Lstat(dir), recordsDir+"/"+listingFile
	stamp := fmt.Sprintf("%s %d %d\x00", dir, info.Inode, info.Changed)
	data, _ := os.ReadFile(name)
	if names, isCurrent := strings.CutPrefix(string(data), stamp); isCurrent && strings.HasSuffix(names, "/") {
		return strings.FieldsFunc(names, func(r rune) bool { return r == '/' })
	}
	settled := time.Since(time.Unix(0, info.Changed)) > tick
	names := list()
	if settled && hostfs.Resolve(recordsDir).Exists {
		_ = hostfs.WriteState(name, []byte(stamp+strings.Join(names, "/")+"/"))
	}
	return names
}
