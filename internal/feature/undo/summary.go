package undo

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/feature/undo/derived"
)

// Arrange returns changed files as people want them: sources first, by their paths from
// the workspace, and then those in dependency and build folders, which it also counts.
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

// Summarize is the run's Summary. For one that was killed, it has the changes that its log shows.
func Summarize(run journal.Run) (journal.Summary, error) {
	const mostListed = 1000
	summary, err := run.Summary()
	if err != nil || summary.Status != "killed" || !summary.Undoable {
		return summary, err
	}
	set, err := open([]journal.Run{run}, nil, ToShow)
	if err != nil {
		return summary, nil //nolint:nilerr // it says that the changes are not recorded
	}
	listed := slices.DeleteFunc(slices.Clone(set.names), func(name string) bool { return !set.isListed(name) })
	changed, folders := Arrange(listed, set.Workspace)
	summary.Changed, summary.ChangedCount = append(summary.Changed, changed[:min(len(changed), mostListed)]...), len(changed)
	summary.Refs, summary.Folders = append(summary.Refs, set.Refs()...), append(summary.Folders, folders...)
	summary.GitNotes = set.GitNotes()
	summary.ChangesRecorded = len(set.unsavedFolders()) == 0
	return summary, nil
}
