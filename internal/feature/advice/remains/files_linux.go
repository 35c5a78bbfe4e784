package remains

import (
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/inside/sandboxinit"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Watch is sandboxinit.Features.Remains.
func Watch(mounts []link.Mount, rules []link.Rule) sandboxinit.FindRemains {
	folders := privateParents(rules)
	before := list(folders, mounts)
	return func(doomed func() []int) []*link.Message {
		return append(changedSince(before, list(folders, mounts)), leftRunning(doomed)...)
	}
}

// privateParents returns the folders above the workspace that are the sandbox's own, and writable.
func privateParents(rules []link.Rule) (folders []string) {
	at := slices.IndexFunc(rules, func(rule link.Rule) bool { return rule.Kind == link.Workspace })
	if at < 0 {
		return nil
	}
	for dir := path.Dir(rules[at].Path); len(dir) > 1; dir = path.Dir(dir) {
		isScratch := func(rule link.Rule) bool { return rule.Kind == link.Scratch && paths.Within(dir, rule.Path) }
		if slices.ContainsFunc(rules, isScratch) {
			folders = append(folders, dir)
		}
	}
	return folders
}

// entry is comparable, and differs once the file, or one near the top of the folder, has been written or replaced.
type entry struct {
	name    string
	inode   uint64
	changed int64
	isDir   bool
}

// list leaves out dot files, and the entries that lead to a mount.
func list(folders []string, mounts []link.Mount) (entries []entry) {
	const mostFolders = 5
	folderCount := 0
	for _, dir := range folders {
		for _, base := range namesIn(dir) {
			name := dir + "/" + base
			isMounted := func(mount link.Mount) bool { return paths.Within(mount.Path, name) }
			var stat unix.Stat_t
			if base[0] == '.' || slices.ContainsFunc(mounts, isMounted) || unix.Lstat(name, &stat) != nil {
				continue
			}
			e := entry{name, stat.Ino, stat.Ctim.Nano(), stat.Mode&unix.S_IFMT == unix.S_IFDIR}
			if e.isDir && folderCount < mostFolders {
				folderCount++
				e.changed = max(e.changed, lastChangeIn(name))
			}
			entries = append(entries, e)
		}
	}
	return entries
}

// lastChangeIn looks only at the entries nearest to the top, as each start pays for it.
func lastChangeIn(top string) (last int64) {
	left := 50
	for queue := []string{top}; len(queue) > 0; queue = queue[1:] {
		for _, base := range namesIn(queue[0]) {
			if left == 0 {
				return last
			}
			left--
			var stat unix.Stat_t
			if base[0] == '.' || unix.Lstat(queue[0]+"/"+base, &stat) != nil {
				continue
			}
			last = max(last, stat.Ctim.Nano())
			if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
				queue = append(queue, queue[0]+"/"+base)
			}
		}
	}
	return last
}

func namesIn(dir string) []string {
	const most = 500
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	folder := os.NewFile(uintptr(fd), dir)
	defer folder.Close()
	names, _ := folder.Readdirnames(most)
	return names
}

func changedSince(before, after []entry) (clues []*link.Message) {
	for _, e := range after {
		if !slices.Contains(before, e) {
			clues = append(clues, link.NewClue(e.kind(), e.name))
		}
	}
	return clues
}

func (e entry) kind() link.ClueKind {
	var git unix.Stat_t
	switch {
	case !e.isDir:
		return link.PrivateFile
	case unix.Lstat(e.name+"/.git", &git) == nil && git.Mode&unix.S_IFMT == unix.S_IFREG:
		return link.PrivateWorktree
	}
	return link.PrivateFolder
}
