package cordon

import (
	"errors"
	"io"
	"path"
	"slices"
	"time"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/feature/disguise"
	"github.com/cordon/cordon/internal/feature/runlog"
	"github.com/cordon/cordon/internal/feature/undo"
)

// The errors of a History. Test for these with errors.Is.
var (
	// ErrNoRun means that a name or a Selection fits no run that has something to show or to take back.
	ErrNoRun = undo.ErrNoRun
	// ErrLeft means that an undo could not take everything back. Its report says what is left.
	ErrLeft = errors.New("not everything was taken back")
)

// History is a workspace's runs, as `cordon log`, `diff` and `undo` see them. It is safe for concurrent use.
// Only the text that Diff writes is escaped.
type History struct {
	runs undo.History
	host config.Host
}

// OpenHistory uses only Dir and Workspace from the options. It reads no config, so it works even if that is broken.
func OpenHistory(options Options) (*History, error) {
	host, err := config.CurrentHost(options.Dir)
	if err != nil {
		return nil, configError(err)
	}
	workspace := func() (string, error) { return config.FindWorkspace(host, options.Workspace) }
	runs, err := undo.NewHistory(host.StateDir(), workspace)
	if err != nil {
		return nil, configError(err)
	}
	return &History{runs, host}, nil
}

// Run is one entry in a History.
type Run struct {
	ID        string
	Workspace string
	Command   []string
	Started   time.Time
	// Ended is zero, and ExitCode means nothing, unless Status is "exited". The others are "running" and "killed".
	Ended    time.Time
	Status   string
	ExitCode int
	Backend  string
	Blocked  []Block
	// Changed, Folders, Refs, GitNotes, HostRuns and ChangesRecorded are as in a Report. But Changed lists only the
	// first 1,000 files, of ChangedCount in all.
	Changed         []string
	ChangedCount    int
	Folders         []Folder
	Refs            []RefChange
	GitNotes        []string
	HostRuns        []HostRun
	ChangesRecorded bool
	Warnings        []string
	Connections     []Connection
	// Held lists the first 1,000 writes that the run left waiting, of HeldCount. A Review has those that still wait.
	Held      []HeldWrite
	HeldCount int
	// Undoable is true if its changes are saved. Undone is true once they have been taken back.
	Undoable, Undone bool
	// Undoes names the runs that it took back, if it is an undo.
	Undoes []string
}

func newRun(s runlog.Summary) Run {
	run := Run{
		ID: s.ID, Workspace: s.Workspace, Command: s.Command, Started: s.Started, Ended: s.Ended,
		Status: s.Status, Backend: s.Backend,
		Changed: s.Changed, ChangedCount: s.ChangedCount, Folders: newFolders(s.Folders), Refs: newRefs(s.Refs),
		GitNotes:        s.GitNotes,
		HostRuns:        newHostRuns(s.HostRuns),
		ChangesRecorded: s.ChangesRecorded, Warnings: s.Warnings,
		Undoable: s.Undoable, Undone: s.Undone, Undoes: s.Undoes, HeldCount: s.HeldCount,
	}
	if s.ExitCode != nil {
		run.ExitCode = *s.ExitCode
	}
	for _, write := range s.Held {
		run.Held = append(run.Held, HeldWrite(write))
	}
	for _, block := range s.Blocked {
		run.Blocked = append(run.Blocked, Block{block.Category, block.What, block.Hint})
	}
	for _, connection := range s.Connections {
		run.Connections = append(run.Connections, Connection(connection))
	}
	return run
}

// Log returns the workspace's runs, newest first.
func (h *History) Log() ([]Run, error) {
	found, err := h.runs.Runs()
	var runs []Run
	for _, run := range found {
		if summary, err := undo.Summarize(run); err == nil {
			runs = append(runs, newRun(summary))
		}
	}
	return runs, err
}

// Selection names changes. The zero value selects the latest run that changed something and has not been undone.
type Selection struct {
	// Run is a Report's Run, or the first or last characters of it.
	Run string
	// Since takes in that run and all that followed it, up to Run if that is set.
	Since string
	// Paths keeps only the changes at and beneath these. Relative ones start at Options.Dir.
	Paths []string
}

func (h *History) open(selection Selection, purpose undo.Purpose) (*undo.Set, error) {
	var paths []string
	for _, name := range selection.Paths {
		// A run may have put a link where a folder was, so match the path both as written and with links resolved.
		written := path.Clean(h.host.Abs(name))
		paths = append(paths, written, path.Join(hostfs.Resolve(path.Dir(written)).Path, path.Base(written)))
	}
	wanted := undo.Selection{Run: selection.Run, Since: selection.Since, Paths: slices.Compact(paths)}
	return h.runs.Select(wanted, purpose)
}

// Changes describes a Selection.
type Changes struct {
	// Runs names the selected runs that changed something, oldest first.
	Runs []string
	// Files and Folders are set by Stat alone.
	Files    []FileChange
	Folders  []Folder
	Refs     []RefChange
	GitNotes []string
	// Notes say what else changed, which cannot be shown, and which writes are held.
	Notes []string
}

// FileChange is one changed file.
type FileChange struct {
	Path string
	// Status is "added", "deleted" or "modified".
	Status string
	// Added and Deleted count lines.
	Added, Deleted int
	Binary         bool
	// Note says why the lines cannot be counted.
	Note string
}

func newChanges(set *undo.Set) *Changes {
	return &Changes{Runs: set.RunNames(), Refs: newRefs(set.Refs()), GitNotes: set.GitNotes(), Notes: set.Notes()}
}

// Diff writes the changes to files as git would, and returns what a patch cannot say.
func (h *History) Diff(out io.Writer, selection Selection) (*Changes, error) {
	set, err := h.open(selection, undo.ToShow)
	if err != nil {
		return nil, err
	}
	defer set.Close()
	return newChanges(set), set.Diff(out, disguise.Versions)
}

// Stat lists the changed files, and only counts those in dependency and build folders.
func (h *History) Stat(selection Selection) (*Changes, error) {
	set, err := h.open(selection, undo.ToShow)
	if err != nil {
		return nil, err
	}
	defer set.Close()
	changes := newChanges(set)
	files, folders := set.Stat()
	changes.Folders = newFolders(folders)
	for _, file := range files {
		changes.Files = append(changes.Files, FileChange(file))
	}
	return changes, nil
}

// UndoReport says what an undo did.
type UndoReport struct {
	// Undid names the runs, oldest first.
	Undid []string
	// Run names the undo itself, which can be undone in turn. It is "" if that saved nothing.
	Run string
	// Restored lists the paths, without git's own files. Refs says how refs were moved back.
	Restored []string
	Refs     []RefChange
	GitNotes []string
	Left     []Left
	// Dropped lists the paths whose held writes were dropped. HeldAgain lists those whose writes wait once more.
	Dropped, HeldAgain []string
	// Done is true if repeating this undo could restore nothing more.
	Done bool
	// Aside is where in the workspace the replaced files are, if the state directory had no room for them.
	Aside string
	// Notes have what else to know, such as a later run that was passed over.
	Notes []string
}

// Left is a path, a ref or a run that was not taken back.
type Left struct{ What, Why string }

// Undo takes the changes back, except in files that have changed again since. Once it has begun it returns a report,
// even together with an error.
func (h *History) Undo(selection Selection) (*UndoReport, error) {
	set, err := h.open(selection, undo.ToUndo)
	if err != nil {
		return nil, err
	}
	defer set.Close()
	outcome, err := set.Undo()
	report := &UndoReport{
		Undid: set.RunNames(), Run: outcome.Run, Restored: outcome.Restored, Refs: newRefs(outcome.Refs),
		GitNotes: outcome.GitNotes, Done: outcome.IsDone, Aside: outcome.Aside, Notes: outcome.Notes,
		Dropped: outcome.Dropped, HeldAgain: outcome.HeldAgain,
	}
	for _, left := range outcome.Left {
		report.Left = append(report.Left, Left{left.What, left.Why})
	}
	if len(report.Left) > 0 && err == nil {
		err = ErrLeft
	}
	return report, err
}
