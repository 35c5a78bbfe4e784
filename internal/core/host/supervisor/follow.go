package supervisor

import (
	"errors"
	"strings"
	"syscall"

	"github.com/cordon/cordon/internal/core/host/terminal"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// Process is a command that has started, in a fresh sandbox or a warm one.
type Process interface {
	Signal(syscall.Signal) error
	Wait() Result
}

// follower is the caller's side of a command in a warm sandbox.
type follower struct {
	caller
	done   chan struct{}
	result Result
}

// Follow is Start in a warm sandbox, whose own config applies. Its errors are *Failure, or ErrCold.
func Follow(request Request, peer Peer) (Process, error) {
	f := &follower{caller: caller{Request: request, link: peer, terminal: terminal.Find(request.Streams)}, done: make(chan struct{})}
	if f.terminal != nil {
		// The command leads its own session, so it cannot be seen to ask for the keyboard.
		const stdin, stdout = 1, 2
		f.terminal.Wanted = f.terminal.Streams&(stdin|stdout) != 0
		f.terminal.OnSuspend = func() { _ = peer.Send(&link.Message{Kind: link.Suspend}) }
	}
	spawn := &link.Message{Kind: link.Spawn, Text: f.Judged, Command: link.Command{Argv: f.Argv, Dir: f.Dir, Script: f.IsScript, Umask: hostfs.Umask()}}
	for name, value := range f.Env {
		spawn.Command.Env = append(spawn.Command.Env, name+"="+value)
	}
	err := peer.Send(spawn, f.streams(&spawn.Command)...)
	// This is slow, so it goes on as the command starts. A signal that comes sooner ends both.
	f.catchSignals()
	var last *link.Message
	if err == nil {
		last, err = f.listen()
	}
	if err != nil {
		f.cleanUp()
		return nil, err
	}
	go f.finish(last)
	return f, nil
}

// listen returns at Started or Exited.
func (f *follower) listen() (*link.Message, error) {
	for {
		message, fds, err := f.link.Receive()
		if err != nil {
			return nil, &Failure{Unavailable, errors.New("the sandbox was lost, and the command with it")}
		} else if message.Kind == link.Terminal && len(fds) == 1 && f.terminal != nil {
			if f.attach(fds[0]) != nil {
				_ = f.Signal(syscall.SIGKILL)
			}
			continue
		}
		switch link.CloseAll(fds); message.Kind {
		case link.Block:
			category, what, _ := strings.Cut(message.Text, " ")
			block := Block{Category: category, What: what, Hint: message.Hint}
			f.result.Blocks = append(f.result.Blocks, block)
			f.OnBlock(block)
		case link.Notice:
			f.OnWarning(message.Text)
		case link.Stopped:
			f.commandStopped(syscall.Signal(message.Number))
		case link.Failed:
			return nil, f.failure(message)
		default:
			return message, nil
		}
	}
}

func (f *follower) failure(message *link.Message) error {
	if blocks := f.result.Blocks; message.Text == "" && len(blocks) > 0 {
		return &Failure{Refused, &Refusal{blocks[len(blocks)-1]}}
	} else if message.Number == statusCold {
		return ErrCold
	}
	return &Failure{int(message.Number), errors.New(message.Text)}
}

func (f *follower) finish(last *link.Message) {
	defer close(f.done)
	defer f.cleanUp()
	var err error
	for f.relaySignals(); err == nil && last.Kind != link.Exited; {
		last, err = f.listen()
	}
	if err != nil {
		f.result.ExitCode, f.result.Err = Unavailable, err
		return
	} else if call, isLocal := f.link.(*Call); isLocal {
		f.result = call.result
	}
	f.result.ExitCode, f.result.Interrupted = int(last.Number), f.finishJob(syscall.Signal(last.Signal))
}

func (f *follower) cleanUp() {
	if f.finishJob(0); f.terminal != nil {
		f.terminal.Close()
	}
	f.releaseSignals()
}

// Wait returns when the command's first process has ended. What that started may go on.
func (f *follower) Wait() Result {
	<-f.done
	return f.result
}
