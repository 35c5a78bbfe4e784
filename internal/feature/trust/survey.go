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
	// nearestFolders is how many folders a quick survey searches for new files, breadth first.
	nearestFolders = 50
)

// survey is one search of a workspace.
type survey struct {
	user      gitconfig.Folders
	workspace string
	resolver  hostfs.Resolver
	// knownDirs is nil for a full survey. A quick survey searches only these folders, and the nearest ones.
	knownDirs map[string]bool
	// queue holds the folders to search, and those that have been searched.
	queue []string
	// gitDirs count as inside the workspace, wherever they are.
	gitDirs []string
	userGit *gitconfig.Loader

	files        map[string]*File // by File.Path
	entered      map[string]bool  // the folders that addTree has been through
	followed     map[string]bool  // the files and package scripts whose commands have been followed
	instructions []string         // files for agents to read, which Review searches for hidden text
	size         int64            // the bytes hashed so far
	err          error            // ends the survey
}

// runSurvey searches a workspace. With knownDirs nil, it searches all of it.
func runSurvey(user gitconfig.Folders, workspace string, knownDirs map[string]bool) *survey {
	v := &survey{
		user: user, workspace: workspace, knownDirs: knownDirs, queue: []string{workspace},
		files: map[string]*File{}, entered: map[string]bool{}, followed: map[string]bool{},
	}
	for searched := 0; searched < len(v.queue) && v.err == nil; searched++ {
		v.search(v.queue[searched])
	}
	// Agents also start the MCP servers listed in each folder above. The list in the home is the user's own.
	home := v.resolver.Resolve(user.PathVariable("HOME", "")).Path
	for dir := workspace; dir != "/"; {
		dir = path.Dir(dir)
		if dir != home && hostfs.Lstat(path.Join(dir, ".mcp.json")).Mode != 0 {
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

// isInside reports whether a real path is in the workspace, or in one of its git directories.
func (v *survey) isInside(resolved string) bool {
	holds := func(dir string) bool { return paths.Within(resolved, dir) }
	return holds(v.workspace) || slices.ContainsFunc(v.gitDirs, holds)
}

type child struct {
	name string
	kind uint32
}

// listDir lists a folder, even if a command has removed its read permission. Another user's unreadable folder lists
// as empty.
func listDir(dir string) (children []child) {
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

// search adds what one folder holds, and queues its subfolders.
func (v *survey) search(dir string) {
	var folders []string
	for _, c := range listDir(dir) {
		isFolder := c.kind == unix.S_IFDIR
		reason := paths.ProtectionOf(c.name)
		switch {
		case strings.EqualFold(c.name, ".git"):
			v.addRepository(dir)
		case reason != "" && (!isFolder || !paths.IsDotenv(c.name)):
			v.addTree(path.Join(dir, c.name), reason)
		case isFolder && c.name != "node_modules" && c.name != "site-packages":
			folders = append(folders, path.Join(dir, c.name))
		case c.name == "HEAD" && protect.IsGitDir(dir):
			v.addGitDir(dir, dir)
		case v.knownDirs == nil && isInstructions(path.Join(dir, c.name)):
			v.instructions = append(v.instructions, path.Join(dir, c.name))
		}
	}
	slices.Sort(folders)
	for _, folder := range folders {
		if v.knownDirs == nil || v.knownDirs[folder] || len(v.queue) < nearestFolders {
			v.queue = append(v.queue, folder)
		}
	}
}

// toolState lists what tools keep rewriting in their folders, and never run.
var toolState = []string{
	".idea/shelf", ".idea/httpRequests", ".idea/dataSources", ".idea/dataSources.local.xml", ".idea/caches",
	".idea/sonarlint", ".idea/tasks.xml", ".idea/usage.statistics.xml", ".claude/scheduled_tasks.lock",
	".opencode/plans",
}

// addTree adds a file, or all that a folder holds.
func (v *survey) addTree(name, reason string) {
	place := v.resolver.Resolve(name)
	base := path.Base(name)
	tail := path.Join(path.Base(path.Dir(name)), base)
	switch {
	case v.err != nil || slices.Contains(toolState, tail) || base == ".DS_Store":
		return
	case tail == ".idea/workspace.xml":
		v.add(name, reason, runConfigurations)
		return
	case place.Barrier != "" && v.isInside(place.Barrier):
		v.err = fmt.Errorf("%s cannot be searched, so what it holds cannot be approved; "+
			"give it back its permissions", place.Barrier)
	case !place.Mode.IsDir() || len(place.Links) > 0:
		v.add(name, reason, whole)
	case tail == ".claude/worktrees":
		v.queue = append(v.queue, name)
		return
	case base == "node_modules":
		if v.knownDirs == nil {
			v.addPackages(name, reason)
		}
		return
	}
	if place.Mode.IsDir() && v.isInside(place.Path) && !v.entered[place.Path] {
		v.entered[place.Path] = true
		for _, c := range listDir(place.Path) {
			if strings.EqualFold(c.name, ".git") {
				v.addRepository(place.Path)
			} else if !strings.HasSuffix(c.name, ".sample") || path.Base(place.Path) != "hooks" {
				v.addTree(path.Join(place.Path, c.name), reason)
			}
		}
	}
}

// add adds one file, and the scripts that it names.
func (v *survey) add(name, reason string, part part) {
	if file := v.read(name, reason, part); file != nil && !v.followed[name] {
		v.followed[name] = true
		v.follow(file, file.commands())
	}
}
