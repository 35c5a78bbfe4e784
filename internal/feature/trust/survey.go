package trust

import (
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

const (
	maxFiles = 20_000
	// nearestFolders is how many a quick survey searches for new files.
	nearestFolders = 50
)

// survey is one search of a workspace.
type survey struct {
	user      gitconfig.Folders
	workspace string
	paths     hostfs.Resolver
	// known is nil, or makes the survey quick: it holds the folders to search beyond the nearest.
	known map[string]bool
	queue []string
	// gitDirs are as much the workspace's as what lies in it.
	gitDirs []string
	userGit *gitconfig.Loader

	files             map[string]*File
	entered, followed map[string]bool
	instructions      []string
	size              int64
	err               error
}

// runSurvey searches a workspace. With knownDirs nil, it searches all of it.
func runSurvey(user gitconfig.Folders, workspace string, knownDirs map[string]bool) *survey {
	v := &survey{
		user: user, workspace: workspace, known: knownDirs, queue: []string{workspace},
		files: map[string]*File{}, entered: map[string]bool{}, followed: map[string]bool{},
	}
	for searched := 0; searched < len(v.queue) && v.err == nil; searched++ {
		v.search(v.queue[searched])
	}
	// Agents start the servers of each folder above, too. The one at home is the user's own.
	home := v.paths.Resolve(user.PathVariable("HOME", "")).Path
	for dir := workspace; dir != "/"; {
		if dir = path.Dir(dir); dir != home && hostfs.Lstat(path.Join(dir, ".mcp.json")).Mode != 0 {
			v.add(path.Join(dir, ".mcp.json"), paths.ProtectionOf(".mcp.json"), whole)
		}
	}
	return v
}

func (v *survey) sorted() (files []*File) {
	for _, name := range slices.Sorted(maps.Keys(v.files)) {
		files = append(files, v.files[name])
	}
	return files
}

func (v *survey) rel(name string) string {
	rel, _ := filepath.Rel(v.workspace, name)
	return rel
}

func (v *survey) isOwn(resolved string) bool {
	return paths.Within(resolved, v.workspace) || slices.ContainsFunc(v.gitDirs, func(dir string) bool { return paths.Within(resolved, dir) })
}

type child struct {
	name string
	kind uint32
}

// list sees into a folder that a command has locked. One that is another user's has nothing in it.
func list(dir string) (children []child) {
	entries, _, err := hostfs.List(dir, 0)
	for _, entry := range entries {
		children = append(children, child{entry.Name(), hostfs.KindOf(entry.Type())})
	}
	if err != nil && !hostfs.IsAbsent(err) {
		_ = hostfs.With(dir, false, func(folder hostfs.Entry) error {
			return folder.Each(0, func(entry hostfs.Entry, kind uint32) error {
				children = append(children, child{entry.Name, kind})
				return nil
			})
		})
	}
	return children
}

func (v *survey) search(dir string) {
	var folders []string
	for _, c := range list(dir) {
		isFolder := c.kind == unix.S_IFDIR
		switch reason := paths.ProtectionOf(c.name); {
		case strings.EqualFold(c.name, ".git"):
			v.repository(dir)
		case reason != "" && (!isFolder || !paths.IsDotenv(c.name)):
			v.addTree(path.Join(dir, c.name), reason)
		case isFolder && c.name != "node_modules" && c.name != "site-packages":
			folders = append(folders, path.Join(dir, c.name))
		case c.name == "HEAD" && protect.IsGitDir(dir):
			v.gitDir(dir, dir)
		case v.known == nil && isInstructions(path.Join(dir, c.name)):
			v.instructions = append(v.instructions, path.Join(dir, c.name))
		}
	}
	slices.Sort(folders)
	for _, folder := range folders {
		if v.known == nil || v.known[folder] || len(v.queue) < nearestFolders {
			v.queue = append(v.queue, folder)
		}
	}
}

// scratch lists what tools keep rewriting in their folders, and never run.
var scratch = []string{
	".idea/shelf", ".idea/httpRequests", ".idea/dataSources", ".idea/dataSources.local.xml", ".idea/caches", ".idea/sonarlint",
	".idea/tasks.xml", ".idea/usage.statistics.xml", ".claude/scheduled_tasks.lock", ".opencode/plans",
}

// addTree adds a file, or all that a folder holds.
func (v *survey) addTree(name, reason string) {
	place, base := v.paths.Resolve(name), path.Base(name)
	switch tail := path.Join(path.Base(path.Dir(name)), base); {
	case v.err != nil || slices.Contains(scratch, tail) || base == ".DS_Store":
		return
	case tail == ".idea/workspace.xml":
		v.add(name, reason, runConfigurations)
		return
	case place.Barrier != "" && v.isOwn(place.Barrier):
		v.err = fmt.Errorf("%s cannot be searched, so what it holds cannot be approved; give it back its permissions", place.Barrier)
	case !place.Mode.IsDir() || len(place.Links) > 0:
		v.add(name, reason, whole)
	case tail == ".claude/worktrees":
		v.queue = append(v.queue, name)
		return
	case base == "node_modules":
		if v.known == nil {
			v.addPackages(name, reason)
		}
		return
	}
	if place.Mode.IsDir() && v.isOwn(place.Path) && !v.entered[place.Path] {
		v.entered[place.Path] = true
		for _, c := range list(place.Path) {
			if child := path.Join(place.Path, c.name); strings.EqualFold(c.name, ".git") {
				v.repository(place.Path)
			} else if !strings.HasSuffix(c.name, ".sample") || path.Base(place.Path) != "hooks" {
				v.addTree(child, reason)
			}
		}
	}
}

// add takes in one file, and the scripts that it names.
func (v *survey) add(name, reason string, part part) {
	if file := v.read(name, reason, part); file != nil && !v.followed[name] {
		v.followed[name] = true
		v.follow(file, file.commands())
	}
}
