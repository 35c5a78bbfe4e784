// Package landing gives writes to protected paths their outcomes on the host, as the guard does in a sandbox. It serves
// whatever has a finished file and no guard: the sweep, the transfer from a copy, and the library's file API.
//
// Start with Lander. witness.go guesses which writes were git's, and files.go performs those that land.
package landing

import (
	"maps"
	"slices"

	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/origin"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

// Report takes the messages that a guard would send about the same writes.
type Report func(*link.Message)

// Notice reports a warning.
func (r Report) Notice(text string) { r(&link.Message{Kind: link.Notice, Text: text}) }

// Lander judges a batch of writes, which Finish ends. Its caller holds the workspace's lock.
type Lander struct {
	rules *protect.Rules
	run   string
	// isForCaller is set if the writes are a host program's own, and not what a run has left.
	isForCaller bool

	indexes  map[string]*indexChange // by git directory
	waiting  map[string]bool         // the paths at which a write was held
	removed  []string                // the deleted files that the user is to be told of
	warnings []string
}

// New is for the writes that a run has left. run names its record.
func New(rules *protect.Rules, run string) *Lander {
	return &Lander{rules: rules, run: run, indexes: map[string]*indexChange{}, waiting: map[string]bool{}}
}

// ForCaller is for a host program's own writes. None is taken for git's, and none may start or dismantle a repository.
func ForCaller(rules *protect.Rules) *Lander {
	l := New(rules, "")
	l.isForCaller = true
	return l
}

// Decide is protect's Decide for a write whose author is unknown. A deletion must be asked about only once the refs are
// as the run left them.
func (l *Lander) Decide(w protect.Write) protect.Decision {
	if !l.isForCaller || w.Act == protect.Install {
		w.Witness = witness{l, w}
	}
	d := l.rules.Decide(w)
	if !d.IsProvisional {
		return d
	}
	l.warnings = append(l.warnings, l.rules.Finish(origin.NoneSurvive)...)
	checked := l.rules.CheckRemoved(w.Path)
	if checked.Outcome != protect.Allow {
		return checked
	}
	return d
}

// Hold stores a write whose outcome is Hold. If it cannot, the error is a *protect.Violation, or else transient.
func (l *Lander) Hold(d *protect.Decision) error {
	err := l.rules.Hold(d, l.run)
	switch {
	case err == nil:
		l.waiting[d.Path] = true
		return nil
	case protect.IsTransient(err):
		return err
	}
	verdict := protect.Verdict{Class: d.Class, Reason: d.Reason + ", and the write cannot be held: " + err.Error()}
	return &protect.Violation{Path: d.Path, Verdict: verdict}
}

// Landed follows a write to a protected path that has been performed. The file does not exist if it was a deletion.
func (l *Lander) Landed(d *protect.Decision, file held.File) error {
	if file.Exists() {
		return l.rules.Landed(d, file)
	}
	if d.Class.MayBeHeld() && !d.IsRoutine {
		l.removed = append(l.removed, d.Path)
	}
	return l.rules.Held().Drop(d.Path)
}

// Disarm takes the commands that a run has added out of each stopped rebase, cherry-pick or am, and holds them. notes
// are from GitNotes.
func (l *Lander) Disarm(notes []string) {
	for _, armed := range l.rules.JudgeGitSince(notes) {
		left, _ := held.ReadPath(armed.Path)
		err := hostfs.RemoveAll(armed.Path)
		if err == nil && armed.Safe != nil {
			err = Install(armed.Path, Version{File: held.File{Mode: regular | left.Mode&0o666, Data: armed.Safe}})
		}
		if err == nil && armed.Left != nil {
			err = l.Hold(armed.Decision(left.Mode))
		}
		if err != nil {
			l.warnings = append(l.warnings, "check "+armed.Path+", as "+armed.Reason+": "+err.Error())
		}
	}
}

// Finish claims the commits that were made, puts git's indexes right, and reports what was held or deleted.
func (l *Lander) Finish(survivors origin.Survivors, report Report) {
	for _, warning := range append(l.warnings, l.rules.Finish(survivors)...) {
		report.Notice(warning)
	}
	l.removed = slices.DeleteFunc(l.removed, func(name string) bool { return hostfs.Lstat(name).Mode != 0 })
	if len(l.removed) > 0 {
		slices.Sort(l.removed)
		report.Notice(l.rules.DescribeRemoved(l.removed))
	}
	if err := l.rules.Held().Settle(); err != nil {
		report.Notice(err.Error() + "; run `cordon review` before you commit there")
	}
	for _, name := range l.rules.Held().TakeNews() {
		l.waiting[name] = true
	}
	for _, name := range slices.Sorted(maps.Keys(l.waiting)) {
		if write := l.rules.Held().Get(name); write != nil {
			report(write.Message())
		}
	}
	l.warnings, l.removed = nil, nil
	clear(l.waiting)
}
