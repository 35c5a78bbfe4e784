package warm

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"syscall"

	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/core/host/supervisor"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// callSet holds the commands that are running in one set of walls. It is the sandbox's supervisor.Observer. Nobody can
// tell which command a connection, a block or a change belongs to, so each goes to all that are running.
type callSet struct {
	mu      sync.Mutex
	running map[int64]*Call
	lastID  int64
	empty   chan struct{} // if it is set, closed when no command is left
	// closing is set when the walls are being closed, and gone once init has ended.
	closing, gone bool
	// missed has the first blocks and warnings that came while no command was running.
	missed []string

	// finishing counts the commands that have exited, and whose results are still being gathered.
	finishing sync.WaitGroup
}

func newCallSet() *callSet { return &callSet{running: map[int64]*Call{}} }

// add gives a call its ID. It returns false if init has ended.
func (cs *callSet) add(c *Call) bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.gone {
		return false
	}
	cs.lastID++
	c.id = cs.lastID
	cs.running[c.id] = c
	return true
}

// find returns nil if no running command has the ID.
func (cs *callSet) find(id int64) *Call {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return cs.running[id]
}

func (cs *callSet) remove(c *Call) {
	c.disarmTimeout()
	cs.mu.Lock()
	defer cs.mu.Unlock()
	delete(cs.running, c.id)
	if len(cs.running) == 0 && cs.empty != nil {
		close(cs.empty)
		cs.empty = nil
	}
}

// whenEmpty returns a channel that is closed when the last command ends, or nil if none is running.
func (cs *callSet) whenEmpty() <-chan struct{} {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if len(cs.running) > 0 {
		cs.empty = make(chan struct{})
	}
	return cs.empty
}

func (cs *callSet) list() []*Call {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return slices.Collect(maps.Values(cs.running))
}

func (cs *callSet) markClosing() {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.closing = true
}

func (cs *callSet) isClosing() bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return cs.closing
}

func (cs *callSet) isGone() bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return cs.gone
}

// Blocked passes a block to the running commands, or keeps it for the next.
func (cs *callSet) Blocked(block supervisor.Block) {
	const maxMissedBlocks = 10
	running := cs.list()
	for _, c := range running {
		c.blocks.Add(block)
	}
	if len(running) == 0 {
		cs.keepMissed("this was blocked: "+block.Category+": "+block.What+" ("+block.Hint+")", maxMissedBlocks)
	}
}

// Warned passes a warning to the running commands, or keeps it for the next.
func (cs *callSet) Warned(warning string) {
	running := cs.list()
	for _, c := range running {
		c.warnings.Add(warning)
	}
	if len(running) == 0 {
		// The limit is higher than for blocks: a flood of those must not hide that git checked out a protected file.
		cs.keepMissed(warning, supervisor.MaxBlocks)
	}
}

// Connected notes a connection for each running command.
func (cs *callSet) Connected(connection gateway.Connection) {
	for _, c := range cs.list() {
		c.noteConnection(connection)
	}
}

// Signed notes a signature for each running command.
func (cs *callSet) Signed(signature journal.Signature) {
	for _, c := range cs.list() {
		c.record.NoteSignature(signature)
	}
}

func (cs *callSet) keepMissed(text string, limit int) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if len(cs.missed) < limit && !slices.Contains(cs.missed, text) {
		cs.missed = append(cs.missed, text)
	}
}

// takeMissed returns warnings about what happened while no command was running.
func (cs *callSet) takeMissed() (warnings []string) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for _, text := range cs.missed {
		warnings = append(warnings, "since the last command, "+text)
	}
	cs.missed = nil
	return warnings
}

// abandon ends the calls once init has gone. cause may be nil.
func (cs *callSet) abandon(cause error) {
	const statusKilled = 128 + int64(syscall.SIGKILL)
	cs.mu.Lock()
	cs.gone = true
	cs.mu.Unlock()
	cs.finishing.Wait()
	for _, c := range cs.list() {
		cs.remove(c)
		c.collectChanges(supervisor.Reported{Paths: c.changed.Take()})
		if cs.isClosing() {
			c.post(&link.Message{Kind: link.Exited, Number: statusKilled})
		} else {
			c.Fail(cmp.Or(cause, supervisor.ErrLost))
		}
	}
}
