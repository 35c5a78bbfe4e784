package supervisor

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
)

var errLost = errors.New("the sandbox's init was killed, and the command with it")

// calls holds the commands that are running in one set of walls. The gateway cannot tell
// whose a connection is, so what is blocked or changed goes to all of them.
type calls struct {
	mu      sync.Mutex
	running map[int64]*Call
	latest  int64
	empty   chan struct{} // if it is set, closed when none is left
	// ending is set when the walls are being closed, and lost once they are gone.
	ending, lost bool
	// unheard has the first blocks and warnings that came while no command was running.
	unheard  []string
	settling sync.WaitGroup
}

func (cs *calls) add(c *Call) bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.latest++; !cs.lost {
		c.id, cs.running[cs.latest] = cs.latest, c
	}
	return !cs.lost
}

func (cs *calls) has(c *Call) bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return cs.running[c.id] == c
}

func (cs *calls) remove(c *Call) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if delete(cs.running, c.id); len(cs.running) == 0 && cs.empty != nil {
		close(cs.empty)
		cs.empty = nil
	}
}

// emptied returns nil if no command is running.
func (cs *calls) emptied() <-chan struct{} {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if len(cs.running) > 0 {
		cs.empty = make(chan struct{})
	}
	return cs.empty
}

func (cs *calls) list() []*Call {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return slices.Collect(maps.Values(cs.running))
}

func (cs *calls) closing() {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.ending = true
}

func (cs *calls) isClosing() bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return cs.ending
}

func (cs *calls) isLost() bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return cs.lost
}

func (cs *calls) block(block Block) {
	running := cs.list()
	for _, c := range running {
		c.blocks.add(block)
	}
	if len(running) == 0 {
		cs.keep("this was blocked: "+block.Category+": "+block.What+" ("+block.Hint+")", mostUnheard)
	}
}

func (cs *calls) warn(warning string) {
	running := cs.list()
	for _, c := range running {
		c.warn(warning)
	}
	if len(running) == 0 {
		cs.keep(warning, maxBlocks) // a flood of blocks must not hide that git has checked a protected file out
	}
}

const mostUnheard = 10

func (cs *calls) keep(news string, most int) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if len(cs.unheard) < most && !slices.Contains(cs.unheard, news) {
		cs.unheard = append(cs.unheard, news)
	}
}

func (cs *calls) takeUnheard() (news []string) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for _, text := range cs.unheard {
		news = append(news, "since the last command, "+text)
	}
	cs.unheard = nil
	return news
}

func (cs *calls) connection(connection gateway.Connection) {
	const most = 1000
	for _, c := range cs.list() {
		if c.mu.Lock(); len(c.connections) < most {
			c.connections = append(c.connections, connection)
		}
		c.mu.Unlock()
		c.record.NoteConnection(journal.Connection(connection))
	}
}

// deliver reports whether a message from init was for the commands, and not about the walls.
func (cs *calls) deliver(message *link.Message, fds []int) bool {
	if message.Kind == link.Changed {
		for _, c := range cs.list() {
			c.changed.add(message.Text, c.walls.Config.Workspace)
		}
	} else if message.ID == 0 {
		return false
	}
	cs.mu.Lock()
	c := cs.running[message.ID]
	cs.mu.Unlock()
	if c != nil && message.Kind == link.Terminal {
		c.post(message, fds...)
		return true
	} else if link.CloseAll(fds); c == nil {
		return true
	}
	switch message.Kind {
	case link.Limited:
		if block, known := limitBlock(c.walls.Config.Policy, message.Text); known {
			c.blocks.add(block)
		}
	case link.Failed:
		cs.remove(c)
		c.Fail(c.walls.startResult(message, c.program, c.blocks.refuse))
	case link.Exited:
		c.walls.checkCgroup()
		cs.exited(c, &link.Message{Kind: link.Exited, Number: int64(uint8(message.Number)), Signal: message.Signal})
	case link.Started:
		if !c.hasStarted {
			c.hasStarted = true
			c.post(message)
		}
	case link.Stopped:
		c.post(message)
	default:
	}
	return true
}

// exited gives the command's connections a moment to end, as they are noted only then. One that it left open is not waited for.
func (cs *calls) exited(c *Call, message *link.Message) {
	const moment = 25 * time.Millisecond
	isSettled := func() bool { return c.walls.network.gateway.Open() <= c.openBefore }
	finish := func() {
		for until := time.Now().Add(moment); !isSettled() && time.Now().Before(until); {
			time.Sleep(200 * time.Microsecond)
		}
		c.walls.network.explainFailure(int(message.Number), c.warn)
		err := c.bringBack()
		cs.remove(c)
		c.collectChanges(err == nil)
		if err != nil {
			c.Fail(err)
		} else {
			c.post(message)
		}
	}
	if c.hasExited {
		return
	} else if c.hasExited = true; isSettled() && !c.mayHaveSaved() {
		finish()
	} else {
		cs.settling.Go(finish)
	}
}

// abandon ends the calls, once init has gone.
func (cs *calls) abandon(cause error) {
	const signalled = 128
	cs.mu.Lock()
	cs.lost = true
	cs.mu.Unlock()
	cs.settling.Wait()
	for _, c := range cs.list() {
		cs.remove(c)
		c.collectChanges(false)
		if cs.isClosing() {
			c.post(&link.Message{Kind: link.Exited, Number: signalled + int64(syscall.SIGKILL)})
		} else {
			c.Fail(cmp.Or(cause, errLost))
		}
	}
}
