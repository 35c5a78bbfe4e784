// Package supervisor runs one command from the host's side: it starts init,
// serves the gateway, relays signals and the terminal, and collects the result.
package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/cordon/cordon/internal/backend/remote/copies"
	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/scratch"
	"github.com/cordon/cordon/internal/core/host/terminal"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/spawn/forkinit"
	"github.com/cordon/cordon/internal/feature/commandrules"
	"github.com/cordon/cordon/internal/feature/credentials"
	"github.com/cordon/cordon/internal/feature/limits/cgroup"
	"github.com/cordon/cordon/internal/feature/undo"
)

// Request is a command to run.
type Request struct {
	Config *config.Config
	Argv   []string
	// IsScript says that Argv is the shell that Cordon chose, and its last word the user's string.
	IsScript bool
	// Judged, if it is set, is the user's string, which Cordon has wrapped to make that last word.
	Judged string
	// Reply, if it is set, is the command's descriptor 3.
	Reply *os.File
	// Prepare, if it is set, gets the command's variables before the walls are built.
	Prepare func(env map[string]string) error
	// Own marks a command of Cordon's, to which no command rule applies.
	Own     bool
	Env     map[string]string // added to the policy's
	Dir     string            // "" for the config's
	Streams [3]int
	// Foreground makes this process stand in for the command: it relays the
	// signals that it gets, and stops when the command stops.
	Foreground bool
	// Undoable saves everything, whatever the policy says. Explain needs the guard. Unlisted leaves no record.
	Undoable, Explain, Unlisted bool
	// Screen, if it is set, gets what would go to the terminal, and a writer to that.
	Screen    func(io.Writer) io.WriteCloser
	OnBlock   func(Block)
	OnWarning func(string)

	outside *outside
	calls   *calls // set for the walls of a warm sandbox, which have no command of their own
}

// Run is a command that has been started.
type Run struct {
	caller
	backend  backend.Backend
	traits   initproc.Traits
	scratch  *scratch.Folder
	init     *initproc.Process
	group    *cgroup.Group
	plan     *layout.Plan
	vault    *credentials.Vault
	rules    *commandrules.Rules // nil until a command is judged
	ctx      context.Context     // ends with the run
	cancel   context.CancelFunc
	network  network
	backstop backstop
	blocks   blockLog

	recordsDir string        // "" with no state directory
	record     *journal.Live // nil if there is nowhere to keep one
	saves      journal.Saves
	checkpoint *undo.Checkpoint // nil unless one was taken
	// hasRecord tells a clean that the run is no longer only starting.
	hasRecord func()
	recovered []Block
	changed   changeList
	warnings  warningLog

	exited bool // init has said that nothing else inside is alive
	done   chan struct{}
	result Result
}

// Start returns once the command is running. Its errors are *Failure.
func (sup *Supervisor) Start(request Request) (*Run, error) {
	request.Config = request.Config.WithPresets()
	p, notify, told := request.Config.Policy, request.OnWarning, new(warningLog)
	request.OnWarning = func(warning string) { told.add(warning, notify) } // each attempt has much the same
	warnings, err := checkEnforceable(p)
	for _, warning := range append(p.Warnings(), warnings...) {
		request.OnWarning(warning)
	}
	if err == nil && request.calls == nil {
		err = request.takeOutside()
	}
	if err != nil {
		return nil, err
	} else if request.outside != nil {
		return start(request, backend.None(), false)
	}
	var run *Run
	err = firstWorking(request.Config, func(chosen backend.Backend) (err error) {
		if own, isBuilt := chosen.(built); isBuilt {
			run, err = startBuilding(request, own)
		} else {
			run, err = startIn(request, chosen)
		}
		return err
	})
	if !errors.Is(err, errHost) {
		return run, err
	}
	// Only the host's lack may lead here. Were it any failure, a workspace
	// could cause one to be rid of the walls.
	if !p.On(policy.Fallback) || request.calls != nil {
		return nil, &Failure{Unavailable, err}
	}
	request.OnWarning(fallbackWarning(p, err))
	return start(request, backend.None(), false)
}

// startIn goes without the guard where it must, if the request can.
func startIn(request Request, chosen backend.Backend) (run *Run, err error) {
	traits, p := chosen.Traits(), request.Config.Policy
	if block, isLost := lostGuard(p, traits); isLost {
		return nil, (&blockLog{notify: request.OnBlock, extraHint: p.Hint()}).refuse(block)
	} else if request.Config, err = fit(request.Config, chosen.Name(), traits, request.OnWarning); err != nil {
		return nil, asFailure(err)
	}
	switch {
	case traits.Bridged && !traits.StaysWarm && request.calls != nil:
		return nil, asFailure(fmt.Errorf("%w on the %s backend", errNotWarm, chosen.Name()))
	case traits.NoGuard != nil && (request.needsGuard() != "" || request.hasRules()):
		err = unfit{fmt.Errorf("%w: %w", errGuard, traits.NoGuard)}
	default:
		run, err = start(request, chosen, p.On(policy.Guard) && traits.NoGuard == nil)
		if errors.Is(err, copies.ErrOutdated) {
			run, err = start(request, chosen, p.On(policy.Guard))
		}
		if errors.Is(err, errGuard) && request.needsGuard() == "" {
			run, err = start(request, chosen, false)
		}
	}
	switch {
	case !errors.Is(err, errGuard) || request.calls != nil:
		return run, err
	case request.needsGuard() != "":
		return nil, &Failure{Unavailable, fmt.Errorf("%s needs the guard, and %w", request.needsGuard(), err)}
	}
	return nil, &Failure{Unavailable, noRulesWithout(err)}
}

// needsGuard names what cannot do without the guard, or returns "".
func (r Request) needsGuard() string {
	switch {
	case r.Explain:
		return "--explain"
	case r.Config.Launch != nil && !r.Own:
		return "an autonomous agent"
	case r.calls != nil:
		return "a warm sandbox"
	}
	return ""
}

func noRulesWithout(guard error) error {
	return fmt.Errorf("commands.deny and commands.allow cannot be enforced, as %w; remove them to run without", guard)
}

func fallbackWarning(p *policy.Policy, cause error) string {
	return fmt.Sprintf("running unconfined, with NO sandbox, as fallback = true (%s) allows: %v", p.Origin(policy.Fallback), cause)
}

func planFor(v *credentials.Vault, walled bool, shape layout.Shape) (*layout.Plan, error) {
	if !walled {
		return layout.Unconfined(v.Config, v.Inside), nil
	}
	return layout.New(v.Config, shape, v.Inside)
}

func start(request Request, chosen backend.Backend, guarded bool) (*Run, error) {
	r := &Run{caller: caller{Request: request}, backend: chosen, traits: chosen.Traits(), saves: request.wantsSaved(), done: make(chan struct{})}
	if r.calls == nil {
		r.terminal = terminal.Find(request.Streams)
	}
	if guarded = guarded && r.walled(); !guarded && r.needsGuard() != "" {
		return nil, asFailure(fmt.Errorf("%s needs the write guard, which is off; `cordon policy` shows why", r.needsGuard()))
	}
	r.blocks = blockLog{extraHint: request.Config.Policy.Hint(), notify: func(block Block) {
		r.record.NoteBlock(block.stored())
		request.OnBlock(block)
	}}
	if r.calls != nil {
		r.blocks.each = r.calls.block
	}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	if err := r.launch(guarded); err != nil {
		failure := asFailure(err)
		if r.cleanUp(); r.record == nil && r.recordsDir != "" {
			r.record, _ = r.begin(r.Request) // the failure is what matters
		}
		if r.record != nil {
			r.record.Settled()
		}
		if r.checkpoint != nil {
			r.collectChanges(r.record, nil, false, r.warn)
		}
		// After these, the run may be tried again another way.
		r.Unlisted = r.Unlisted || errors.Is(err, errGuard) || errors.Is(err, errHost) || errors.Is(err, copies.ErrOutdated)
		r.endRecord(Result{ExitCode: failure.Status, Blocks: r.blocks.close(), Changes: Changes{Recorded: true}})
		return nil, failure
	}
	go r.supervise()
	return r, nil
}

func (r *Run) walled() bool { return r.backend.Name() != policy.None }

func (r *Run) makePlan(guarded bool) (err error) {
	r.vault, err = credentials.Open(r.Config, r.walled())
	if r.openRecordsDir(); err != nil {
		return err
	}
	var shape layout.Shape
	if shape, r.scratch, err = shapeFor(r.traits, guarded, func() (*scratch.Folder, error) { return scratch.Make(r.Config.Host.StateDir()) }); err == nil {
		r.plan, err = planFor(r.vault, r.walled(), shape)
	}
	if err == nil && r.traits.Bridged && (!guarded || r.traits.MayLackGuard) {
		r.plan.Walls.StandInPorts = r.vault.Config.Policy.AllowedPorts()
	}
	return err
}

// blame explains the failure of a backend that starts after the plan. A workspace can cause that, so only a probe can show that the host has.
func (r *Run) blame(cause error) error {
	if final, is := errors.AsType[initproc.NoFallbackError](cause); is {
		return final
	} else if errors.Is(cause, copies.ErrOutdated) {
		return cause
	} else if lack := probe(r.backend); errors.Is(lack, errHost) || (lack != nil && layout.InsideSandbox()) {
		return lack
	}
	return cause
}

func (r *Run) launch(guarded bool) error {
	// The plan rests on a private home that a clean must not take away now.
	r.hasRecord = sync.OnceFunc(journal.Starting(r.Config.Host.StateDir()))
	defer r.hasRecord()
	// Making namespaces and planning the mounts each take a while, and neither needs the other.
	var planErr, err error
	var planning sync.WaitGroup
	if plan := func() { planErr = r.makePlan(guarded) }; r.traits.Early && forkinit.IsAhead() {
		plan() // there is nothing to wait for, and this stack has grown already
	} else {
		planning.Go(plan)
	}
	if r.traits.Early {
		r.init, err = r.backend.Start(nil)
	} else {
		forkinit.DiscardAhead()
	}
	planning.Wait()
	for _, block := range r.recovered {
		r.blocks.force(block)
	}
	// Where nothing else needs the record, it is begun while init mounts.
	steps := []func() error{r.beginRecord, r.prepare, r.raiseWalls}
	if r.traits.Early && r.Prepare == nil {
		steps = []func() error{r.prepare, r.raiseWalls, r.beginRecord}
	}
	if err != nil {
		planErr = hostFailure(r.backend, err)
	}
	for i := 0; planErr == nil && i < len(steps); i++ {
		planErr = steps[i]()
	}
	if _, isBlock := errors.AsType[*Refusal](planErr); planErr != nil && !isBlock && !r.traits.Early {
		return r.blame(planErr)
	}
	if planErr != nil {
		return planErr
	}
	if err := r.openNetwork(); err != nil {
		return err
	}
	r.catchSignals()
	if err := r.sendCommand(); err != nil {
		return err
	}
	return r.awaitStart()
}

func (r *Run) prepare() error {
	if r.calls == nil {
		if block, denied := r.judge(r.Request); denied {
			return r.blocks.refuse(block)
		}
	}
	for _, warning := range append(r.vault.Warnings, r.plan.Warnings...) {
		r.warn(warning)
	}
	if err := createHostFiles(r.plan); err != nil || r.Prepare == nil {
		return err
	}
	return r.Prepare(r.plan.Env)
}

func (r *Run) raiseWalls() (err error) {
	if !r.traits.Early {
		if r.init, err = r.backend.Start(r.plan); err != nil {
			return fmt.Errorf("the %s backend cannot set up this policy: %w", r.backend.Name(), err)
		}
	}
	if r.link = r.init.Link; r.walled() {
		// If init has failed already, its reason is waiting on the link.
		_ = r.init.Link.Send(&link.Message{Kind: link.Build, Walls: r.plan.Walls})
	}
	return nil
}

// command returns what init needs to know of a request.
func (r *Run) command(request Request, warn func(string)) link.Command {
	// This mends a slip such as "Bearer $KEY", which the caller's shell fills in.
	withoutCredentials := func(text, place string) string {
		hidden := r.vault.Inside.Hide(text)
		if hidden != text {
			warn(place + " held a credential's real value; the command gets the placeholder there")
		}
		return hidden
	}
	command, env := link.Command{Dir: request.dir(), Script: request.IsScript}, maps.Clone(r.plan.Env)
	maps.Copy(env, request.Env)
	for _, argument := range request.Argv {
		command.Argv = append(command.Argv, withoutCredentials(argument, "an argument"))
	}
	if request.outside != nil {
		command.Argv[0], env["PATH"] = request.outside.program, request.outside.search
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		command.Env = append(command.Env, name+"="+withoutCredentials(env[name], name))
	}
	return command
}

func (r *Run) sendCommand() error {
	limits, err := planLimits(r.Config, r.walled(), r.traits)
	if err != nil {
		return err
	}
	var command link.Command
	var fds []int
	if r.calls == nil {
		command = r.command(r.Request, r.warn)
		fds = r.streams(&command)
	}
	command.Limits = limits.byInit
	command.Guard = link.Guard{Rules: r.plan.Rules, Writes: r.plan.Guarded, Explain: r.Explain, Warm: r.calls != nil}
	if r.hasRules() {
		command.Guard.Commands = r.commands()
	}
	if r.record != nil && !r.traits.Bridged {
		command.Guard.Run, fds = r.record.ID, append(fds, r.record.Descriptors()...)
	}
	if r.savesInGuard() {
		command.Guard.Saves = string(r.saves)
	}
	if r.savesInGuard() && r.record != nil {
		var mounts []int
		command.Guard.Mounted, mounts = r.openMounts()
		defer link.CloseAll(mounts)
		fds = append(fds, mounts...)
	}
	if limits.site != nil {
		if r.group, err = limits.site.Create(r.init.Pid, r.Config.Policy.Limits()); err != nil {
			return fmt.Errorf("cannot enforce the limits by %s: %w", limits.site.Kind, err)
		}
		fds = append(fds, r.group.Procs...)
	}
	if err := r.init.Link.Send(&link.Message{Kind: link.Exec, Command: command}, fds...); err != nil && !isHangUp(err) {
		return err
	}
	return nil
}

func (r *Run) awaitStart() error {
	for {
		message, fds, err := r.init.Link.Receive()
		if err != nil {
			if r.init.Explain != nil {
				err = cmp.Or(r.init.Explain(), err)
			}
			return fmt.Errorf("the sandbox's init ended before the command started (%w)", err)
		}
		switch {
		case r.network.take(message, fds):
		case message.Kind == link.Terminal && len(fds) == 1 && r.terminal != nil:
			if err := r.attach(fds[0]); err != nil {
				return err
			}
		default:
			link.CloseAll(fds)
			return r.startResult(message, r.Argv[0], r.blocks.refuse)
		}
	}
}

func (r *Run) cleanUp() {
	r.cancel()
	switch {
	case r.exited && r.walled() && r.traits.Early && r.group == nil && !r.Own:
		r.init.Leave()
	case r.exited:
		r.init.Release()
	case r.init != nil:
		r.init.End()
	}
	r.checkpoint.Stop()
	if r.group != nil {
		r.group.Remove()
	}
	if r.scratch.Remove(); r.terminal != nil {
		r.terminal.Close()
	}
	r.releaseSignals()
	r.result.Connections = r.network.close()
}
