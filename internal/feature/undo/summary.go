package undo

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/feature/runlog"
	"github.com/cordon/cordon/internal/feature/undo/derived"
)

// Arrange sorts changed files for a person: sources first, and then the files in derived folders, which it also
// counts by folder. It makes the paths relative to the workspace.
func Arrange(changed []string, workspace string) (names []string, folders []journal.Folder) {
	var finder derived.Finder
	var last []string
	counts := map[string]int{}
	for _, name := range changed {
		if !path.IsAbs(name) {
			name = workspace + "/" + name
		}
		short := strings.TrimPrefix(name, workspace+"/")
		if folder := folderAround(&finder, workspace, name); folder != "" {
			counts[strings.TrimPrefix(folder, workspace+"/")]++
			last = append(last, short)
		} else {
			names = append(names, short)
		}
	}
	for _, folder := range sortedKeys(counts) {
		folders = append(folders, journal.Folder{Path: folder, Files: counts[folder]})
	}
	slices.SortStableFunc(folders, func(a, b journal.Folder) int { return b.Files - a.Files })
	return slices.Concat(distinct(names), distinct(last)), folders
}

// distinct sorts names in place, and removes duplicates.
func distinct(names []string) []string {
	slices.Sort(names)
	return slices.Compact(names)
}

func folderAround(finder *derived.Finder, workspace, name string) string {
	if !paths.Within(name, workspace) {
		workspace = "/"
	}
	return finder.Around(workspace, name)
}

// Summarize returns a run's Summary. A killed run's record lists no changes, so they are taken from its log.
func Summarize(run journal.Run) (runlog.Summary, error) {
	const maxListed = 1000
	summary, err := runlog.Summarize(run)
	if err != nil || summary.Status != "killed" || !summary.Undoable {
		return summary, err
	}
	set, err := openSet([]journal.Run{run}, nil, ToShow)
	if err != nil {
		return summary, nil //nolint:nilerr // the summary says that the changes are not recorded
	}
	listed := slices.DeleteFunc(slices.Clone(set.names), func(name string) bool { return !set.isListed(name) })
	changed, folders := Arrange(listed, set.Workspace)
	summary.Changed = append(summary.Changed, changed[:min(len(changed), maxListed)]...)
	summary.ChangedCount = len(changed)
	summary.Refs = append(summary.Refs, set.Refs()...)
	summary.Folders = append(summary.Folders, folders...)
	summary.GitNotes = set.GitNotes()
	summary.ChangesRecorded = len(set.unsavedFolders()) == 0
	return summary, nil
}
