package warm

import (
	"errors"
	"syscall"
	"time"

	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/bigstack"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// walls is one started sandbox with its running commands. It is the sandbox's supervisor.Workload.
type walls struct {
	*supervisor.Sandbox
	calls *callSet

	done chan struct{}
	// err is why the walls were lost, or their last changes were. It is set before done is closed.
	err error
}

// startWalls is one attempt to start a sandbox that has no command yet.
func startWalls(s *supervisor.Sandbox) (*walls, error) {
	w := &walls{Sandbox: s, calls: newCallSet(), done: make(chan struct{})}
	s.Workload = w
	s.Observer = w.calls
	awaitCommands := func() error { return s.Exec(link.Command{Guard: link.GuardSpec{Warm: true}}, nil) }
	if err := supervisor.InOrder(s.FitPolicy, s.MakePlan, s.RaiseWalls, awaitCommands); err != nil {
		s.Close()
		return nil, s.RecordFailure(err)
	}
	s.Plan().Follow(s.LiveMasks())
	go w.supervise()
	return w, nil
}

func (w *walls) supervise() {
	bigstack.Grow()
	defer close(w.done)
	w.err = w.Serve()
	w.calls.abandon(w.err)
	w.Close()
	w.Finish()
}

// shutDown kills everything in the walls, and returns once they are gone.
func (w *walls) shutDown() {
	// One command can stop another as that starts, and so hold init up.
	const patience = 5 * time.Second
	w.calls.markClosing()
	_ = w.Init().Link.Close()
	select {
	case <-w.done:
	case <-time.After(patience):
		if !w.HasCopies() { // copying the last changes back may take longer, and has a limit of its own
			w.Init().Kill()
		}
		<-w.done
	}
}

// AttachTerminal fails, as only a command has a terminal, and that is passed on by Deliver.
func (w *walls) AttachTerminal(master int) error {
	link.CloseAll([]int{master})
	return errors.New("init sent a terminal that was not asked for")
}

// IsClosing reports whether shutDown has begun.
func (w *walls) IsClosing() bool { return w.calls.isClosing() }

// Abort closes the link, on which init kills everything.
func (w *walls) Abort() {
	_ = w.Signal(syscall.SIGKILL) // this arms the backstop of a bridged sandbox
	_ = w.Init().Link.Close()
}

// Deliver takes the messages that are about commands, and leaves those about the walls to the sandbox.
func (w *walls) Deliver(message *link.Message, fds []int) (isTaken bool) {
	switch {
	case message.Kind == link.Changed:
		for _, c := range w.calls.list() {
			c.changed.Add(message.Text, w.Config().Workspace)
		}
	case message.Kind == link.Clue && message.ID == 0:
		for _, c := range w.calls.list() {
			c.clues.Add(message)
		}
	case message.ID == 0:
		return false
	}
	c := w.calls.find(message.ID)
	if c != nil && message.Kind == link.Terminal {
		c.post(message, fds...)
		return true
	}
	link.CloseAll(fds)
	if c != nil {
		c.handle(message)
	}
	return true
}
