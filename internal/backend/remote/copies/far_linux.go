package copies

import (
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/hashicorp/yamux"

	"github.com/cordon/cordon/internal/backend/remote/bridge"
	"github.com/cordon/cordon/internal/backend/remote/transfer"
	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/protect"
)

// Walls is a backend's own part of the far end.
type Walls interface {
	// Start starts init for a Build, and adapts that message to the init.
	Start(build *link.Message) (*initproc.Process, error)
	// Fit adapts the command of an Exec or a Spawn to that init.
	Fit(command *link.Command) error
}

// StartError is an error of Walls that carries the reason for the Failed message which the host gets.
type StartError struct {
	Reason link.FailReason
	Err    error
}

func (e StartError) Error() string { return e.Err.Error() }

// Far is the far end. The first stream of its session carries the files, and the second is the bridge's.
type Far struct {
	Session *yamux.Session
	Walls   Walls
	Places  transfer.Places
	// Locate says where the copy of a host's path is kept.
	Locate func(string) string
	// RecordsDir is for a record that ends with the sandbox. The guard notes there which repositories a sandbox made.
	RecordsDir string
	// RaisesSignals is described at bridge.Guest.
	RaisesSignals bool

	mu sync.Mutex // guards the rest
	// made lists the git directories and pointers that earlier sandboxes made.
	made []string
	init *initproc.Process
}

// Serve answers the host's requests on the stream of files, until that fails or ends.
func (f *Far) Serve(files io.ReadWriter) error {
	go f.serveCommands()
	copied := transfer.NewCopy(f.Places, f.Locate)
	var request [1]byte
	for {
		_, err := io.ReadFull(files, request[:])
		switch {
		case err != nil:
		case request[0] == push:
			err = f.receiveFiles(copied, files)
		case request[0] == pull:
			err = copied.SendChangesAt(files, transfer.WhileRunning)
		case request[0] == finish:
			f.endInit()
			fallthrough
		default:
			err = copied.SendChangesAt(files, transfer.AtEnd)
		}
		if err != nil {
			return err
		}
	}
}

func (f *Far) receiveFiles(copied *transfer.Copy, files io.ReadWriter) error {
	if err := copied.Receive(files); err != nil {
		return err
	}
	f.mu.Lock()
	f.made = copied.Made
	f.mu.Unlock()
	_, err := files.Write([]byte{received})
	return err
}

func (f *Far) endInit() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.init != nil {
		f.init.End()
		f.init = nil
	}
}

func (f *Far) serveCommands() {
	stream, err := f.Session.Accept()
	if err != nil {
		return
	}
	ends, err := link.SocketPair()
	if err != nil {
		_ = stream.Close()
		return
	}
	host := link.NewConn(ends[1], link.MaxToInit)
	go bridge.Guest(stream, link.NewConn(ends[0], link.MaxToSupervisor), f.RaisesSignals)
	if err := f.toInit(host); err != nil {
		startErr, isKnown := errors.AsType[StartError](err)
		if !isKnown {
			startErr.Reason = link.FailSetup
		}
		_ = host.Send(link.NewFailed(startErr.Reason, err.Error()))
	}
}

// toInit starts init, and relays the host's messages to it. It returns why the command cannot start, or nil once
// the host has gone.
func (f *Far) toInit(host *link.Conn) error {
	build, _, err := host.Receive()
	if err != nil {
		return err
	}
	init, record, err := f.start(build)
	if err != nil {
		return err
	}
	_ = init.Link.Send(build) // toHost notices an init that has gone
	go toHost(init, host, build)
	for {
		message, fds, err := host.Receive()
		if err != nil {
			return nil //nolint:nilerr // there is nobody to tell
		}
		all := fds
		if message.Kind == link.Exec {
			message.Command.Guard.Run = record.ID
			message.Command.Guard.Rules = append(message.Command.Guard.Rules, link.Rule{Kind: link.Copied})
			all = slices.Concat(fds, record.Descriptors())
		}
		if message.Kind == link.Exec || message.Kind == link.Spawn {
			err = f.Walls.Fit(&message.Command)
		}
		if err == nil {
			_ = init.Link.Send(message, all...)
		}
		link.CloseAll(fds)
		if err != nil {
			return err
		}
	}
}

func (f *Far) start(build *link.Message) (*initproc.Process, *journal.Live, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	record, err := journal.Begin(f.RecordsDir, journal.Record{}, journal.NewRedactor(nil, nil))
	if err != nil {
		return nil, nil, err
	}
	rules := protect.New(nil, f.RecordsDir)
	for _, name := range f.made {
		rules.Made(f.Locate(name))
	}
	if f.init, err = f.Walls.Start(build); err != nil {
		return nil, nil, err
	}
	return f.init, record, nil
}

// toHost relays init's messages. If init dies before it has answered the build, the host is told what init wrote.
func toHost(init *initproc.Process, host *link.Conn, build *link.Message) {
	defer host.Close()
	// For a probe, a Failed message with this reason would mean success.
	awaitsStart := !build.IsProbe()
	for {
		message, fds, err := init.Link.Receive()
		if err != nil {
			break
		}
		if message.Kind == link.Started || message.Kind == link.Failed {
			awaitsStart = false
		}
		if message.Kind != link.Ready {
			_ = host.Send(message, fds...) // toInit notices
		}
		link.CloseAll(fds)
	}
	if words := init.LastWords(); awaitsStart && words != nil {
		_ = host.Send(link.NewFailed(link.FailSetup, initproc.EndedEarly(words).Error()))
	}
}
