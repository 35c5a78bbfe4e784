package transfer

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/origin"
	"github.com/cordon/cordon/internal/core/shared/protect"
	"github.com/cordon/cordon/internal/feature/landing"
	"github.com/cordon/cordon/internal/feature/undo"
)

// Apply makes the changes that the rules allow, holds those that need review, and sets the rest aside in quarantine.
// If it is cut short once it has begun, Resume finishes it.
func (c *Changes) Apply() error {
	err := c.apply()
	for _, s := range c.steps {
		c.cameBack(s)
	}
	if err != nil || !c.isPartial {
		return err
	}
	return errPartial
}

var errPartial = errors.New("not all of the command's files came back, so none that it removed is removed here")

func (c *Changes) apply() error {
	if len(c.steps) == 0 {
		return nil
	}
	// If a frozen run holds the lock, the changes are stored all the same. Each step is judged only when it is taken.
	unlock, lockErr := hostfs.LockWithin(c.run.RecordsDir, c.Patience)
	if lockErr == nil {
		defer unlock()
	}
	in, err := c.commit()
	if err != nil {
		c.discard()
		return fmt.Errorf("the command's changes are lost, and the workspace is as it was: %w", err)
	}
	if lockErr != nil && len(in.steps) > 0 {
		return unfinished(c.run, lockErr)
	}
	return takeSteps(c.run, in, c.report)
}

func unfinished(run journal.Run, cause error) error {
	return fmt.Errorf("the changes of run %s are not all applied (%w); "+
		"mend that, and the next run in this workspace applies the rest", run.ID, cause)
}

// commit stores the intent, once the contents that it refers to are on the disk.
func (c *Changes) commit() (intent, error) {
	in := intent{rules: c.rules, steps: c.plan(protect.New(c.rules, c.run.RecordsDir))}
	in.noteSequencer()
	if len(in.steps) == 0 {
		c.discard()
		return in, nil
	}
	if _, err := c.spool.Write(nil); err != nil { // makes the file, if no step has content
		return in, err
	}
	if err := errors.Join(c.spool.file.Sync(), c.spool.file.Close()); err != nil {
		return in, err
	}
	return in, hostfs.WriteState(path.Join(c.run.IncomingDir(), intentFile), in.marshal())
}

// Resume finishes the Apply of a run that has ended, if it left one. It reports whether there was one.
// patience is as for Original.
func Resume(run journal.Run, patience time.Duration, report Report) (resumed bool, err error) {
	//nolint:forbidigo // the folder is in Cordon's state directory
	data, err := os.ReadFile(path.Join(run.IncomingDir(), intentFile))
	if hostfs.IsAbsent(err) {
		return false, hostfs.RemoveAll(run.IncomingDir())
	}
	var in intent
	if err == nil {
		in, err = parseIntent(data)
	}
	if err != nil {
		return false, fmt.Errorf("cannot apply the changes in %s: %w", run.IncomingDir(), err)
	}
	unlock, err := hostfs.LockWithin(run.RecordsDir, patience)
	if err != nil {
		return false, unfinished(run, err)
	}
	defer unlock()
	in.noteSequencer() // an earlier release has stored no notes
	return true, takeSteps(run, in, report)
}

// applier takes steps. Each can be taken again, with no further effect.
type applier struct {
	run    journal.Run
	rules  *protect.Rules
	lander *landing.Lander
	report Report
	spool  *os.File
	saver  *undo.Saver // nil if the run saves nothing
	buffer []byte
	// batch tells these steps from the run's others, and is the same after a crash.
	batch func() string
	// aside maps each refused new folder to its place in quarantine, where its contents follow it.
	aside map[string]string
	// stays has the folders that hold something which was not removed.
	stays   map[string]bool
	changed []string
}

func newApplier(run journal.Run, in intent, report Report) (*applier, error) {
	//nolint:forbidigo // the folder is in Cordon's state directory
	spool, err := os.Open(path.Join(run.IncomingDir(), spoolFile))
	batch := sync.OnceValue(func() string { // most changes put nothing aside
		digest := sha256.Sum256(in.marshal())
		return hex.EncodeToString(digest[:4])
	})
	var saver *undo.Saver
	if record, _ := run.Record(); record.Undoable {
		saver = undo.NewSaver(run, undo.ScopeOf(in.rules, record.Saves != journal.SavesMost))
	}
	rules := protect.New(in.rules, run.RecordsDir)
	return &applier{
		run:    run,
		rules:  rules,
		lander: landing.New(rules, run.ID),
		report: report,
		spool:  spool,
		saver:  saver,
		buffer: make([]byte, bufferSize),
		batch:  batch,
		aside:  map[string]string{},
		stays:  map[string]bool{},
	}, err
}

func takeSteps(run journal.Run, in intent, report Report) error {
	if len(in.steps) == 0 {
		return nil
	}
	a, err := newApplier(run, in, report)
	if err == nil {
		defer a.spool.Close()
		a.noteIndexes(in.steps)
	}
	for i := 0; err == nil && i < len(in.steps); i++ {
		err = a.take(i, in.steps[i])
	}
	if in.sequencer != nil {
		a.lander.Disarm(in.sequencer)
	}
	a.lander.Finish(origin.NoneSurvive, report)
	if a.saver != nil {
		a.saver.Close()
	}
	a.reportChanged(in.steps)
	if err != nil {
		return unfinished(run, err)
	}
	a.flush(in.steps)
	// The intent goes first, so that it is never there without the contents.
	//nolint:forbidigo // the folder is in Cordon's state directory
	return errors.Join(os.Remove(path.Join(run.IncomingDir(), intentFile)), hostfs.RemoveAll(run.IncomingDir()))
}

var errContested = errors.New("it changed on the host during the run, and stays as it is there")

// take takes a step, or reports why not. It returns an error only if no step could be taken now, as on a full disk.
func (a *applier) take(number int, s step) error {
	if folder, isAside := a.aside[parent(s.path)]; isAside {
		return a.putAside(s, folder+"/"+path.Base(s.path))
	}
	if a.aside[s.path] != "" {
		return nil
	}
	if !s.to.exists() && a.stays[s.path] {
		a.stays[parent(s.path)] = true
		return nil
	}
	err := checkSearchable(s.path)
	if err == nil {
		err = hostfs.With(s.path, true, func(entry hostfs.Entry) error { return a.takeAt(entry, s) })
	}
	isCutOff := hostfs.IsAbsent(err) || errors.Is(err, unix.ELOOP)
	switch {
	case err == nil, isCutOff && !s.to.exists():
		return nil
	case protect.IsTransient(err):
		return fmt.Errorf("%s: %w", s.path, err)
	case isCutOff, errors.Is(err, fs.ErrExist):
		err = errContested
	}
	return a.refuse(number, s, err)
}

func (a *applier) takeAt(entry hostfs.Entry, s step) error {
	_ = a.temporary(entry).Remove() // a crash may have left it
	seen, _ := entry.Stat()
	now, err := stateAt(entry, a.buffer)
	switch {
	case err != nil:
		return err
	case now.isDir() && s.to.isDir() && !s.was.exists():
		return checkSpelling(entry)
	case now == s.to && s.to != s.was:
		return nil
	case !s.to.exists() && now.isDir() != s.was.isDir(): // a later step, or the host, has put the new file there
		return nil
	case s.isContested || now != s.was:
		return errContested
	}
	decision, err := a.judge(s, entry)
	if err != nil {
		return err
	}
	if decision.Outcome == protect.Hold {
		return a.hold(entry, seen, s, &decision)
	}
	if decision.Class != protect.Free && kindOf(s.to.mode) == unix.S_IFREG {
		s.to.mode = landing.ProtectedMode(s.to.mode)
	}
	if err := a.save(s, seen, func() error { return a.perform(entry, seen, s) }); err != nil {
		return err
	}
	a.noteChanged(s)
	return a.updateRules(s, &decision)
}

// hold stores a step for review. The harmless part of a git config lands at once.
func (a *applier) hold(entry hostfs.Entry, seen hostfs.Info, s step, decision *protect.Decision) error {
	a.stays[parent(s.path)] = true
	v := landing.Version{File: held.File{Mode: landing.ProtectedMode(s.to.mode)}}
	perform := func() error { return a.lander.Perform(entry, decision, v) }
	if decision.Part == nil {
		return perform()
	}
	return a.save(s, seen, perform)
}

// checkSpelling is for a file system that ignores case, where a new folder may be a hidden or a denied one under
// another spelling.
func checkSpelling(entry hostfs.Entry) error {
	found := errContested
	_ = entry.Sibling(".").Each(0, func(child hostfs.Entry, _ uint32) error {
		if child.Name == entry.Name {
			found = nil
		}
		return nil
	})
	return found
}

// save calls perform once undo has the file that a step replaces.
func (a *applier) save(s step, seen hostfs.Info, perform func() error) error {
	if a.saver == nil || s.isPrivate {
		return perform()
	}
	// No file is written in place here.
	err := a.saver.Before(s.path, seen, undo.Remove)
	if err == nil {
		err = perform()
	}
	a.saver.After(err != nil)
	return err
}

func (a *applier) perform(entry hostfs.Entry, seen hostfs.Info, s step) error {
	const inherited = unix.S_ISGID | unix.S_ISVTX
	switch {
	case !s.to.exists():
		return entry.Remove()
	case !s.to.isDir():
		return a.install(entry, seen, s.record(), s.content(a.spool))
	case !s.was.exists():
		if err := unix.Mkdirat(entry.Dir, entry.Name, s.to.mode&0o777); err != nil {
			return err
		}
		seen, _ = entry.Stat()
		if plainMode(seen.Mode) != s.to.mode {
			_ = entry.Chmod(s.to.mode | seen.Mode&inherited) // some file systems have no modes
		}
		return nil
	}
	return entry.Chmod(s.to.mode | seen.Mode&inherited)
}

func (a *applier) temporary(beside hostfs.Entry) hostfs.Entry {
	return beside.Sibling(".cordon-" + a.run.ID)
}

// install puts a new inode at an entry in one step, so no other hard link is written to. It fails if the entry is no
// longer as it was seen.
func (a *applier) install(entry hostfs.Entry, seen hostfs.Info, r record, content io.Reader) error {
	temp := a.temporary(entry)
	err := create(temp, r, content, a.buffer)
	now, _ := entry.Stat()
	// Undo may have saved the file by a hard link, or hostfs borrowed a permission to read it. Both change these.
	now.Changed, now.Links = seen.Changed, seen.Links
	if err == nil && now != seen {
		err = errContested
	}
	if err == nil {
		err = temp.MoveTo(entry)
	}
	if err != nil {
		_ = temp.Remove()
	}
	return err
}
