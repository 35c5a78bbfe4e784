package emulate

import (
	"slices"

	"github.com/cordon/cordon/internal/core/inside/guard"
	"github.com/cordon/cordon/internal/core/inside/guard/notify"
)

// emulator is the guard.Emulator.
type emulator struct {
	*view
	network   network
	processes processes
	ipc       ipc
}

// New is the value for guard.Features.Emulator.
func New(o guard.EmulatorOptions) guard.Emulator {
	e := &emulator{
		view: newView(&o),
		network: network{
			call: o.Call, sockets: o.Sockets, reporter: o.Reporter, hand: o.Hand, credentialPorts: o.CredentialPorts,
			copies: socketCopies{byInode: map[uint64]socketCopy{}}, listening: map[uint64]bool{},
		},
		processes: processes{landlockConfinesSignals: o.ConfinesSignals},
		ipc:       ipc{call: o.Call, keys: map[ipcObject]int{}},
	}
	e.streams.keep(0, o.Streams)
	return e
}

func (e *emulator) Handlers() []notify.Handler {
	return slices.Concat(e.network.handlers(), e.processes.handlers(), e.ipc.handlers())
}

func (e *emulator) Connected(socket int) { e.network.copies.drop(socket) }

func (e *emulator) BeginCommand(id int64, streams []int) { e.streams.keep(id, streams) }

func (e *emulator) EndCommand(id int64) { e.streams.drop(id) }

func (e *emulator) OwnTerminal(master int) { e.terminals.add(master) }

func (e *emulator) Ending() { e.processes.isEnding.Store(true) }

func (e *emulator) Close() { e.ipc.removeAll() }
