package supervisor

import (
	"context"
	"syscall"

	"github.com/cordon/cordon/internal/core/host/backend"
	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/core/host/home"
	"github.com/cordon/cordon/internal/core/host/ignored"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/host/remask"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// Sandbox is the host's side of one set of walls: its plan, its init, its gateway and its record.
//
// It starts by FitPolicy, MakePlan, RaiseWalls and Exec, in that order. If one of them fails, Close and RecordFailure
// must follow. Otherwise Serve, Close and Finish must.
type Sandbox struct {
	// Workload must be set before the first step. So must Observer, if there is one.
	Workload Workload
	Observer Observer

	supervisor *Supervisor
	request    Request
	attempt
	transport backend.Transport
	ctx       context.Context // ends with the sandbox
	cancel    context.CancelFunc

	// The steps of the start set these.
	shape         layout.Shape
	secrets       Secrets
	removeScratch func() // nil unless the backend needs a scratch folder
	plan          *layout.Plan
	stay          *home.Stay
	judge         CommandJudge // nil until a command is judged
	init          *initproc.Process
	cgroup        Cgroup // nil unless a limit could use one
	network       network
	recording
	attendance

	blocks   BlockLog
	warnings *WarningLog
	changed  ChangeList
	clues    Clues
	hostRuns hostRunsWatch
	ignored  *ignored.Keeper // nil until the saving has begun

	// Serve sets these.
	backstop backstop
	masks    *remask.Masks // nil if the command works on copies
	exited   bool          // init has said that the command has ended, and that nothing else inside is alive
	stopped  *link.Message // see serveKeeper
	result   Result
}

// Workload is what a sandbox is for: the one command of a Run, or the many commands of a warm sandbox.
type Workload interface {
	// AttachTerminal takes over the master of the pty that init has made for the command in Exec.
	AttachTerminal(master int) error
	// Deliver is offered each message before the sandbox handles it. If it takes the message, it owns the descriptors.
	Deliver(message *link.Message, fds []int) (isTaken bool)
	// IsClosing reports whether the link was closed on purpose.
	IsClosing() bool
	// Abort kills everything in the sandbox, as the walls no longer hold.
	Abort()
}

// Observer is told of everything that happens in a sandbox, including the repeats that the sandbox's own logs drop.
type Observer interface {
	Blocked(Block)
	Warned(string)
	Connected(gateway.Connection)
	Signed(journal.Signature)
}

// newSandbox makes nothing yet.
func (sup *Supervisor) newSandbox(request Request, a attempt) *Sandbox {
	s := &Sandbox{supervisor: sup, request: request, attempt: a, transport: a.backend.Transport()}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.warnings = NewWarningLog(request.OnWarning)
	s.blocks.ExtraHint = request.Config.Policy.Hint()
	s.blocks.Notify = func(block Block) {
		s.record.NoteBlock(block.Stored())
		request.OnBlock(block)
	}
	s.blocks.observe = func(block Block) {
		if s.Observer != nil {
			s.Observer.Blocked(block)
		}
	}
	return s
}

// InOrder takes steps until one fails.
func InOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// Config returns the config that the sandbox enforces.
func (s *Sandbox) Config() *config.Config { return s.request.Config }

// BackendName returns the name of the backend that made the walls.
func (s *Sandbox) BackendName() string { return s.backend.Name() }

// Shape returns the kind of plan that the backend needs, once FitPolicy has run.
func (s *Sandbox) Shape() layout.Shape { return s.shape }

// Plan returns what MakePlan has made.
func (s *Sandbox) Plan() *layout.Plan { return s.plan }

// Init returns the sandbox's init, once the walls are raised.
func (s *Sandbox) Init() *initproc.Process { return s.init }

// Gateway returns the sandbox's gateway, once the walls are raised. It is nil if there are no walls.
func (s *Sandbox) Gateway() *gateway.Gateway { return s.network.gateway }

// HasSecrets reports whether the sandbox uses any credential or stored secret.
func (s *Sandbox) HasSecrets() bool { return len(s.secrets.Values) > 0 }

// HasCopies reports whether commands work on copies of the host's files.
func (s *Sandbox) HasCopies() bool { return s.transport == backend.Copying }

func (s *Sandbox) isWalled() bool { return isWalled(s.backend) }

func isWalled(b backend.Backend) bool { return b.Name() != policy.None }

// Send sends a message to init.
func (s *Sandbox) Send(message *link.Message, fds ...int) error {
	return s.init.Link.Send(message, fds...)
}

// Signal sends a signal to the command's first process.
func (s *Sandbox) Signal(signal syscall.Signal) error {
	if signal == syscall.SIGKILL && s.transport.IsBridged() {
		s.killAfter(0, statusKilled)
	}
	return s.Send(&link.Message{Kind: link.SignalProcess, Number: int64(signal)})
}

func (s *Sandbox) warn(warning string) {
	s.warnings.Add(warning)
	if s.Observer != nil {
		s.Observer.Warned(warning)
	}
}

// Close ends init, and removes what was made on the host for it. The gateway and the record stay open.
func (s *Sandbox) Close() {
	s.endStarting()
	s.cancel()
	// Init may outlive this program only if nothing waits for it: no cgroup to remove, and no run to follow.
	mayStay := s.isWalled() && s.backend.StartsEarly() && s.cgroup == nil && s.request.Purpose != Housekeeping
	switch {
	case s.exited && mayStay:
		s.init.Leave()
	case s.exited:
		s.init.Release()
	case s.init != nil:
		s.init.End()
	}
	if s.stopCheckpoint != nil {
		s.stopCheckpoint()
	}
	if s.cgroup != nil {
		s.cgroup.Remove()
	}
	s.stay.Leave()
	if s.removeScratch != nil {
		s.removeScratch()
	}
}

// Finish follows Serve and Close. It closes the gateway, sweeps the workspace if no guard ran, and ends the record.
func (s *Sandbox) Finish() Result {
	s.result.Connections = s.network.close()
	s.ExplainExit(s.result.ExitCode, s.warn)
	if s.exited && s.request.Purpose == UserCommand {
		s.ExplainEnd(Ending{s.request, s.result.ExitCode, &s.clues, &s.blocks, s.warn})
	}
	s.sweep()
	sawEveryWrite := (s.plan.Guarded || s.HasCopies()) && s.exited && s.result.Err == nil
	s.result.Changes = s.CollectChanges(s.record, Reported{s.changed.Take(), sawEveryWrite}, s.warn)
	s.result.Held = s.blocks.TellHeld()
	s.result.Blocks = s.blocks.Close()
	s.endRecord(s.result)
	if s.record != nil {
		s.result.Record = s.record.ID
	}
	return s.result
}
