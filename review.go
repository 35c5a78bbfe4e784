package cordon

import (
	"errors"
	"os"
	"path"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/feature/review"
)

// The errors of a Review. Test for these with errors.Is.
var (
	// ErrNotHeld means that no write waits at a path that was given.
	ErrNotHeld = review.ErrNoWrite
	// ErrStillHeld means that a write could not be applied or dropped. The report says which, and why.
	ErrStillHeld = errors.New("some writes are still held")
)

// Review is a workspace's held writes, as they were at one moment. As JSON it is what `cordon review --json` prints.
// Its text is safe to print, and has its secrets masked. It is not safe for concurrent use.
type Review struct {
	Workspace string       `json:"workspace"`
	Held      []HeldChange `json:"held"`

	found *review.Review
}

// HeldChange is what one held write would change.
type HeldChange struct {
	// Path is relative to the workspace, if it lies there.
	Path string `json:"path"`
	// Status is "added", "deleted" or "modified".
	Status string `json:"status"`
	Reason string `json:"reason"`
	// Run names the run that wrote it, if that is known.
	Run string `json:"run"`
	// Diff leads from the host's file to the new one. For git's config it has a line for each setting.
	Diff string `json:"diff"`
	// WouldRun has the commands that Cordon recognises in the new file. None does not mean harmless.
	WouldRun []string `json:"would_run"`
	// Hooks has the files that a new core.hooksPath would make git run.
	Hooks []HeldHook `json:"hooks"`
	// Warnings name what Diff cannot show, such as binary data, masked values and invisible characters.
	Warnings []string `json:"warnings"`
	// HostChanged is true if the host's file has changed since the write was held.
	HostChanged bool `json:"host_changed"`
	// Checkout is true if git wrote it, and so has the new version in its index already.
	Checkout bool `json:"checkout"`
	// Named is true if LoadReview was given this very path.
	Named bool `json:"-"`
	// Skip says why Apply will leave it held.
	Skip string `json:"skip,omitempty"`
	// Quarantine is where the file is, if a run has moved it out of the workspace.
	Quarantine string `json:"quarantine,omitempty"`
}

// HeldHook is a file that git would run as a hook.
type HeldHook struct {
	Path string `json:"path"`
	Text string `json:"text"`
}

// LoadReview reads the held writes at and beneath some paths, or with none, all of them. Relative paths start at
// Options.Dir. It reads no config. It fails in a sandbox, and in a command that commands.outside has let out of one.
func LoadReview(options Options, paths ...string) (*Review, error) {
	if layout.InsideSandbox() || os.Getenv("CORDON") == "1" {
		return nil, startError(errors.New("a command that Cordon runs cannot review its own writes; " +
			"run `cordon review` yourself, outside"))
	}
	host, err := config.CurrentHost(options.Dir)
	if err != nil {
		return nil, configError(err)
	}
	workspace, err := config.FindWorkspace(host, options.Workspace)
	if err != nil {
		return nil, configError(err)
	}
	if host.StateDir() == "" {
		return nil, configError(errors.New("set HOME or XDG_STATE_HOME to say where the held writes are"))
	}
	recordsDir := journal.RecordsDir(hostfs.Resolve(host.StateDir()).Path, workspace)
	place := review.Place{Workspace: workspace, RecordsDir: recordsDir, Home: host.Home}
	found, err := review.Open(place, heldPaths(host, recordsDir, paths))
	if err != nil {
		return nil, configError(err)
	}
	r := &Review{Workspace: review.Show(workspace), Held: []HeldChange{}, found: found}
	for _, item := range found.Items {
		r.Held = append(r.Held, newHeldChange(found, item))
	}
	return r, nil
}

// heldPaths makes paths real. One that leads to a held write as it is stays so, as its folder may be a link by now.
func heldPaths(host config.Host, recordsDir string, names []string) (chosen []string) {
	for _, name := range names {
		name = path.Clean(host.Abs(name))
		if !review.IsHeldAt(recordsDir, name) {
			name = path.Join(hostfs.Resolve(path.Dir(name)).Path, path.Base(name))
		}
		chosen = append(chosen, name)
	}
	return chosen
}

func newHeldChange(found *review.Review, item *review.Item) HeldChange {
	described := found.Describe(item)
	change := HeldChange{
		Path: review.Show(found.Relative(item.Path)), Status: described.Status,
		Reason: review.ShowMasked(item.Reason), Run: review.Show(item.Run), Diff: joinLines(described.Diff),
		WouldRun: append([]string{}, described.WouldRun...), Hooks: []HeldHook{},
		Warnings:    append([]string{}, described.Warnings...),
		HostChanged: item.HostChanged(), Checkout: item.Checkout.Top != "", Named: item.IsNamed,
		Skip: review.Show(item.Skip()), Quarantine: review.Show(item.Aside),
	}
	for _, hook := range described.Hooks {
		change.Hooks = append(change.Hooks, HeldHook{hook.Path, joinLines(hook.Lines)})
	}
	return change
}

func joinLines(lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	return strings.Join(lines, "\n") + "\n"
}

// ReviewReport says what Apply or Drop did. Its text is safe to print.
type ReviewReport struct {
	// Done lists the paths that were applied or dropped.
	Done []string
	// Skipped has the writes that Apply was not meant to apply, and Failed those that were to go and still wait.
	Skipped, Failed []Left
	// Run names the review for History.Undo. It is "" if no file has changed.
	Run   string
	Notes []string
}

// Apply writes the content that was read, whatever is held by now, except where Skip is set. It leaves a path alone
// that has changed on the host since. It always returns a report.
func (r *Review) Apply() (*ReviewReport, error) { return newReviewReport(r.found.Apply()) }

// Drop forgets the writes, except one that a run has replaced since. That cannot be undone. It always returns a report.
func (r *Review) Drop() (*ReviewReport, error) { return newReviewReport(r.found.Drop()) }

// Settle leaves the writes held, and makes sure that git takes none of their files for an edit. Runs, Apply and Drop do
// so too, but cannot while git holds the index's lock.
func (r *Review) Settle() error {
	if err := r.found.Settle(); err != nil {
		return startError(err)
	}
	return nil
}

func newReviewReport(outcome review.Outcome, err error) (*ReviewReport, error) {
	report := &ReviewReport{Run: outcome.Run, Skipped: newLeft(outcome.Skipped), Failed: newLeft(outcome.Failed)}
	for _, name := range outcome.Done {
		report.Done = append(report.Done, review.Show(name))
	}
	for _, note := range outcome.Notes {
		report.Notes = append(report.Notes, review.Show(note))
	}
	switch {
	case err != nil:
		return report, startError(err)
	case len(report.Failed) > 0:
		return report, ErrStillHeld
	}
	return report, nil
}

func newLeft(writes []review.Left) (left []Left) {
	for _, write := range writes {
		left = append(left, Left{review.Show(write.Path), review.Show(write.Why)})
	}
	return left
}
