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

// entry is comparable, and differs once the file has been written or replaced.
type entry struct {
	name    string
	inode   uint64
	changed unix.Timespec
	isDir   bool
}

// list leaves out dot files, and the entries that lead to a mount.
func list(folders []string, mounts []link.Mount) (entries []entry) {
	for _, dir := range folders {
		for _, base := range namesIn(dir) {
			name := dir + "/" + base
			isMounted := func(mount link.Mount) bool { return paths.Within(mount.Path, name) }
			var stat unix.Stat_t
			if base[0] == '.' || slices.ContainsFunc(mounts, isMounted) || unix.Lstat(name, &stat) != nil {
				continue
			}
			entries = append(entries, entry{name, stat.Ino, stat.Ctim, stat.Mode&unix.S_IFMT == unix.S_IFDIR})
		}
	}
	return entries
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
