package review

import (
	"bytes"
	"errors"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

// A git config is applied setting by setting, to the file that the host has now. A new core.hooksPath makes hooks of
// files that were ordinary until then, and that any sandbox could write. So those are part of what is reviewed.

// The bounds on a folder of hooks. Git knows fewer than 30 hooks.
const (
	maxHooks    = 200
	maxHookSize = 1 << 20
)

// hookFolder is a folder from which git would newly run hooks.
type hookFolder struct {
	path  string
	hooks []hook
}

type hook struct {
	path string
	// target is the real path that a link leads to, or "".
	target string
	data   []byte
}

func configMode(item *Item) uint32 {
	if item.Host.Exists() {
		return item.Host.Mode
	}
	return item.Mode
}

// mergeConfig works out what a config would become, and which hooks that would switch on.
func (r *Review) mergeConfig(item *Item) {
	_, isPlain := gitconfig.ParseExact(item.Data)
	var err error
	switch {
	case item.Host.IsLink():
		err = errors.New("a link is in its place")
	case hostfs.Lstat(path.Dir(item.Path)).Mode == 0:
		err = errors.New("its repository is gone")
	case !isPlain:
		err = errors.New("git might read it in another way than Cordon does")
	default:
		item.merged, err = gitconfig.Apply(item.baseOfChanges(), item.Config, item.Data)
		item.mergedAsShown = item.merged
		if item.restoreSecrets(item.merged) {
			item.merged = item.secrets.restored
		}
	}
	if err == nil {
		item.hooks, err = r.newHooks(item)
	}
	if err != nil {
		item.Obstacle = err.Error()
	}
}

func (r *Review) newHooks(item *Item) (folders []hookFolder, err error) {
	known := protect.HookFolders(item.Path, item.Host.Data, r.Home)
	for _, folder := range protect.HookFolders(item.Path, item.merged, r.Home) {
		if slices.Contains(known, folder) {
			continue
		}
		hooks, err := readHooks(hostfs.Resolve(folder).Path)
		if err != nil {
			return nil, errors.New("the hooks in " + r.Relative(folder) + " cannot be shown: " + err.Error())
		}
		folders = append(folders, hookFolder{folder, hooks})
	}
	return folders, nil
}

// readHooks reads every file in a folder, whatever its name and mode, as one hook may call the others.
func readHooks(dir string) (hooks []hook, err error) {
	entries, isComplete, err := hostfs.List(dir, maxHooks)
	switch {
	case hostfs.IsAbsent(err) || errors.Is(err, unix.ENOTDIR):
		return nil, nil
	case err != nil:
		return nil, err
	case !isComplete:
		return nil, errors.New("the folder has too many files")
	}
	for _, entry := range entries {
		found := hook{path: dir + "/" + entry.Name()}
		place := hostfs.Resolve(found.path)
		if place.Exists && !place.Mode.IsRegular() {
			continue
		}
		if place.Path != found.path {
			found.target = place.Path
		}
		file, err := held.ReadPath(place.Path)
		if err != nil || len(file.Data) > maxHookSize {
			return nil, errors.New(entry.Name() + " is too large, or cannot be read")
		}
		if file.Exists() || !strings.Contains(found.target, "/.cordon-stand-in-") {
			found.data = file.Data
			hooks = append(hooks, found)
		}
	}
	slices.SortFunc(hooks, func(a, b hook) int { return strings.Compare(a.path, b.path) })
	return hooks, nil
}

func (f hookFolder) equal(other hookFolder) bool {
	isSame := func(a, b hook) bool { return a.path == b.path && a.target == b.target && bytes.Equal(a.data, b.data) }
	return f.path == other.path && slices.EqualFunc(f.hooks, other.hooks, isSame)
}
