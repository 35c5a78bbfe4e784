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

// Walls are a backend's own part of the far end.
type Walls interface {
	// Start starts init for a Build, and fits that message to it.
	Start(build *link.Message) (*initproc.Process, error)
	// Fit does the same for an Exec or a Spawn.
	Fit(command *link.Command) error
}

// Refusal is an error of Walls with one of link's Fail values.
type Refusal struct {
	Reason int64
	Err    error
}

func (r Refusal) Error() string { return r.Err.Error() }

// Far is the far end. The second stream of its session is the bridge's.
type Far struct {
	Session *yamux.Session
	Walls   Walls
	Places  transfer.Places
	// Locate says where a path of the host's is kept.
	Locate func(string) string
	// RecordsDir is for a record, which lets the guard hold a new repository's protected files. It ends with the sandbox.
	RecordsDir string
	// RaisesSignals is as for bridge.Guest.
	RaisesSignals bool

	mu   sync.Mutex // guards the rest
	made []string
	init *initproc.Process
}

// Serve obeys the stream of files until that fails or ends.
func (f *Far) Serve(files io.ReadWriter) error {
	go f.serveCommands()
	copied := transfer.NewCopy(f.Places, f.Locate)
	for word := make([]byte, 1); ; {
		_, err := io.ReadFull(files, word)
		switch {
		case err != nil:
		case word[0] == push:
			if err = copied.Receive(files); err == nil {
				f.mu.Lock()
				f.made = copied.Made
				f.mu.Unlock()
				_, err = files.Write([]byte{received})
			}
		case word[0] == finish:
			f.endInit()
			fallthrough
		default:
			err = copied.SendChanges(files, word[0] == pull)
		}
		if err != nil {
			return err
		}
	}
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
		refusal, isKnown := errors.AsType[Refusal](err)
		if !isKnown {
			refusal.Reason = link.FailSetup
		}
		_ = host.Send(&link.Message{Kind: link.Failed, Number: refusal.Reason, Text: err.Error()})
	}
}

// toInit returns why the command cannot start, or nil once the host has gone.
func (f *Far) toInit(host *link.Conn) error {
	build, _, err := host.Receive()
	if err != nil {
		return err
	}
	init, record, err := f.start(build)
	if err != nil {
		return err
	}
	_ = init.Send(build) // toHost notices an init that has gone
	go toHost(init, host)
	for {
		message, fds, err := host.Receive()
		if err != nil {
			return nil //nolint:nilerr // there is nobody to tell
		}
		all := fds
		if message.Kind == link.Exec {
			message.Command.Guard.Run = record.ID
			all = slices.Concat(fds, record.Descriptors())
		}
		if message.Kind == link.Exec || message.Kind == link.Spawn {
			err = f.Walls.Fit(&message.Command)
		}
		if err == nil {
			_ = init.Send(message, all...)
		}
		if link.CloseAll(fds); err != nil {
			return err
		}
	}
}

func (f *Far) start(build *link.Message) (*link.Conn, *journal.Live, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	record, err := journal.Begin(f.RecordsDir, journal.Record{}, journal.NewRedactor(nil, nil))
	if err != nil {
		return nil, nil, err
	}
	rules := protect.New(nil, journal.NewMemory(f.RecordsDir))
	for _, name := range f.made {
		rules.Made(f.Locate(name))
	}
	if f.init, err = f.Walls.Start(build); err != nil {
		return nil, nil, err
	}
	return f.init.Link, record, nil
}

func toHost(init, host *link.Conn) {
	defer host.Close()
	for {
		message, fds, err := init.Receive()
		if err != nil {
			return
		} else if message.Kind != link.Ready {
			_ = host.Send(message, fds...) // toInit notices
		}
		link.CloseAll(fds)
	}
}
