package journal

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// A run that has work to do at its end says so beforehand, in pending/RUN. If it crashes, the next run finds that file
// and does the work.

const pendingDir = "pending"

// Pending is what a run still has to do, besides applying its IncomingDir.
type Pending struct {
	// SweepDir has the files of the sweep that is to follow the run. It is "" if there is to be none.
	SweepDir string
	// GitNotes are from a guard that has yet to check what the command wrote in git's files.
	GitNotes []string
	// Warnings are what a guard has found when nobody was left to hear it.
	Warnings []string
	// Rules are the plan's, for GitNotes or Sweep.
	Rules []link.Rule

	// Only earlier releases have stored the rest.

	// Held are paths to move to quarantine.
	Held []string
	// Moved has the new place of each of those that has been moved, but not yet reported.
	Moved map[string]string
	// Sweep means that every path that Rules protect is to be judged, except the Kept paths, which existed before.
	Sweep bool
	Kept  []string
}

func (r Run) pendingFile() string { return r.RecordsDir + "/" + pendingDir + "/" + r.ID }

// addPending opens the pending file for write to append to.
func (r Run) addPending(write func(*os.File) error) error {
	MakeFolder(r.RecordsDir + "/" + pendingDir)
	file, err := OpenLines(r.pendingFile())
	if err != nil {
		return err
	}
	return errors.Join(write(file), file.Close())
}

// NewSweepDir names a folder for the sweep of a run that has no record yet. It makes nothing.
func NewSweepDir(recordsDir string) string {
	return fmt.Sprintf("%s/sweep-%d-%d", recordsDir, os.Getpid(), time.Now().UnixNano())
}

// PlanSweep must precede the making of a folder that NewSweepDir has named.
func (r Run) PlanSweep(dir string) error {
	return r.addPending(func(file *os.File) error { return appendLine(file, "sweep-dir", path.Base(dir)) })
}

// PlanGitCheck adds to the run's GitNotes and Rules.
func (r Run) PlanGitCheck(rules []link.Rule, notes []string) error {
	var lines strings.Builder
	for _, rule := range rules {
		fields := []string{rule.Kind.String(), rule.Path, rule.Glob, rule.Text}
		lines.WriteString(FormatLine("rule", strings.Join(fields, "\x00")))
	}
	for _, note := range notes {
		lines.WriteString(FormatLine("git-note", note))
	}
	return r.addPending(func(file *os.File) error {
		_, err := file.WriteString(lines.String())
		return err
	})
}

// LeaveWarnings adds to the run's Warnings.
func (r Run) LeaveWarnings(warnings []string) error {
	if len(warnings) == 0 {
		return nil
	}
	return r.addPending(func(file *os.File) error {
		err := file.Chmod(0o600) // init has the command's umask
		for _, warning := range warnings {
			err = errors.Join(err, appendLine(file, "warning", warning))
		}
		return err
	})
}

// Pending reads the run's pending file. It returns false if there is nothing to do.
func (r Run) Pending() (pending Pending, found bool) {
	data, err := os.ReadFile(r.pendingFile()) //nolint:forbidigo // in the state directory
	pending.Moved = map[string]string{}
	EachLine(data, func(head, text string) {
		switch head {
		case "sweep-dir":
			pending.SweepDir = r.RecordsDir + "/" + path.Base(text)
		case "warning":
			pending.Warnings = append(pending.Warnings, text)
		case "git-note":
			pending.GitNotes = append(pending.GitNotes, text)
		case "moved":
			name, to, _ := strings.Cut(text, "\x00")
			if to != "" && !path.IsAbs(to) {
				to = r.RecordsDir + "/" + to
			}
			pending.Moved[name] = to
		case "hold":
			pending.Held = append(pending.Held, text)
		case "rule":
			if fields := strings.Split(text, "\x00"); len(fields) == 4 {
				kind := link.RuleKindNamed(fields[0])
				rule := link.Rule{Kind: kind, Path: fields[1], Glob: fields[2], Text: fields[3]}
				pending.Rules = append(pending.Rules, rule)
			}
		case "keep":
			pending.Kept = append(pending.Kept, text)
		case "sweep":
			pending.Sweep = true
		}
	})
	slices.Sort(pending.Held)
	pending.Held = slices.Compact(pending.Held)
	return pending, err == nil
}

// ClearPending notes that the work is done. The run stays pending while its IncomingDir exists.
func (r Run) ClearPending() {
	if hostfs.Lstat(r.IncomingDir()).Mode == 0 {
		_ = os.Remove(r.pendingFile()) //nolint:forbidigo // in the state directory
	}
}

// PendingRuns returns the runs that have work to do, whether or not they are still going.
func PendingRuns(recordsDir string) (runs []Run) {
	if hostfs.Lstat(recordsDir+"/"+pendingDir).Mode == 0 {
		return nil
	}
	entries, _, _ := hostfs.List(recordsDir+"/"+pendingDir, 0)
	for _, entry := range entries {
		runs = append(runs, Run{recordsDir, entry.Name()})
	}
	return runs
}

// EachAbandoned calls finish for each run that crashed with work to do.
func EachAbandoned(recordsDir string, finish func(Run)) {
	for _, run := range PendingRuns(recordsDir) {
		if release, isLocked := run.tryLock(); isLocked {
			finish(run)
			release()
		}
	}
}
