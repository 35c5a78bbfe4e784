package supervisor

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/core/host/job"
	"github.com/cordon/cordon/internal/core/shared/bigstack"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// Process is a command that has started, in a fresh sandbox or in a warm one.
type Process interface {
	Signal(syscall.Signal) error
	Wait() Result
}

// Result is how a command ended.
type Result struct {
	ExitCode int
	Backend  string
	Blocks   []Block
	// Held has every write that waits for review. Blocks only sums them up.
	Held []HeldWrite
	Changes
	Connections []gateway.Connection
	// Record names the run in the journal. It is "" if there is no record.
	Record string
	// Interrupted means that Ctrl-C ended the command, and reached no other process.
	Interrupted bool
	// Err is set if the sandbox itself was lost.
	Err error
}

// Run is one command in a sandbox of its own.
type Run struct {
	sandbox     *Sandbox
	job         *job.Job
	interrupted bool
	done        chan struct{}
	result      Result
}

// Start returns once the command is running. Its errors are *Failure.
func (sup *Supervisor) Start(request Request) (run *Run, err error) {
	err = sup.TryBackends(request, func(s *Sandbox) (err error) {
		run, err = startRun(s)
		return err
	})
	if errors.Is(err, ErrNoGuard) {
		return nil, explainNoGuard(request, err)
	}
	return run, err
}

// Complete is Start and then Wait.
func (sup *Supervisor) Complete(request Request) (Result, error) {
	run, err := sup.Start(request)
	if err != nil {
		return Result{}, err
	}
	return run.Wait(), nil
}

// ClipboardBlock returns the block for a write to the clipboard that did not reach the terminal.
func ClipboardBlock() Block {
	const hint = "a command may copy text only just after you press a key in it"
	return Block{Category: "terminal", What: "a write to the clipboard", Hint: hint}
}

// startRun is one attempt to start a command, on one backend.
func startRun(s *Sandbox) (*Run, error) {
	options := s.request.JobOptions()
	options.OnCopyDropped = func() { s.blocks.Add(ClipboardBlock()) }
	r := &Run{sandbox: s, job: job.New(options, s), done: make(chan struct{})}
	s.Workload = r
	s.attend()
	err := InOrder(
		s.FitPolicy,    // policy: refuse what this backend cannot enforce
		s.MakePlan,     // plan: work out the mounts and variables, while init starts
		r.judgeCommand, // refuse a command that the rules deny
		s.RaiseWalls,   // walls: have init build them, and open the gateway
		r.startCommand, // command: hand it to init, and wait until it runs
	)
	if err != nil {
		s.Close()
		r.job.Close()
		return nil, s.RecordFailure(err)
	}
	go r.supervise() // record: finished once the command has ended
	return r, nil
}

func (r *Run) judgeCommand() error {
	s := r.sandbox
	if block, isDenied := s.Judge(s.request); isDenied {
		return s.blocks.Refuse(block)
	}
	return nil
}

func (r *Run) startCommand() error {
	s := r.sandbox
	r.job.CatchSignals()
	command := s.Command(s.request, s.warn)
	streams := r.job.Streams(&command)
	return s.Exec(command, streams)
}

// supervise serves the sandbox until the command has ended, and then finishes the record.
func (r *Run) supervise() {
	bigstack.Grow()
	defer close(r.done)
	r.job.RelaySignals()
	disarm := r.sandbox.ArmTimeout()
	_ = r.sandbox.Serve() // Finish returns the same error
	disarm()
	r.job.Finish(0)
	r.sandbox.Close()
	r.job.Close()
	if attendant := r.sandbox.attendant; attendant != nil {
		attendant.Ended()
	}
	r.result = r.sandbox.Finish()
	r.result.Interrupted = r.interrupted
}

// Wait returns once nothing that the command started is left.
func (r *Run) Wait() Result {
	<-r.done
	return r.result
}

// Signal sends a signal to the command's first process.
func (r *Run) Signal(signal syscall.Signal) error { return r.sandbox.Signal(signal) }

// AttachTerminal implements Workload.
func (r *Run) AttachTerminal(master int) error {
	if !r.job.HasTerminal() {
		link.CloseAll([]int{master})
		return errors.New("init sent a terminal that was not asked for")
	}
	return r.job.Attach(master)
}

// Deliver implements Workload. It does job control, and leaves every message to the sandbox.
func (r *Run) Deliver(message *link.Message, _ []int) (isTaken bool) {
	switch message.Kind {
	case link.Stopped:
		r.job.Stopped(syscall.Signal(message.Number))
	case link.Exited:
		r.interrupted = r.job.Finish(syscall.Signal(message.Signal))
	default:
	}
	return false
}

// IsClosing implements Workload. A run ends only by its command's exit.
func (r *Run) IsClosing() bool { return false }

// Abort implements Workload. Init ends everything else once the command is dead.
func (r *Run) Abort() { _ = r.Signal(syscall.SIGKILL) }

// explainNoGuard says why a request could not go without the guard.
func explainNoGuard(request Request, cause error) error {
	if needs := request.NeedsGuard(); needs != "" {
		return &Failure{Unavailable, fmt.Errorf("%s needs the guard, and %w", needs, cause)}
	}
	return &Failure{Unavailable, rulesNeedGuard(cause)}
}

func rulesNeedGuard(cause error) error {
	return fmt.Errorf("commands.deny and commands.allow cannot be enforced, as %w; remove them to run without", cause)
}
