package supervisor

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

// openRecordsDir makes the folder of the records, and does what crashed runs left undone.
func (r *Run) openRecordsDir() {
	if r.Config.Host.StateDir() == "" {
		return
	}
	// The plan can hide the state directory only if that is there. beginRecord meets the same error.
	if r.recordsDir = r.Config.RecordsDir(); hostfs.Lstat(r.recordsDir).Mode == 0 {
		_ = hostfs.MakeDir(r.recordsDir, 0o700)
	}
	journal.EachAbandoned(r.recordsDir, func(run journal.Run) {
		r.resume(run)
		pending, _ := run.Pending()
		r.recovered = append(r.recovered, r.quarantine(run, pending, "it was left by run "+run.ID+", which was killed")...)
	})
}

// beginRecord fails only if the run cannot do without a record.
func (r *Run) beginRecord() error {
	err := errors.New("neither HOME nor XDG_STATE_HOME is set")
	if r.recordsDir != "" {
		r.record, err = r.begin(r.Request)
	}
	r.hasRecord()
	for _, block := range r.recovered {
		r.record.NoteBlock(block.stored())
	}
	if err == nil && r.walled() && !r.plan.Guarded {
		err = r.record.PlanSweep(r.plan.Rules, r.plan.Kept)
	}
	switch {
	case r.record == nil && r.traits.Copies:
		return fmt.Errorf("the %s backend needs the state directory: %w", r.backend.Name(), err)
	case err != nil && r.Undoable:
		return fmt.Errorf("--undoable needs the state directory: %w", err)
	case r.record == nil && hostfs.IsFull(err) && r.saves != journal.SavesNone:
		r.warn("this run is not recorded, and so may not change your files: " + err.Error())
	case r.record == nil && r.saves != journal.SavesNone:
		r.saves = journal.SavesNone
		r.warn("this run is not recorded, and cannot be undone: " + err.Error())
	case err != nil && r.recordsDir != "":
		r.warn("this run is not recorded: " + err.Error())
	}
	return r.takeCheckpoint()
}

func (r *Run) begin(request Request) (*journal.Live, error) {
	c := r.Config
	handed := slices.Clone(r.vault.Values)
	for _, entry := range c.Policy.Entries(policy.EnvPass) {
		value, _ := c.Host.Getenv(entry.Text)
		handed = append(handed, value)
	}
	for _, entry := range c.Policy.Entries(policy.EnvSet) {
		handed = append(handed, entry.Text)
	}
	for _, value := range request.Env {
		handed = append(handed, value)
	}
	start := journal.Record{Workspace: c.Origin, Command: request.Argv, Undoable: r.saves != journal.SavesNone, Saves: r.saves}
	if request.Judged != "" {
		start.Command = []string{request.Argv[0], "-c", "--", request.Judged}
	}
	return journal.Begin(r.recordsDir, start, journal.NewRedactor(handed, c.Host.Environ))
}

const newRepositoryReason = "a new repository's protected files do not stay"

func (r *Run) keepHint(name, reason string) string {
	return reason + "; keep it with --unprotect " + printable.ShellWord(paths.Spell(name, r.Config.Workspace))
}

func (r *Run) quarantinedBlock(name, hint, to string) Block {
	return r.protectedBlock(name, hint+"; it is now in quarantine at "+to)
}

// quarantine moves what a run must not leave in the workspace, and says so.
func (r *Run) quarantine(run journal.Run, pending journal.Pending, heldReason string) (blocks []Block) {
	var planted []protect.Violation
	for _, name := range pending.Held {
		planted = append(planted, protect.Violation{Path: name, Verdict: protect.Verdict{Reason: heldReason}})
	}
	if pending.Sweep {
		planted = append(planted, protect.New(pending.Rules, journal.NewMemory("")).Planted(pending.Kept)...)
	}
	settled, hidden := true, map[string]bool{}
	for _, rule := range pending.Rules {
		hidden[rule.Path] = hidden[rule.Path] || rule.Kind == link.Hidden
	}
	for _, violation := range planted {
		name := violation.Path
		if violation.IsReplaced && violation.Class == protect.Denied { // nothing runs it unasked, and it is most likely the user's own edit
			if !hidden[name] {
				r.warn(name + " was replaced during the run, and the command could write to it for a moment; check it")
			}
			continue
		}
		to, isMoved := pending.Moved[name]
		var err error
		if !isMoved {
			to, err = run.Quarantine(name)
		}
		hint := r.keepHint(name, violation.Reason)
		if violation.Class == protect.Denied {
			hint = violation.Reason
		} else if violation.IsReplaced {
			hint = "it was replaced during the run, so the command could write to it, and " + violation.Reason
		}
		if err == nil && len(violation.Old) > 0 {
			err = hostfs.With(name, true, func(entry hostfs.Entry) error { return restore(entry, violation.Old) })
			hint += "; the earlier one is back"
		}
		if err != nil {
			settled = false
			blocks = append(blocks, Block{Category: "write", What: name, Hint: err.Error() + "; remove it before you open the folder"})
		} else if to != "" {
			blocks = append(blocks, r.quarantinedBlock(name, hint, to))
		}
	}
	if settled && run.RecordsDir != "" {
		run.Settled()
	}
	return blocks
}

func restore(entry hostfs.Entry, content []byte) error {
	file, err := entry.Create(0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}

// finishFiles does what must follow the command's end, however that came.
func (r *Run) finishFiles() {
	var run journal.Run
	var pending journal.Pending
	found := r.walled() && !r.plan.Guarded
	if r.record != nil {
		run = r.record.Run
	}
	if found {
		pending = journal.Pending{Sweep: true, Rules: r.plan.Rules, Kept: r.plan.Kept}
	} else if r.record != nil {
		pending, found = run.Pending()
	}
	if found {
		for _, block := range r.quarantine(run, pending, newRepositoryReason) {
			r.blocks.force(block)
		}
	}
	isComplete := (r.plan.Guarded || r.traits.Copies) && r.exited && r.result.Err == nil
	r.result.Changes = r.collectChanges(r.record, r.changed.take(), isComplete, r.warn)
}

// changeList gathers paths from inside.
type changeList struct {
	mu    sync.Mutex
	names []string
	size  int
}

func (l *changeList) add(batch, workspace string) {
	const maxBytes = 256 << 20
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.size += len(batch); l.size > maxBytes {
		return
	}
	for name := range strings.SplitSeq(strings.TrimSuffix(batch, "\x00"), "\x00") {
		l.names = append(l.names, strings.TrimPrefix(name, workspace+"/"))
	}
}

func (l *changeList) take() (names []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	names, l.names = l.names, nil
	return names
}

// warningLog keeps each distinct warning once.
type warningLog struct {
	mu       sync.Mutex
	warnings []string
}

func (l *warningLog) add(warning string, notify func(string)) {
	const most = 50
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.warnings) == most {
		warning = "more warnings are left out"
	}
	if len(l.warnings) <= most && !slices.Contains(l.warnings, warning) {
		l.warnings = append(l.warnings, warning)
		notify(warning)
	}
}

func (l *warningLog) list() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.warnings)
}

func (r *Run) warn(warning string) {
	if r.warnings.add(warning, r.OnWarning); r.calls != nil {
		r.calls.warn(warning)
	}
}

func (r *Run) endRecord(result Result) {
	if r.record == nil {
		return
	} else if r.Unlisted {
		r.record.Drop()
		return
	}
	if err := end(r.record, result, r.warnings.list()); err != nil {
		r.warn("cannot record how the run ended: " + err.Error())
	}
	r.record.Tidy()
}

func end(record *journal.Live, result Result, warnings []string) error {
	end := journal.Record{ExitCode: result.ExitCode, Backend: result.Backend, Warnings: warnings}
	end.Changed, end.Folders, end.Refs = result.Changed, result.Folders, result.Refs
	end.GitNotes, end.Recorded, end.Saved = result.GitNotes, result.Recorded, result.Saved
	for _, block := range result.Blocks {
		end.Blocked = append(end.Blocked, block.stored())
	}
	for _, connection := range result.Connections {
		end.Connections = append(end.Connections, journal.Connection(connection))
	}
	return record.End(end)
}

func (b Block) stored() journal.Block {
	return journal.Block{Category: b.Category, What: b.What, Hint: b.Hint}
}
