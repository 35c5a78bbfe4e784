package supervisor

import (
	"syscall"
	"time"

	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/core/host/remask"
	"github.com/cordon/cordon/internal/core/shared/bigstack"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/limits/cgroup"
)

// Result is how a run ended.
type Result struct {
	ExitCode int
	Backend  string
	Blocks   []Block
	Changes
	Connections []gateway.Connection
	// Record names the run in the journal. It is "" if there is no record.
	Record string
	// Interrupted means that Ctrl-C ended the command, and reached nothing else.
	Interrupted bool
	// Err is set if the sandbox itself was lost.
	Err error
}

// Complete is Start and then Wait.
func (sup *Supervisor) Complete(request Request) (Result, error) {
	run, err := sup.Start(request)
	if err != nil {
		return Result{}, err
	}
	return run.Wait(), nil
}

// Wait returns once nothing that the command started is left.
func (r *Run) Wait() Result {
	<-r.done
	return r.result
}

// supervise reads the link. All that comes over it now is untrusted.
func (r *Run) supervise() {
	bigstack.Grow()
	defer close(r.done)
	stopWatching := r.watchCgroup()
	r.relaySignals()
	if r.walled() {
		close(r.network.started)
	}
	switch {
	case r.traits.Unmounted || r.traits.Copies: // paths are judged as they are used, or the files are copies
	case r.init.Pid == 0:
		remask.WatchOnly(r.ctx, r.plan.Masks, r.lostMask)
	default:
		remask.Watch(r.ctx, r.init.Pid, r.plan.Masks, r.lostMask)
		remask.Watch(r.ctx, r.init.Pid, r.plan.Frozen, func(string, error) {}) // the sweep follows
	}
	r.result = Result{ExitCode: Unavailable, Backend: r.backend.Name()}
	disarm := r.armBackstop()
	for !r.exited {
		message, fds, err := r.init.Link.Receive()
		if err != nil && r.calls != nil && r.calls.isClosing() {
			r.result.ExitCode = 0
			break
		} else if err != nil {
			r.result.Err = &Failure{Unavailable, r.lost()}
			break
		}
		if message.Kind == link.Changed && r.traits.Copies { // a change to a copy may not come back
			link.CloseAll(fds)
			continue
		} else if message.Kind == link.Dialled {
			r.network.answered(fds)
			continue
		}
		if (message.Kind == link.Accepted && r.network.take(message, fds)) || (r.calls != nil && r.calls.deliver(message, fds)) {
			continue
		}
		link.CloseAll(fds)
		r.hear(message)
	}
	if disarm(); r.exited && r.init.Finish != nil {
		r.init.Finish(r.hear)
	}
	r.bringBack()
	if r.finishJob(0); r.calls != nil {
		r.calls.abandon(r.result.Err)
	}
	stopWatching()
	r.cleanUp()
	r.network.explainFailure(r.result.ExitCode, r.warn)
	r.finishFiles()
	r.result.Blocks = r.blocks.close()
	if r.endRecord(r.result); r.record != nil {
		r.result.Record = r.record.ID
	}
}

func (r *Run) hear(message *link.Message) {
	switch message.Kind {
	case link.Stopped:
		r.commandStopped(syscall.Signal(message.Number))
	case link.Limited:
		r.limited(message.Text)
	case link.Refused:
		r.refused(message)
	case link.Notice:
		r.warn(message.Text)
	case link.Changed:
		r.changed.add(message.Text, r.Config.Workspace)
	case link.Exited:
		r.exited, r.result.ExitCode = true, int(uint8(message.Number))
		r.result.Interrupted = r.finishJob(syscall.Signal(message.Signal))
	default:
	}
}

// lostMask ends the run: a secret that is in view must not stay so.
func (r *Run) lostMask(name string, err error) {
	r.blocks.force(Block{Category: "read", What: name, Hint: "the host replaced it and it cannot be hidden again, so the run ends: " + err.Error()})
	if _ = r.Signal(syscall.SIGKILL); r.calls != nil {
		_ = r.init.Link.Close()
	}
}

func (r *Run) limited(name string) {
	if block, known := limitBlock(r.Config.Policy, name); known {
		r.blocks.add(block)
	}
}

// watchCgroup reports the limits that the kernel enforces, until stop is called.
func (r *Run) watchCgroup() (stop func()) {
	if r.group == nil {
		return func() {}
	}
	ticker, stopped := time.NewTicker(250*time.Millisecond), make(chan struct{})
	go func() {
		for {
			select {
			case <-ticker.C:
				r.checkCgroup()
			case <-stopped:
				return
			}
		}
	}()
	return func() {
		close(stopped)
		ticker.Stop()
		r.checkCgroup()
	}
}

func (r *Run) checkCgroup() {
	if r.group == nil {
		return
	}
	if r.group.Hit(cgroup.Memory) {
		r.limited(link.LimitMemory)
	}
	if r.group.Hit(cgroup.Pids) {
		r.limited(link.LimitPids)
	}
}
