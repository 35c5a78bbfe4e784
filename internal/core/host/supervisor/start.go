package supervisor

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"syscall"

	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/home"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/spawn/forkinit"
)

// MakePlan is the second step of a start. It works out the mounts and the variables. If the backend can start init
// without a plan, it does that meanwhile: each takes a while, and neither needs the other.
func (s *Sandbox) MakePlan() error {
	s.markStarting()
	var planErr, initErr error
	var planning sync.WaitGroup
	plan := func() { planErr = s.planWalls() }
	if s.backend.StartsEarly() && forkinit.IsAhead() {
		plan() // init has started already, and this goroutine's stack has grown
	} else {
		planning.Go(plan)
	}
	if s.backend.StartsEarly() {
		s.init, initErr = s.backend.Start(nil)
	} else {
		forkinit.DiscardAhead()
	}
	planning.Wait()
	for _, block := range s.recovered {
		s.blocks.Force(block)
	}
	if initErr != nil {
		return HostFailure(s.backend, initErr)
	}
	return s.findCause(planErr)
}

func (s *Sandbox) planWalls() (err error) {
	s.secrets, err = s.supervisor.openSecrets(s.Config(), s.backend)
	s.openRecordsDir() // even after an error, which is recorded too
	if err != nil {
		return err
	}
	shape := s.shape
	shape.Command = s.request.onlyCommand()
	shape.SweepDir = s.newSweepDir()
	if s.backend.NeedsScratch() {
		shape.Scratch, s.removeScratch, err = s.supervisor.Scratch.Make(s.Config().Host.StateDir())
		if err != nil {
			return err
		}
	}
	if s.plan, err = newPlan(s.secrets, s.backend, shape); err != nil {
		return err
	}
	s.noteUnprotectedRules(s.plan.Rules)
	if s.transport.IsBridged() && (!shape.Guarded || s.backend.MayLackGuard()) {
		s.plan.Walls.StandInPorts = s.secrets.Config.Policy.AllowedPorts()
	}
	return nil
}

func (sup *Supervisor) openSecrets(c *config.Config, b backend.Backend) (Secrets, error) {
	if sup.OpenSecrets == nil {
		return Secrets{Config: c}, nil // checkFeatures has refused a policy that names any
	}
	return sup.OpenSecrets(c, b)
}

func newPlan(secrets Secrets, b backend.Backend, shape layout.Shape) (*layout.Plan, error) {
	if !isWalled(b) {
		return layout.Unconfined(secrets.Config, secrets.Inside), nil
	}
	return layout.New(secrets.Config, shape, secrets.Inside)
}

// RaiseWalls is the third step of a start. It has init build the planned walls, begins the record, and opens the
// gateway. It does not wait for init, whose failures Exec reports.
func (s *Sandbox) RaiseWalls() error {
	var err error
	if s.backend.StartsEarly() && s.request.Prepare == nil && !s.needsSweep() {
		err = InOrder(s.prepareHost, s.sendWalls, s.beginRecord) // the record is begun while init mounts
	} else {
		err = InOrder(s.beginRecord, s.prepareHost, s.sendWalls) // the backend, Prepare or the sweep needs it
	}
	if err != nil {
		return s.findCause(err)
	}
	return s.openNetwork()
}

func (s *Sandbox) prepareHost() error {
	for _, warning := range slices.Concat(s.secrets.Warnings, s.plan.Warnings) {
		s.warn(warning)
	}
	if err := CreateHostFiles(s.plan); err != nil {
		return err
	}
	if err := s.enterHome(); err != nil || s.request.Prepare == nil {
		return err
	}
	return s.request.Prepare()
}

func (s *Sandbox) enterHome() (err error) {
	s.stay, err = home.Enter(s.plan.Home)
	for _, warning := range s.stay.Warnings {
		s.warn(warning)
	}
	s.plan.UseLayers(s.stay.Layers)
	return err
}

// CreateHostFiles makes the folders and files that a plan needs on the host.
func CreateHostFiles(plan *layout.Plan) error {
	for _, folder := range plan.Folders {
		if err := hostfs.MakeDir(folder.Path, folder.Mode); err != nil {
			return fmt.Errorf("cannot make %w; private homes go where XDG_STATE_HOME says", err)
		}
	}
	for name, content := range plan.Files {
		//nolint:forbidigo // only Cordon chooses these paths, before any sandbox can reach the scratch folder
		if err := os.WriteFile(name, []byte(content), os.FileMode(link.FileMode(content))); err != nil {
			return err
		}
	}
	for name, target := range plan.Links {
		if err := syscall.Symlink(target, name); err != nil {
			return err
		}
	}
	return nil
}

func (s *Sandbox) sendWalls() (err error) {
	if !s.backend.StartsEarly() {
		if s.init, err = s.backend.Start(s.plan); err != nil {
			return fmt.Errorf("the %s backend cannot set up this policy: %w", s.backend.Name(), err)
		}
	}
	if s.isWalled() {
		// If init has failed already, its reason is waiting on the link.
		_ = s.Send(&link.Message{Kind: link.Build, Walls: s.plan.Walls})
	}
	return nil
}

// Exec is the last step of a start. It sends init the command and its streams, adds the rules and limits that init
// enforces, and waits until the command runs.
func (s *Sandbox) Exec(command link.Command, streams []int) error {
	if err := s.sendCommand(command, streams); err != nil {
		return err
	}
	return s.awaitStart()
}

func (s *Sandbox) sendCommand(command link.Command, fds []int) error {
	limits, err := s.supervisor.planLimits(s.Config(), s.backend)
	if err != nil {
		return err
	}
	command.Limits = limits.ByInit
	command.Guard.Rules = s.plan.Rules
	command.Guard.Writes = s.plan.Guarded
	command.Guard.Explain = s.request.Explain
	if s.request.hasCommandRules() {
		command.Guard.Commands = s.commandRules()
	}
	if s.record != nil && !s.transport.IsBridged() {
		command.Guard.Run = s.record.ID
		fds = append(fds, s.record.Descriptors()...)
	}
	answer := func(answer *link.Message) { _ = s.Send(answer) }
	s.keeper = &keeper{send: answer}
	if s.record != nil && s.plan.Guarded && s.transport.IsBridged() && !s.HasCopies() {
		command.Guard.AsksForRecords = true
		s.keeper = newKeeper(s.record.Run, s.plan.Rules, answer)
	}
	s.keeper.writeDisguised = s.writeDisguised
	s.keeper.setGroup = s.setGroup
	if s.savesInGuard() {
		command.Guard.Saves = link.Saves(s.saves)
	}
	if s.savesInGuard() && s.record != nil {
		var mounts []int
		command.Guard.Mounted, mounts = s.saver.OpenMounts()
		defer link.CloseAll(mounts)
		fds = append(fds, mounts...)
	}
	if limits.NewCgroup != nil {
		if s.cgroup, err = limits.NewCgroup(s.init.Pid, s.limitReached); err != nil {
			return err
		}
		fds = append(fds, s.cgroup.Procs()...)
	}
	err = s.Send(&link.Message{Kind: link.Exec, Command: command}, fds...)
	if errors.Is(err, syscall.EPIPE) || errors.Is(err, syscall.ECONNRESET) {
		return nil // init has gone, and awaitStart finds out why
	}
	return err
}

func (sup *Supervisor) planLimits(c *config.Config, b backend.Backend) (LimitPlan, error) {
	if sup.Limits == nil {
		return LimitPlan{}, nil // checkFeatures has refused a policy that has any
	}
	return sup.Limits.Plan(c, b)
}

func (s *Sandbox) awaitStart() error {
	for {
		message, fds, err := s.init.Link.Receive()
		switch {
		case err != nil:
			return s.init.ExplainEarlyEnd(err)
		case s.network.takeSocket(message, fds):
		case message.Kind == link.Terminal && len(fds) == 1:
			if err := s.Workload.AttachTerminal(fds[0]); err != nil {
				return err
			}
		case message.Kind == link.Started:
			link.CloseAll(fds)
			return nil
		default:
			link.CloseAll(fds)
			return s.StartError(message, s.request.Argv[0], &s.blocks)
		}
	}
}
