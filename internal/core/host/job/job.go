// Package job makes a sandboxed command behave as a job of the caller's shell, although the command is in a session
// of its own. It relays signals and the terminal to the command, and stops this process when the command stops.
//
// Start with Job. signals.go has the relay.
package job

import (
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/cordon/cordon/internal/core/host/terminal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/spawn/sigaction"
)

// Options say how a command is connected to its caller.
type Options struct {
	// Streams are the descriptors of standard input, output and error.
	Streams [3]int
	// Reply, if it is set, is the command's descriptor 3.
	Reply *os.File
	// Foreground makes this process stand in for the command: it relays the signals that it gets, and stops when the
	// command stops.
	Foreground bool
	// Screen, if it is set, filters what goes to the terminal. It is given a writer to the terminal.
	Screen func(io.Writer) io.WriteCloser
	// OnCopyDropped is called once, on any goroutine, if the command was kept from writing the clipboard.
	OnCopyDropped func()
}

// Sender carries messages toward the command.
type Sender interface {
	Send(message *link.Message, fds ...int) error
}

// Job is the caller's side of one command.
type Job struct {
	options   Options
	link      Sender
	terminal  *terminal.Terminal // nil if no stream is a terminal
	signals   chan os.Signal     // nil unless signals are caught
	isRelayed bool

	mu sync.Mutex // guards the fields below, and the terminal
	// stopAsked is true from a SIGTSTP to this process until the command stops.
	stopAsked  bool
	isFinished bool
	// isReleased means that signals are still caught, but must act as if they were not.
	isReleased bool
}

// New looks for a terminal among the streams. Close must follow.
func New(options Options, link Sender) *Job {
	return &Job{options: options, link: link, terminal: terminal.Find(options.Streams)}
}

// AssumeOwnSession is for a command that leads its own session, as in a warm sandbox. The kernel does not stop such a
// command when it reads the terminal, or on Ctrl-Z. So it gets the keyboard at once, and is told of Ctrl-Z by message.
func (j *Job) AssumeOwnSession() {
	const stdin, stdout = 1 << 0, 1 << 1
	if j.terminal == nil {
		return
	}
	j.terminal.Wanted = j.terminal.Streams&(stdin|stdout) != 0
	j.terminal.OnSuspend = func() { _ = j.link.Send(&link.Message{Kind: link.Suspend}) }
}

// Streams returns the descriptors to pass with a command, and notes in the command which they are.
func (j *Job) Streams(command *link.Command) (fds []int) {
	if j.terminal != nil {
		command.Terminals = j.terminal.Streams
	}
	for i, fd := range j.options.Streams {
		if !command.IsTerminal(i) {
			fds = append(fds, fd)
		}
	}
	if j.options.Reply != nil {
		command.Reply = true
		fds = append(fds, int(j.options.Reply.Fd()))
	}
	return fds
}

// HasTerminal reports whether any of the streams is a terminal.
func (j *Job) HasTerminal() bool { return j.terminal != nil }

// Attach joins the caller's terminal to the master of the command's pty, and lets the command start.
func (j *Job) Attach(master int) error {
	j.terminal.OnResize = func(rows, columns uint16) {
		_ = j.link.Send(&link.Message{Kind: link.Resize, Number: int64(rows), Signal: int64(columns)})
	}
	j.terminal.OnCopyDropped = j.options.OnCopyDropped
	if err := j.terminal.Attach(master, j.options.Screen); err != nil {
		return err
	}
	j.resume()
	return nil
}

// resume continues the command. It runs in the foreground of its pty if this process has the real terminal.
func (j *Job) resume() {
	placement := link.Background
	if j.terminal != nil {
		j.terminal.PassOnHangUp()
		j.terminal.Resize()
		if j.terminal.Take() {
			placement = link.Foreground
		}
	}
	_ = j.link.Send(link.NewResume(placement))
}

// Stopped handles a stop of the command. It stops this process too, so that the shell gets its prompt back.
func (j *Job) Stopped(s syscall.Signal) {
	j.mu.Lock()
	defer j.mu.Unlock()
	asked := j.stopAsked
	j.stopAsked = false
	wantsTerminal := j.terminal != nil && (s == syscall.SIGTTIN || s == syscall.SIGTTOU)
	// The rest of the caller's process group is stopped only if the user typed Ctrl-Z, never by the command.
	typed := j.terminal != nil && j.terminal.Typed(syscall.SIGTSTP)
	switch {
	case wantsTerminal:
		j.terminal.Wanted = true
		if j.terminal.Take() {
			j.resume()
			return
		}
	case asked || typed || (j.options.Foreground && j.terminal != nil):
		s = syscall.SIGTSTP
	default:
		return
	}
	if j.terminal != nil {
		j.terminal.Flush()
		j.terminal.Release()
	}
	sigaction.Raise(s, typed)
	// The kernel does not stop a process that no shell could continue. Without this pause, a command that still cannot
	// have the terminal would spin.
	if wantsTerminal && !j.terminal.Take() {
		time.Sleep(100 * time.Millisecond)
	}
	j.resume()
}

// Finish ends job control. ending is the signal that ended the command, or 0. Finish reports whether that was Ctrl-C on
// a raw terminal, which no other process has seen.
func (j *Job) Finish(ending syscall.Signal) (interrupted bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.isFinished = true
	return ending == syscall.SIGINT && j.terminal != nil && j.terminal.Typed(syscall.SIGINT)
}

// Close gives back the terminal and the signals.
func (j *Job) Close() {
	if j.terminal != nil {
		j.terminal.Close()
	}
	j.releaseSignals()
}
