package search

import "golang.org/x/sys/unix"

// keepsTimes reports whether a folder's file system is known to move a ctime on each change.
func keepsTimes(dir string) bool {
	var stat unix.Statfs_t
	return unix.Statfs(dir, &stat) == nil && unix.ByteSliceToString(stat.Fstypename[:]) == "apfs"
}
