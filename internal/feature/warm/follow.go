package warm

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/cordon/cordon/internal/core/host/job"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/umask"
)

// Peer leads to a command in a warm sandbox. It is a Call, or a connection to the process that has the Call.
type Peer interface {
	Send(message *link.Message, fds ...int) error
	Receive() (*link.Message, []int, error)
}

// follower is the caller's side of a command in a warm sandbox.
type follower struct {
	request supervisor.Request
	peer    Peer
	job     *job.Job
	done    chan struct{}
	result  supervisor.Result

	telling sync.Mutex // keeps calls of OnBlock apart
	// ownBlocks arose in this process, so the sandbox's result lacks them.
	ownBlocks []supervisor.Block
}

// Follow starts a command in a warm sandbox, whose own config applies, and returns once it is running. Its errors are
// *supervisor.Failure, or ErrCold.
func Follow(request supervisor.Request, peer Peer) (supervisor.Process, error) {
	f := &follower{request: request, peer: peer, done: make(chan struct{})}
	options := request.JobOptions()
	options.OnCopyDropped = func() {
		block := supervisor.ClipboardBlock()
		f.ownBlocks = append(f.ownBlocks, block)
		f.tell(block)
	}
	f.job = job.New(options, peer)
	f.job.AssumeOwnSession()
	command := link.Command{Argv: request.Argv, Dir: request.Dir, Script: request.IsScript, Umask: umask.Current()}
	ambient := request.CallersVariables()
	command.Ambient, command.Withheld = ambient.Pairs, ambient.Withheld
	for name, value := range request.Env {
		command.Env = append(command.Env, name+"="+value)
	}
	streams := f.job.Streams(&command)
	spawn := &link.Message{Kind: link.Spawn, Text: request.Judged, Number: int64(request.Purpose), Command: command}
	err := peer.Send(spawn, streams...)
	// Catching signals is slow, so it overlaps with the command's start. An earlier signal ends both processes.
	f.job.CatchSignals()
	var latest *link.Message
	if err == nil {
		latest, err = f.listen()
	}
	if err != nil {
		f.closeJob()
		return nil, err
	}
	go f.awaitExit(latest)
	return f, nil
}

// listen handles messages until Started or Exited, which it returns.
func (f *follower) listen() (*link.Message, error) {
	for {
		message, fds, err := f.peer.Receive()
		if err != nil {
			lost := errors.New("the sandbox was lost, and the command with it")
			return nil, &supervisor.Failure{Status: supervisor.Unavailable, Err: lost}
		}
		if message.Kind == link.Terminal && len(fds) == 1 && f.job.HasTerminal() {
			if f.job.Attach(fds[0]) != nil {
				_ = f.Signal(syscall.SIGKILL)
			}
			continue
		}
		link.CloseAll(fds)
		switch message.Kind {
		case link.Block:
			category, what, _ := strings.Cut(message.Text, " ")
			block := supervisor.Block{Category: category, What: what, Hint: message.Hint}
			f.result.Blocks = append(f.result.Blocks, block)
			f.tell(block)
		case link.Notice:
			f.request.OnWarning(message.Text)
		case link.Stopped:
			f.job.Stopped(syscall.Signal(message.Number))
		case link.Failed:
			return nil, f.failure(message)
		default:
			return message, nil
		}
	}
}

func (f *follower) tell(block supervisor.Block) {
	f.telling.Lock()
	defer f.telling.Unlock()
	f.request.OnBlock(block)
}

// failure is the inverse of Call.Fail.
func (f *follower) failure(message *link.Message) error {
	if blocks := f.result.Blocks; message.Text == "" && len(blocks) > 0 {
		return &supervisor.Failure{Status: supervisor.Refused, Err: &supervisor.Refusal{Block: blocks[len(blocks)-1]}}
	}
	if message.Number == statusCold {
		return ErrCold
	}
	return &supervisor.Failure{Status: int(message.Number), Err: errors.New(message.Text)}
}

func (f *follower) awaitExit(latest *link.Message) {
	defer close(f.done)
	defer f.closeJob()
	f.job.RelaySignals()
	for latest.Kind != link.Exited {
		var err error
		if latest, err = f.listen(); err != nil {
			f.result.ExitCode = supervisor.Unavailable
			f.result.Err = err
			return
		}
	}
	if call, isLocal := f.peer.(*Call); isLocal {
		f.result = call.result
	}
	f.result.ExitCode = int(latest.Number)
	f.result.Interrupted = f.job.Finish(syscall.Signal(latest.Signal))
}

func (f *follower) closeJob() {
	f.job.Finish(0)
	f.job.Close()
	if len(f.ownBlocks) > 0 {
		f.result.Blocks = slices.Concat(f.result.Blocks, f.ownBlocks)
	}
}

// Signal sends a signal to the command's first process.
func (f *follower) Signal(signal syscall.Signal) error {
	return f.peer.Send(&link.Message{Kind: link.SignalProcess, Number: int64(signal)})
}

// Wait returns when the command's first process has ended. Processes that it started may go on.
func (f *follower) Wait() supervisor.Result {
	<-f.done
	return f.result
}
