package cordon

import (
	"slices"
	"time"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/feature/learn"
	"github.com/cordon/cordon/internal/feature/undo"
)

// Report says how a command went. As JSON it is what --report writes.
type Report struct {
	// ExitCode is the command's own, 128+n after signal n, 124 after the
	// timeout, or the status of the error that kept it from starting.
	ExitCode int `json:"exit_code"`
	// Sandboxed is true if the command ran, and ran inside walls.
	Sandboxed bool `json:"sandboxed"`
	// Backend is empty if the command did not start.
	Backend string  `json:"backend"`
	Blocked []Block `json:"blocked"`
	// Changed lists the files that the command made, changed or removed, without git's own. Paths in the workspace are
	// relative to it. The files in Folders come last.
	Changed []string `json:"changed"`
	// Folders counts the changed files in each dependency or build folder.
	Folders []Folder `json:"folders,omitempty"`
	// Refs lists the branches, tags, HEADs and stashes that moved. It is known only with undo on.
	Refs []RefChange `json:"refs"`
	// GitNotes says in words what else the command did to git, such as "changed what is staged".
	GitNotes []string `json:"git_notes,omitempty"`
	// HostRuns lists the changed files that a tool on the host runs unasked, such as a script that a git hook calls.
	HostRuns []HostRun `json:"host_runs"`
	// Held lists every write to a protected path that waits for a Review. Blocked only sums them up.
	Held []HeldWrite `json:"held"`
	// ChangesRecorded is false if the command may have changed more than is listed.
	ChangesRecorded bool `json:"changes_recorded"`
	// Saved is true if the run left something for `cordon undo` to take back.
	Saved bool `json:"saved"`
	// Warnings name the settings that had no effect, a fallback to no sandbox,
	// and the protected files that git checked out.
	Warnings []string `json:"warnings"`
	// Connections lists what went through the gateway, or was refused there.
	Connections []Connection `json:"connections,omitempty"`
	// Leaks lists the first 100 tokens in the output, under Scrub.
	Leaks []Leak `json:"leaks,omitempty"`
	// Run names the run for `cordon log`, `diff` and `undo`.
	Run string `json:"run,omitempty"`
	// Branch holds the result, if the command ran in a worktree.
	Branch string `json:"branch,omitempty"`
	// Interrupted is true if Ctrl-C ended the command while it had the
	// terminal. The calling program got no signal for that.
	Interrupted bool `json:"-"`

	grants []policy.Grant
}

// Config returns the smallest config file that would allow what was blocked, or
// "" if no grant would. A grant that could expose credentials or run code on the
// host is commented out, under a warning.
func (r *Report) Config() string { return learn.Config(r.grants) }

// Folder is a dependency or build folder, with the number of files that changed in it.
type Folder struct {
	Path  string `json:"path"`
	Files int    `json:"files"`
}

// HostRun is a changed file that a tool on the host will run. Its text is safe to print.
type HostRun struct {
	Path string `json:"path"`
	// RunBy says in words what runs it, such as "git's pre-commit hook".
	RunBy string `json:"run_by"`
}

func newHostRuns(stored []journal.HostRun) []HostRun {
	files := make([]HostRun, len(stored))
	for i, file := range stored {
		files[i] = HostRun(file)
	}
	return files
}

// HeldWrite is a write that succeeded for the command, while the file on the host stayed as it was.
type HeldWrite struct {
	// Path is relative to the workspace, if it lies there.
	Path string `json:"path"`
	// Reason says what the host does with the path. It is safe to print.
	Reason string `json:"reason"`
	// Refused means that only git could write the path, and that a Review applies it only if it is named.
	Refused bool `json:"refused,omitempty"`
}

// RefChange is one of git's refs that moved.
type RefChange struct {
	// Name is, for example, "refs/heads/main" or "HEAD". Each stash that came or went is a "refs/stash".
	Name string `json:"name"`
	// From and To name an object, or the branch that HEAD is on. They are "" where the ref did not exist.
	From string `json:"from"`
	To   string `json:"to"`
	// Repository is its git directory, such as ".git".
	Repository string `json:"repository"`
}

// String says what became of the ref, as in "deleted branch fix (was 1a2b3c4)".
func (c RefChange) String() string { return undo.DescribeRef(journal.RefChange(c)) }

func newRefs(stored []journal.RefChange) []RefChange {
	refs := make([]RefChange, len(stored))
	for i, ref := range stored {
		refs[i] = RefChange(ref)
	}
	return refs
}

func newFolders(stored []journal.Folder) (folders []Folder) {
	for _, folder := range stored {
		folders = append(folders, Folder(folder))
	}
	return folders
}

// Connection is one connection through the gateway. Its text is safe to print.
type Connection struct {
	Host string `json:"host"`
	// Port is 0 for a name that was refused as it was looked up.
	Port uint16 `json:"port"`
	// Verdict is "allowed", "blocked", or "failed" for one that was allowed and could not be made.
	Verdict string `json:"verdict"`
	// Bytes is Sent and Received together, as the sandbox sees them.
	Bytes    int64 `json:"bytes"`
	Sent     int64 `json:"sent"`
	Received int64 `json:"received"`
	// Count is 1, except that connections past a run's first 1,000 are summed by host.
	Count int `json:"count"`
	// Inbound marks a connection from the host to a published port.
	Inbound bool      `json:"inbound,omitempty"`
	Started time.Time `json:"started"`
}

// Block is one thing that the sandbox refused. Its text is safe to print.
type Block struct {
	Category string `json:"category"`
	What     string `json:"what"`
	// Hint says how to allow it.
	Hint string `json:"hint"`
}

// String returns the block line.
func (b Block) String() string {
	return "cordon: blocked: " + b.Category + ": " + b.What + " (" + b.Hint + ")"
}

func newBlock(block supervisor.Block) Block { return Block{block.Category, block.What, block.Hint} }

func newReport(result supervisor.Result, warnings []string) *Report {
	report := &Report{
		ExitCode:        result.ExitCode,
		Sandboxed:       result.Backend != "" && result.Backend != policy.None,
		Backend:         result.Backend,
		Blocked:         make([]Block, len(result.Blocks)),
		Changed:         append([]string{}, result.Changed...),
		Folders:         newFolders(result.Folders),
		Refs:            newRefs(result.Refs),
		GitNotes:        result.GitNotes,
		HostRuns:        newHostRuns(result.HostRuns),
		Held:            make([]HeldWrite, len(result.Held)),
		ChangesRecorded: result.Recorded,
		Saved:           result.Saved,
		Run:             result.Record,
		Warnings:        append([]string{}, warnings...),
		Interrupted:     result.Interrupted,
	}
	for i, block := range result.Blocks {
		report.Blocked[i] = newBlock(block)
		report.grants = append(report.grants, block.Grant)
	}
	for i, write := range result.Held {
		report.Held[i] = HeldWrite(write.HeldWrite)
		// A block may have the grant for a whole folder of them.
		isGranted := func(block supervisor.Block) bool {
			return block.Grant.Key == policy.Unprotect && paths.Within(write.Grant.Path, block.Grant.Path)
		}
		if !slices.ContainsFunc(result.Blocks, isGranted) {
			report.grants = append(report.grants, write.Grant)
		}
	}
	for _, connection := range result.Connections {
		report.Connections = append(report.Connections, Connection(connection))
	}
	return report
}
