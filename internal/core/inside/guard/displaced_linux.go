package guard

import (
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Writes are judged by their paths, and a mount moves with the folder that it is in. So a guarded place in a private
// folder could be moved to a path that passes for private. The guard refuses to move such a folder. But another run
// that shares the private home may lack that mount, so the guard also checks which mount each private path is on.

// holdsMount reports whether the plan has a mount beneath a folder.
func (a *areas) holdsMount(dir *Place) bool {
	if !dir.IsDir() || a.view != nil {
		return false
	}
	for _, m := range a.mounts {
		if (m.Op == link.Bind || m.Op == link.Overlay) && m.Path != dir.Path && paths.Within(m.Path, dir.Path) {
			return true
		}
	}
	return false
}

// findPrivateMounts notes the mounts of the sandbox's own folders, if the guard writes to any of them.
func (a *areas) findPrivateMounts() {
	for _, dir := range a.scratch {
		if a.view == nil && within(dir, a.guardWritten) {
			a.privateMounts = withKey(a.privateMounts, dir, mountID(cwd, dir))
		}
	}
}

// isDisplaced is true for a place that has a private path, but is on some other writable mount.
func (r *resolver) isDisplaced(p *Place) bool {
	var nearest string
	for dir := range r.areas.privateMounts {
		if paths.Within(p.Path, dir) && len(dir) > len(nearest) {
			nearest = dir
		}
	}
	if nearest == "" || r.areas.hasGuardedRoot(p.Path) {
		return false
	}
	file := *p
	if !file.Exists() {
		file.Name = "" // its folder decides
	}
	if mountID(file.Dir, file.Name) == r.areas.privateMounts[nearest] {
		return false
	}
	var system unix.Statfs_t
	object, err := r.openObject(&file)
	return err != nil || unix.Fstatfs(object, &system) != nil || system.Flags&unix.ST_RDONLY == 0
}

func mountID(dir int, name string) uint64 {
	var stat unix.Statx_t
	_ = unix.Statx(dir, name, unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH, unix.STATX_MNT_ID, &stat)
	return stat.Mnt_id
}
