// Package sweep gives protected paths their outcomes after a run that had no guard.
//
// While the run lasts, the backend shields some protected paths (layout.Sweep). The rest can change, so:
//
//   - baseline.go notes the files before the run, and store.go keeps that safe from a crash.
//   - scan.go finds what differs afterwards, on the host and in the private copies.
//   - judge.go puts the old files back, and then lands, holds or refuses each change as a new write.
//   - checkout.go does the same for the files that git was kept from writing. moves.go tells what git was doing.
//
// The sweep cannot tell the command's writes on the host from the user's, so it deletes none: what may neither land nor
// be held goes to the run's quarantine. Each step can be taken again after a crash.
package sweep

import (
	"fmt"
	"time"

	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/origin"
	"github.com/cordon/cordon/internal/core/shared/protect"
	"github.com/cordon/cordon/internal/feature/landing"
)

// Sweeper implements supervisor.Sweeper.
type Sweeper struct{}

// sweep is the work for one run.
type sweep struct {
	run journal.Run
	// dir has the baseline and the private copies. It is "" if nothing can be stored.
	dir string
	*baseline
	// rules watch the repositories, and judge all but the files that make a new one.
	rules  *protect.Rules
	report landing.Report
	// isUnfinished is set if something could not be done, so that the next run tries again.
	isUnfinished bool
}

// Begin implements supervisor.Sweeper.
func (Sweeper) Begin(plan *layout.Plan, run journal.Run) (finish func(func(*link.Message)), err error) {
	s := &sweep{run: run, rules: protect.New(plan.Sweep.Rules, run.RecordsDir)}
	if run.RecordsDir != "" {
		s.dir = plan.Sweep.Dir
	}
	if err := s.begin(plan); err != nil {
		s.rules.Finish(origin.NoneSurvive)
		s.clear()
		return nil, fmt.Errorf("no write guard runs here, and the protected files cannot be noted (%w); "+
			"make room in the state directory, as `cordon clean` does", err)
	}
	return func(report func(*link.Message)) { s.finish(plan.Timeout, report) }, nil
}

func (s *sweep) begin(plan *layout.Plan) error {
	if s.dir == "" && len(plan.Sweep.Copies) > 0 {
		return fmt.Errorf("%s cannot be made", plan.Sweep.Dir)
	}
	if s.dir != "" {
		unlock, err := hostfs.LockWithin(s.run.RecordsDir, plan.Timeout)
		if err != nil {
			return err
		}
		defer unlock()
		if err := s.run.PlanSweep(s.dir); err != nil {
			return err
		}
		if err := hostfs.MakeDir(s.dir, 0o700); err != nil {
			return err
		}
	}
	if err := s.takeBaseline(&plan.Sweep); err != nil {
		return err
	}
	if err := s.watch(); err != nil {
		return err
	}
	return s.store(baselineFile, s.lines())
}

// watch takes or joins the snapshot of each repository that was there before the run.
func (s *sweep) watch() error {
	for gitDir, identity := range s.gitDirs {
		if hostfs.Identity(gitDir) != identity {
			continue
		}
		if err := s.rules.Watch(gitDir); err != nil {
			return err
		}
	}
	return nil
}

// Resume implements supervisor.Sweeper.
func (Sweeper) Resume(killed journal.Run, patience time.Duration, report func(*link.Message)) {
	pending, _ := killed.Pending()
	s := &sweep{run: killed, dir: pending.SweepDir, report: report}
	s.moveListed(pending)
	for _, warning := range pending.Warnings {
		s.report.Notice("from run " + killed.ID + ": " + warning)
	}
	if pending.GitNotes != nil {
		s.finishForGuard(pending, patience)
	}
	var err error
	if pending.Sweep {
		s.baseline = baselineOfEarlierRelease(pending)
	} else if s.dir != "" {
		s.baseline, err = loadBaseline(s.dir)
	}
	switch {
	case err != nil && !hostfs.IsAbsent(err): // without the file, the command never started
		s.report.Notice("cannot judge what run " + killed.ID + " left at protected paths: " + err.Error())
	case s.baseline == nil:
		s.clear()
	default:
		s.rules = protect.New(s.planRules, killed.RecordsDir)
		s.finish(patience, report)
	}
}

func (s *sweep) finish(patience time.Duration, report landing.Report) {
	s.report = report
	defer s.lock(patience)()
	s.judge(s.scan())
	s.clear()
}

// finishForGuard makes the checks in git's files that a guard was to make when its command ended.
func (s *sweep) finishForGuard(pending journal.Pending, patience time.Duration) {
	defer s.lock(patience)()
	lander := landing.New(protect.New(pending.Rules, s.run.RecordsDir), s.run.ID)
	lander.Disarm(pending.GitNotes)
	lander.Finish(origin.NoneSurvive, s.report)
}

// lock goes on without the lock if a frozen run holds it, as that is better than to leave a planted file.
func (s *sweep) lock(patience time.Duration) (unlock func()) {
	if s.run.RecordsDir != "" {
		if unlock, err := hostfs.LockWithin(s.run.RecordsDir, patience); err == nil {
			return unlock
		}
	}
	return func() {}
}

// clear ends the sweep, unless some of it is left for the next run.
func (s *sweep) clear() {
	if s.isUnfinished || s.run.RecordsDir == "" {
		return
	}
	if s.dir != "" {
		// The baseline goes first, or a crash could leave it with copies that seem to have been emptied.
		_ = hostfs.Own(s.dir + "/" + baselineFile).Remove()
		_ = hostfs.Own(s.dir).RemoveAll()
	}
	s.run.ClearPending()
}
