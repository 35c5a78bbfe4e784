// Package hostruns names the changed files that a tool on the host will run, where holding them would stop ordinary
// work: the scripts that hooks, git's filters and direnv call, and the start-up files of a Python environment.
//
// Start at Watch. follow.go, shell.go and tools.go find what git's commands reach, and venv.go judges environments.
// It is a reading of text, and runs nothing. So it misses a script whose path is only computed as the hook runs.
package hostruns

import (
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

const (
	maxFileSize = 1 << 20
	// maxPlaces bounds the repositories that are examined, and the folders that are searched for them.
	maxPlaces = 200
)

// watch is what is known from before a command.
type watch struct {
	supervisor.WatchOptions
	workspace string
	since     int64
	// manifest is the package.json at the top of the workspace.
	manifest []byte
	// venvs has the identity of the bin folder of the active environment, and of those with the usual names.
	venvs map[string]string
	// before has the status of each file that matters, if no list of changes is to be expected.
	before map[string]hostfs.Info
}

// Watch is called before a command. If its changes will be listed, it only looks at a few files at the top.
func Watch(options supervisor.WatchOptions) supervisor.FindHostRuns {
	w := &watch{WatchOptions: options, workspace: options.Config.Workspace, since: time.Now().UnixNano()}
	w.manifest, _ = hostfs.ReadFile(w.workspace+"/"+manifestName, maxFileSize)
	w.noteVenvs()
	if !options.ListsChanges {
		w.before = map[string]hostfs.Info{}
		w.examine(w.searchPlaces(), func(name string) bool {
			w.before[name] = hostfs.Lstat(name)
			return false
		})
	}
	return w.find
}

func (w *watch) find(changed []string, isComplete bool) []journal.HostRun {
	if isComplete && len(changed) == 0 {
		return nil
	}
	isChanged := make(map[string]bool, len(changed))
	for _, name := range changed {
		if !path.IsAbs(name) {
			name = w.workspace + "/" + name
		}
		isChanged[name] = true
	}
	found := w.placesAround(isChanged)
	if !isComplete {
		searched := w.searchPlaces()
		maps.Copy(found.workTrees, searched.workTrees)
		maps.Copy(found.venvs, searched.venvs)
	}
	return w.examine(found, func(name string) bool { return isChanged[name] || (!isComplete && w.differs(name)) })
}

// differs goes by a file's ctime, which no command can set back.
func (w *watch) differs(name string) bool {
	now := hostfs.Lstat(name)
	if was, isKnown := w.before[name]; isKnown {
		return now != was
	}
	// A file keeps its ctime when its folder is moved. But all of a known environment's files were noted.
	_, isInKnownVenv := w.before[venvOf(name)+"/"+venvConfig]
	return now.Changed >= w.since || isInKnownVenv
}

// places has the tops of work trees, and the folders that may be Python environments.
type places struct{ workTrees, venvs map[string]bool }

func (w *watch) newPlaces() places {
	found := places{map[string]bool{}, map[string]bool{}}
	for dir := w.workspace; dir != "/"; dir = path.Dir(dir) {
		if exists(dir + "/.git") {
			found.workTrees[dir] = true
			break
		}
	}
	return found
}

// placesAround returns the places that hold a changed file.
func (w *watch) placesAround(changed map[string]bool) places {
	found := w.newPlaces()
	seen := map[string]bool{"/": true, w.workspace: true}
	for name := range changed {
		if venv := venvOf(name); venv != "" {
			found.venvs[venv] = true
		}
		if isInPackages(name) {
			continue
		}
		for dir := path.Dir(name); !seen[dir]; dir = path.Dir(dir) {
			seen[dir] = true
			if len(found.workTrees) < maxPlaces && exists(dir+"/.git") {
				found.workTrees[dir] = true
			}
		}
	}
	return found
}

// searchPlaces returns the places near the top of the workspace, and the active environment.
func (w *watch) searchPlaces() places {
	const mostEntries = 2000
	found := w.newPlaces()
	if active := w.Config.Host.PathVariable("VIRTUAL_ENV", ""); active != "" {
		found.venvs[hostfs.Resolve(active).Path] = true
	}
	queue := []string{w.workspace}
	for i := 0; i < min(len(queue), maxPlaces); i++ {
		dir := queue[i]
		entries, _, _ := hostfs.List(dir, mostEntries)
		var folders []string
		for _, entry := range entries {
			switch name := entry.Name(); {
			case name == ".git":
				found.workTrees[dir] = true
			case name == venvConfig:
				found.venvs[dir] = true
			case entry.IsDir() && name != "node_modules":
				folders = append(folders, dir+"/"+name)
			}
		}
		if !found.venvs[dir] {
			slices.Sort(folders)
			queue = append(queue, folders...)
		}
	}
	for name := range w.before {
		if venv := venvOf(name); venv != "" {
			found.venvs[venv] = true
		}
	}
	return found
}

// examination is one look at the files that the host runs.
type examination struct {
	*watch
	resolver  hostfs.Resolver
	isChanged func(name string) bool
	// found has the changed files, each with the first thing that runs it.
	found  map[string]string
	memory *journal.Memory // nil until it is needed
}

func (w *watch) examine(in places, isChanged func(name string) bool) (files []journal.HostRun) {
	e := &examination{watch: w, isChanged: isChanged, found: map[string]string{}}
	for _, top := range slices.Sorted(maps.Keys(in.workTrees)) {
		e.followGit(top)
		e.followTools(top)
	}
	if !in.workTrees[w.workspace] {
		e.followTools(w.workspace)
	}
	for dir := range in.venvs {
		e.examineVenv(dir)
	}
	for _, name := range slices.Sorted(maps.Keys(e.found)) {
		file := journal.HostRun{Path: printable.Line(w.relative(name)), RunBy: printable.Line(e.found[name])}
		files = append(files, file)
	}
	return files
}

func (e *examination) add(name, runBy string) {
	if e.found[name] == "" && e.Config.IsWritable(name) {
		e.found[name] = runBy
	}
}

// leadsToChange reports whether a file, or a link on the way to it, has changed. It asks about each of them.
func (e *examination) leadsToChange(place hostfs.Place) bool {
	isChanged := e.isChanged(place.Path)
	for _, step := range place.Links {
		isChanged = e.isChanged(step.Path) || isChanged
	}
	return isChanged && place.Exists
}

func (w *watch) relative(name string) string {
	if name != w.workspace && paths.Within(name, w.workspace) {
		return strings.TrimPrefix(name, w.workspace+"/")
	}
	return name
}

func exists(name string) bool { return hostfs.Lstat(name).Mode != 0 }

// isInPackages reports whether a path lies among installed packages, which every install changes.
func isInPackages(name string) bool {
	return slices.ContainsFunc(protect.PackageFolders, func(folder string) bool {
		return strings.Contains(name, "/"+folder+"/")
	})
}
