package sandboxinit

import (
	"errors"
	"fmt"

	"github.com/cordon/cordon/internal/core/shared/link"
)

// Supervisor is init's end of the link.
type Supervisor struct{ *link.Conn }

// Tell sends a message and ignores errors, as the goroutine that receives will notice a broken link.
func (s Supervisor) Tell(message *link.Message, fds ...int) { _ = s.Send(message, fds...) }

// Expect receives the next message, which must be of this kind.
func (s Supervisor) Expect(kind link.Kind) (*link.Message, []int, error) {
	message, fds, err := s.Receive()
	if err == nil && message.Kind != kind {
		err = fmt.Errorf("message %d is out of turn", message.Kind)
	}
	return message, fds, err
}

// Failure is an error with its reason, as a Failed message carries it.
type Failure struct {
	Reason link.FailReason
	Err    error
	// Hint says how to allow what was refused. It is only for link.FailCommand.
	Hint string
}

func (f *Failure) Error() string { return f.Err.Error() }

// FailureMessage returns the message that reports an error. An error that is no Failure is a link.FailSetup.
func FailureMessage(err error) *link.Message {
	failure, hasReason := errors.AsType[*Failure](err)
	if !hasReason {
		failure = &Failure{Reason: link.FailSetup}
	}
	// The supervisor accepts only small messages.
	message := link.NewFailed(failure.Reason, fmt.Sprintf("%.4096s", err))
	message.Hint = fmt.Sprintf("%.4096s", failure.Hint)
	return message
}

func notConnected(feature string) error { return errors.New("this build's init lacks " + feature) }

// Request is an Exec message, with its descriptors sorted out.
type Request struct {
	link.Command
	// Streams are the command's descriptors from 0 on. The pty's places hold -1. A warm sandbox has no streams.
	Streams []int

	streamFDs  []int          // Streams without the pty's places
	recordsDir int            // the workspace's folder of records, or -1
	hostMounts map[string]int // a descriptor for each of Guard.Mounted
	cgroups    []int          // cgroup.procs files
}

// receiveRequest takes the descriptors in the order that link.Exec describes.
func (s *Sandbox) receiveRequest() (*Request, error) {
	message, fds, err := s.Supervisor.Expect(link.Exec)
	if err != nil {
		return nil, err
	}
	r := &Request{Command: message.Command, recordsDir: -1, hostMounts: map[string]int{}}
	var forStreams, forRecords int
	if !r.Guard.Warm {
		forStreams = r.Descriptors()
	}
	if r.Guard.Run != "" {
		forRecords = 2 + len(r.Guard.Mounted)
	}
	// The kernel drops descriptors that init has no room for.
	if len(fds) < forStreams+forRecords {
		return nil, fmt.Errorf("the command came with %d descriptors, and needs %d", len(fds), forStreams+forRecords)
	}
	r.streamFDs, r.cgroups = fds[:forStreams], fds[forStreams+forRecords:]
	if !r.Guard.Warm {
		r.Streams = PlaceStreams(&r.Command, r.streamFDs)
	}
	if r.Guard.Run != "" {
		// These stay open. The second is the run's record, whose lock tells other runs that this one is alive.
		records := fds[forStreams:]
		r.recordsDir = records[0]
		for i, root := range r.Guard.Mounted {
			r.hostMounts[root] = records[2+i]
		}
	}
	return r, nil
}

func (r *Request) launch() Launch {
	return Launch{Argv: r.Argv, Env: r.Env, Streams: r.Streams, Limits: r.Limits, Cgroups: r.cgroups}
}

// PlaceStreams returns a command's descriptors from 0 on, with -1 in the pty's places. fds are the others, in order.
func PlaceStreams(command *link.Command, fds []int) []int {
	streams := []int{-1, -1, -1}
	if command.Reply {
		streams = append(streams, -1)
	}
	for i := range streams {
		if !command.IsTerminal(i) {
			streams[i], fds = fds[0], fds[1:]
		}
	}
	return streams
}
