package protect

import (
	"path"
	"slices"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/git/gitrepo"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// This file has what it takes to hold a change to a git config, and to review it.

// maxPartWork bounds the bytes that harmlessPart judges: the file's size, for each setting that has changed.
const maxPartWork = 4 << 20

// harmlessPart returns old with only the harmless changes of data, or nil if there are none. It is for a git config
// or a .gitmodules file.
func (r *Rules) harmlessPart(name string, old, data []byte) []byte {
	after, exact := gitconfig.ParseExact(data)
	removed, added := gitconfig.Diff(gitconfig.Parse(old), after)
	changes := slices.Concat(added, removed)
	if !exact || len(changes)*(len(old)+len(data)) > maxPartWork {
		return nil
	}
	class := Config
	if gitFile(path.Base(name)).Class != Config {
		class = Modules
	}
	values := gitconfig.ValuesOf(after)
	var part []byte
	var kept []string
	try := func(keys []string) {
		keys = slices.Concat(kept, keys)
		next, err := gitconfig.Set(old, keys, values)
		if err == nil {
			next, err = r.checkWithStops(name, class, old, next)
		}
		if err == nil && r.checkHashSize(name, class, next) == nil {
			part, kept = next, keys
		}
	}
	// A second pass takes what rests on a later change, as an upstream does on its remote.
	for range 2 {
		for _, keys := range units(changes) {
			if !slices.Contains(kept, keys[0]) {
				try(keys)
			}
		}
	}
	return part
}

// units groups the changed keys that land together or not at all. Half of an upstream would name another branch, and a
// remote or a submodule is of no use without its address.
func units(changes []gitconfig.Setting) (groups [][]string) {
	moved := map[string]bool{}
	for _, s := range changes {
		moved[s.Section()] = moved[s.Section()] || s.IsAddress()
	}
	at := map[string]int{}
	for _, s := range changes {
		unit := s.Key
		switch pattern, _ := s.Split(); pattern {
		case "branch.*.remote", "branch.*.merge":
			unit = s.Section()
		case "remote.*.url", "remote.*.fetch", "submodule.*.url", "submodule.*.path":
			if moved[s.Section()] {
				unit = s.Section()
			}
		}
		if _, isKnown := at[unit]; !isKnown {
			at[unit] = len(groups)
			groups = append(groups, nil)
		}
		groups[at[unit]] = append(groups[at[unit]], s.Key)
	}
	return groups
}

// HookFolders returns the folders from which core.hooksPath would make git run hooks, if the config file at
// configPath held data. It follows every include. home is what ~ means. A folder need not exist.
func HookFolders(configPath string, data []byte, home string) (folders []string) {
	gitDir := parent(configPath)
	config := &gitconfig.Loader{Home: home, EveryInclude: true}
	config.Add(gitconfig.Parse(data), gitDir)
	for _, top := range workTrees(gitDir, config) {
		for _, hooks := range config.Paths("core.hookspath") {
			folders = append(folders, path.Clean(config.Path(hooks, top)))
		}
	}
	slices.Sort(folders)
	return slices.Compact(folders)
}

// workTrees returns the tops of the work trees that use a git directory's config. For a bare repository, that is the
// directory itself.
func workTrees(gitDir string, config *gitconfig.Loader) []string {
	tops := []string{workTreeOf(gitDir, config)}
	if gitrepo.CommonDir(gitDir) == gitDir {
		for _, linked := range subfolders(gitDir + "/worktrees") {
			tops = append(tops, workTreeOf(linked, config))
		}
	}
	return tops
}

func workTreeOf(gitDir string, config *gitconfig.Loader) string {
	if gitrepo.CommonDir(gitDir) != gitDir {
		if back, err := hostfs.ReadFile(gitDir+"/gitdir", gitconfig.MaxFileSize); err == nil {
			return path.Dir(absolute(trimLine(back), gitDir))
		}
	}
	if named := config.Values("core.worktree"); len(named) > 0 {
		return absolute(named[len(named)-1], gitDir)
	}
	if isDotGit(path.Base(gitDir)) {
		return parent(gitDir)
	}
	return gitDir
}

func subfolders(dir string) (names []string) {
	entries, _, _ := hostfs.List(dir, 0)
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, dir+"/"+entry.Name())
		}
	}
	return names
}
