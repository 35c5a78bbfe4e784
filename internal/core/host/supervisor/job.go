package supervisor

import (
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/cordon/cordon/internal/core/host/quickexit"
	"github.com/cordon/cordon/internal/core/host/terminal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/spawn/sigaction"
)

// caller is the side of a command that faces whoever asked for it.
type caller struct {
	Request
	link     Peer
	terminal *terminal.Terminal // nil if no stream is one
	job      job
}

// Signal sends a signal to the command's first process.
func (r *caller) Signal(signal syscall.Signal) error {
	return r.link.Send(&link.Message{Kind: link.SignalProcess, Number: int64(signal)})
}

// streams returns the descriptors to pass, and notes in command which they are.
func (r *caller) streams(command *link.Command) (fds []int) {
	if r.terminal != nil {
		command.Terminals = r.terminal.Streams
	}
	for i, fd := range r.Streams {
		if command.Terminals&(1<<i) == 0 {
			fds = append(fds, fd)
		}
	}
	if r.Reply != nil {
		command.Reply, fds = true, append(fds, int(r.Reply.Fd()))
	}
	return fds
}

func (r *caller) attach(master int) error {
	r.terminal.OnResize = func(rows, columns uint16) {
		_ = r.link.Send(&link.Message{Kind: link.Resize, Number: int64(rows), Signal: int64(columns)})
	}
	err := r.terminal.Attach(master, r.Screen)
	if err == nil {
		r.resume()
	}
	return err
}

// job makes the command behave as a job of the caller's shell, though it is in
// a session of its own.
type job struct {
	signals   chan os.Signal
	isRelayed bool

	mu sync.Mutex // guards the rest, and the terminal
	// stopAsked is true from a SIGTSTP to this process until the command stops.
	stopAsked bool
	finished  bool
	// isReleased means that signals are still caught, but should act as if they were not.
	isReleased bool
}

var relayed = []os.Signal{
	syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT,
	syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGTSTP,
}

func (r *caller) catchSignals() {
	if !r.Foreground && r.terminal == nil {
		return
	}
	caught := []os.Signal{syscall.SIGWINCH, syscall.SIGCONT}
	for _, s := range relayed {
		// One that is ignored, as under nohup, is ignored by the command too.
		if r.Foreground && !signal.Ignored(s) {
			caught = append(caught, s)
		}
	}
	r.job.signals = make(chan os.Signal, 32)
	signal.Notify(r.job.signals, caught...)
}

// releaseSignals takes a round trip to another thread for each signal. So a program that is about to exit leaves it until one comes.
func (r *caller) releaseSignals() {
	r.job.mu.Lock()
	defer r.job.mu.Unlock()
	if r.job.isReleased = r.job.isRelayed && quickexit.IsExpected(); r.job.signals != nil && !r.job.isReleased {
		go func() {
			signal.Stop(r.job.signals)
			close(r.job.signals)
		}()
	}
}

func (r *caller) relaySignals() {
	if r.job.signals == nil {
		return
	}
	r.job.isRelayed = true
	go func() {
		for s := range r.job.signals {
			if number, ok := s.(syscall.Signal); ok {
				r.relay(number)
			}
		}
	}()
}

func (r *caller) relay(s syscall.Signal) {
	r.job.mu.Lock()
	defer r.job.mu.Unlock()
	if r.job.isReleased {
		signal.Stop(r.job.signals)
		_ = syscall.Kill(os.Getpid(), s)
	}
	if r.job.finished {
		return
	}
	// A terminal sends its signals to the whole job; kill(1) names one process.
	kind := link.SignalGroup
	switch s {
	case syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM:
		kind = link.SignalProcess
	case syscall.SIGTSTP:
		r.job.stopAsked = true
	case syscall.SIGCONT:
		r.resume()
		return
	case syscall.SIGWINCH:
		if r.terminal != nil && r.terminal.Resize() && r.terminal.Taken() {
			return // the pty sends its own, which gVisor's does not
		}
	default:
	}
	_ = r.link.Send(&link.Message{Kind: kind, Number: int64(s)})
}

// resume continues the command, in the foreground of its pty if this process
// has the real terminal.
func (r *caller) resume() {
	message := &link.Message{Kind: link.Resume}
	if r.terminal != nil {
		if r.terminal.Resize(); r.terminal.Take() {
			message.Number = 1
		}
	}
	_ = r.link.Send(message)
}

// commandStopped stops this process too, so that the shell gets its prompt back.
func (r *caller) commandStopped(s syscall.Signal) {
	r.job.mu.Lock()
	defer r.job.mu.Unlock()
	asked := r.job.stopAsked
	r.job.stopAsked = false
	wantsTerminal := r.terminal != nil && (s == syscall.SIGTTIN || s == syscall.SIGTTOU)
	// The rest of the caller's job stops only on the user's word, never the command's.
	typed := r.terminal != nil && r.terminal.Typed(syscall.SIGTSTP)
	switch {
	case wantsTerminal:
		if r.terminal.Wanted = true; r.terminal.Take() {
			r.resume()
			return
		}
	case asked || typed || (r.Foreground && r.terminal != nil):
		s = syscall.SIGTSTP
	default:
		return
	}
	if r.terminal != nil {
		r.terminal.Flush()
		r.terminal.Release()
	}
	sigaction.Raise(s, typed)
	// With no shell to continue it, the kernel does not stop a process. A
	// command that still cannot have the terminal would then spin.
	if wantsTerminal && !r.terminal.Take() {
		time.Sleep(100 * time.Millisecond)
	}
	r.resume()
}

// finishJob ends job control, and reports whether Ctrl-C on a raw terminal ended the command.
func (r *caller) finishJob(ending syscall.Signal) (interrupted bool) {
	r.job.mu.Lock()
	defer r.job.mu.Unlock()
	r.job.finished = true
	return ending == syscall.SIGINT && r.terminal != nil && r.terminal.Typed(syscall.SIGINT)
}
