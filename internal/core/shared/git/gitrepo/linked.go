package gitrepo

import (
	"path"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// WorkTreeOf returns the linked work tree that a git directory belongs to, or "" unless the two name each other.
func WorkTreeOf(gitDir string) string {
	data, _ := hostfs.ReadFile(gitDir+"/gitdir", maxSmallFile)
	pointer := strings.TrimRight(string(data), "\r\n")
	if !path.IsAbs(pointer) {
		pointer = gitDir + "/" + pointer
	}
	top := hostfs.Resolve(path.Dir(pointer)).Path
	if GitDir(top) != gitDir {
		return ""
	}
	return top
}
