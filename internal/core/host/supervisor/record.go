package supervisor

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// recording is a sandbox's part of the state directory.
type recording struct {
	recordsDir string        // "" if there is no state directory
	record     *journal.Live // nil if there is nowhere to keep one
	// keeper is nil until the command is sent.
	keeper *keeper
	// releaseStarting is set from markStarting until endStarting.
	releaseStarting func()
	// recovered has the blocks that came of finishing the work of killed runs.
	recovered []Block
	// finishSweep is set from beginSweep until sweep.
	finishSweep func(report func(*link.Message))
	// gitNotesSize is 0 unless the guard has checks to make. See link.GitWork.
	gitNotesSize int

	saves          journal.Saves
	saver          Saver  // nil until the record is begun, or if undo is not connected
	stopCheckpoint func() // nil unless a checkpoint was taken
}

// markStarting keeps `cordon clean` from removing the private home that the plan uses, until the run has a record.
func (s *Sandbox) markStarting() {
	s.releaseStarting = journal.LockOutClean(s.Config().Host.StateDir())
}

func (s *Sandbox) endStarting() {
	if s.releaseStarting != nil {
		s.releaseStarting()
		s.releaseStarting = nil
	}
}

// openRecordsDir makes the workspace's folder of records, and finishes what killed runs have left undone.
func (s *Sandbox) openRecordsDir() {
	if s.Config().Host.StateDir() == "" {
		return
	}
	// The plan can hide the state directory only if it exists.
	s.recordsDir = s.Config().RecordsDir()
	if hostfs.Lstat(s.recordsDir).Mode == 0 {
		_ = hostfs.MakeDir(s.recordsDir, 0o700) // beginRecord meets the same error
	}
	held.RemoveLeftStandIns(s.recordsDir)
	journal.EachAbandoned(s.recordsDir, s.recoverKilled)
}

// Recovered returns the blocks that came of finishing the work of killed runs.
func (s *Sandbox) Recovered() []Block { return s.recovered }

// beginRecord fails only if the run cannot do without a record.
func (s *Sandbox) beginRecord() error {
	err := errors.New("neither HOME nor XDG_STATE_HOME is set")
	if s.recordsDir != "" {
		s.record, err = s.NewRecord(s.request)
	}
	s.endStarting()
	for _, block := range s.recovered {
		s.record.NoteBlock(block.Stored())
	}
	cannotSave := s.record == nil && s.saves != journal.SavesNone
	switch {
	case s.record == nil && s.HasCopies():
		return fmt.Errorf("the %s backend needs the state directory: %w", s.backend.Name(), err)
	case err != nil && s.request.Undoable:
		return fmt.Errorf("--undoable needs the state directory: %w", err)
	case cannotSave && hostfs.IsFull(err):
		s.warn("this run is not recorded, and so may not change your files: " + err.Error())
	case cannotSave:
		s.saves = journal.SavesNone
		s.warn("this run is not recorded, and cannot be undone: " + err.Error())
	case err != nil && s.recordsDir != "":
		s.warn("this run is not recorded: " + err.Error())
	}
	return InOrder(s.beginSweep, s.beginSaving)
}

// IsRecorded reports whether the sandbox has a record.
func (s *Sandbox) IsRecorded() bool { return s.record != nil }

// NewRecord begins the record of a command in this sandbox. Every value that is handed to the command, and so may be a
// secret, is redacted in it.
func (s *Sandbox) NewRecord(request Request) (*journal.Live, error) {
	c := s.Config()
	handed := slices.Clone(s.secrets.Values)
	named := slices.Clone(c.Host.Environ)
	for _, entry := range c.Policy.Entries(policy.EnvPass) {
		value, _ := c.Host.Getenv(entry.Text)
		handed = append(handed, value)
	}
	for _, entry := range c.Policy.Entries(policy.EnvSet) {
		if entry.Origin == paths.AgentOrigin { // plain settings and placeholders, unless the name says otherwise
			named = append(named, entry.Name+"="+entry.Text)
		} else {
			handed = append(handed, entry.Text)
		}
	}
	for _, value := range request.Env {
		handed = append(handed, value)
	}
	start := journal.Record{
		Workspace: c.Origin, Command: request.Argv, Undoable: s.saves != journal.SavesNone, Saves: s.saves,
	}
	if request.Recorded != nil {
		start.Command = request.Recorded
	}
	if request.Judged != "" {
		start.Command = []string{request.Argv[0], "-c", "--", request.Judged}
	}
	return journal.Begin(s.recordsDir, start, journal.NewRedactor(handed, named))
}

// RecordFailure follows Close after a step of the start has failed. It returns err as a *Failure.
func (s *Sandbox) RecordFailure(err error) error {
	failure := AsFailure(err)
	s.blocks.TellHeld() // what killed runs have left
	s.network.close()
	s.sweep()
	if s.record == nil && s.recordsDir != "" {
		s.record, _ = s.NewRecord(s.request) // the failure to report is the first one
	}
	if s.record == nil {
		s.blocks.Close()
		return failure
	}
	if s.stopCheckpoint != nil {
		s.CollectChanges(s.record, Reported{}, s.warn)
	}
	result := Result{ExitCode: failure.Status, Blocks: s.blocks.Close(), Changes: Changes{Recorded: true}}
	if errors.Is(err, ErrNoGuard) || errors.Is(err, ErrHostLacks) || errors.Is(err, backend.ErrOutdated) {
		s.record.Discard() // another attempt may follow, and a run has one record
	} else {
		s.endRecord(result)
	}
	return failure
}

func (s *Sandbox) endRecord(result Result) {
	if s.record == nil {
		return
	}
	if s.request.Purpose == Housekeeping {
		s.record.Discard()
		return
	}
	if err := s.record.End(result.Stored(s.warnings.List())); err != nil {
		s.warn("cannot record how the run ended: " + err.Error())
	}
	s.record.Tidy()
}

// Stored returns the result as the last line of a record keeps it.
func (r Result) Stored(warnings []string) journal.Record {
	end := journal.Record{
		ExitCode: r.ExitCode, Backend: r.Backend, Warnings: warnings,
		Changed: r.Changed, Folders: r.Folders, Refs: r.Refs, GitNotes: r.GitNotes, HostRuns: r.HostRuns,
		Recorded: r.Recorded, Saved: r.Saved,
	}
	for _, block := range r.Blocks {
		end.Blocked = append(end.Blocked, block.Stored())
	}
	for _, write := range r.Held {
		end.Held = append(end.Held, write.HeldWrite)
	}
	for _, connection := range r.Connections {
		end.Connections = append(end.Connections, journal.Connection(connection))
	}
	return end
}
