package journal

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

const listingFile = "listing"

// CachedListing caches the names that list finds in a folder. It calls list only if the folder has changed since an
// earlier run did. The cache holds a stamp of the folder, and then each name with a slash after it.
func CachedListing(recordsDir, dir string, list func() []string) []string {
	// A second change within one tick of the clock leaves the folder's ctime as it was.
	const tick = 50 * time.Millisecond
	info := hostfs.Lstat(dir)
	name := recordsDir + "/" + listingFile
	stamp := fmt.Sprintf("%s %d %d\x00", dir, info.Inode, info.Changed)
	data, _ := os.ReadFile(name) //nolint:forbidigo // in the state directory
	if names, isCurrent := strings.CutPrefix(string(data), stamp); isCurrent && strings.HasSuffix(names, "/") {
		return strings.FieldsFunc(names, func(r rune) bool { return r == '/' })
	}
	isStable := time.Since(time.Unix(0, info.Changed)) > tick
	names := list()
	if isStable && hostfs.Resolve(recordsDir).Exists {
		_ = hostfs.WriteState(name, []byte(stamp+strings.Join(names, "/")+"/"))
	}
	return names
}
