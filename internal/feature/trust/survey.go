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
	// queue holds the folders that have been searched, which searched counts, and then those to search.
	queue    []string
	searched int
	// gitDirs count as inside the workspace, wherever they are.
	gitDirs []string
	userGit *gitconfig.Loader
	// names are looked for one by one. See names.go.
	names []string
	// isForAgent leaves out all but those.
	isForAgent bool
	// recent holds the paths with a paths.Recent or a single name that are yet to be added. An older approval says
	// nothing about them.
	recent []protectedPath

	files        map[string]*File // by File.Path
	entered      map[string]bool  // the folders that addTree has been through
	followed     map[string]bool  // the files and package scripts whose commands have been followed
	instructions []string         // files for agents to read, which Review searches for hidden text
	size         int64            // the bytes hashed so far
	err          error            // ends the survey
}

type protectedPath struct {
	name string
	*paths.Protection
}

func (s *Store) newSurvey(names []string) *survey {
	return &survey{
		user: s.host, workspace: s.workspace, names: names, queue: []string{s.workspace},
		files: map[string]*File{}, entered: map[string]bool{}, followed: map[string]bool{},
	}
}

// run searches the workspace, and leaves the recent names to addRecent.
func (v *survey) run() {
	v.searchQueue()
	if v.isForAgent && !slices.Contains(v.names, ".mcp.json") {
		return
	}
	// Agents also start the MCP servers listed in each folder above. The list in the home is the user's own.
	home := v.resolver.Resolve(v.user.PathVariable("HOME", "")).Path
	for dir := v.workspace; dir != "/"; {
		dir = path.Dir(dir)
		if dir != home && hostfs.Lstat(path.Join(dir, ".mcp.json")).Mode != 0 {
			v.add(path.Join(dir, ".mcp.json"), paths.ProtectionOf(".mcp.json"), whole)
		}
	}
}

func (v *survey) searchQueue() {
	for ; v.searched < len(v.queue) && v.err == nil; v.searched++ {
		v.search(v.queue[v.searched])
	}
}

// addRecent adds the files with a paths.Recent name, and the scripts that they name.
func (v *survey) addRecent() {
	for i := 0; i < len(v.recent) && v.err == nil; i++ {
		if found := v.recent[i]; found.Has(paths.Program) {
			v.read(found.name, found.Reason, whole) // what a package's program goes on to load is the package's
		} else {
			v.addTree(found.name, found.Reason)
		}
		v.searchQueue()
	}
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
		name, isFolder := path.Join(dir, c.name), c.kind == unix.S_IFDIR
		protection := v.match(name, c.kind)
		switch {
		case strings.EqualFold(c.name, ".git"):
			v.addRepository(dir)
		case protection != nil && !protection.Has(paths.Recent):
			v.addTree(name, protection.Reason)
		case v.matchSingle(name, c.kind):
		case isFolder && !slices.Contains(protect.PackageFolders, c.name):
			folders = append(folders, name)
		case v.isForAgent:
		case c.name == "HEAD" && protect.IsGitDir(dir):
			v.addGitDir(dir, dir)
		case v.knownDirs == nil && isInstructions(name):
			v.instructions = append(v.instructions, name)
		}
	}
	slices.Sort(folders)
	for _, folder := range folders {
		if v.knownDirs == nil || v.knownDirs[folder] || len(v.queue) < nearestFolders {
			v.queue = append(v.queue, folder)
		}
	}
}

// match returns the entry of the table that names a path, or nil, and notes the path if the entry is recent. It looks
// into a lead, such as .cargo, at once: that may be a link, or a folder that the survey would not reach.
func (v *survey) match(name string, kind uint32) *paths.Protection {
	if v.isForAgent {
		return nil
	}
	isFolder := kind == unix.S_IFDIR
	if isFolder || kind == unix.S_IFLNK {
		if lead, _ := paths.Lead(name); lead != "" && v.matchInLead(name, lead) {
			isFolder = true
		}
	}
	protection := paths.Match(name, isFolder)
	if protection != nil && protection.Has(paths.Later) {
		return nil // it is for matchSingle
	}
	if protection != nil && protection.Has(paths.Recent) {
		v.recent = append(v.recent, protectedPath{name, protection})
	}
	return protection
}

// matchInLead matches the names that go on from a lead. It reports whether the lead is, or links to, a folder.
func (v *survey) matchInLead(name, lead string) bool {
	place := v.resolver.Resolve(name)
	if !place.Mode.IsDir() {
		return false
	}
	for _, c := range listDir(place.Path) {
		longer, _ := paths.Lead(lead + "/" + c.name)
		entry := paths.Match(lead+"/"+c.name, false)
		// Other names, such as .envrc, are found in the folder under its real path.
		if strings.Contains(longer, "/") || (entry != nil && strings.Contains(entry.Name, "/")) {
			v.match(path.Join(name, c.name), c.kind)
		}
	}
	return true
}

// toolState lists what tools keep rewriting in their folders, and never run.
var toolState = []string{
	".idea/shelf", ".idea/httpRequests", ".idea/dataSources", ".idea/dataSources.local.xml", ".idea/caches",
	".idea/sonarlint", ".idea/tasks.xml", ".idea/usage.statistics.xml", ".claude/scheduled_tasks.lock",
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
	case protect.IsAgentWork(name):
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
