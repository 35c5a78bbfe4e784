package notices

import (
	"crypto/sha256"
	"slices"
	"sync"
)

// The bounds on what a command can make the supervisor keep.
const (
	mostModels = 64
	mostUnread = 200
	mostTold   = 2000
)

// modelID tells an agent's models apart. Each session and each subagent has a context of its own.
type modelID [sha256.Size]byte

func newModelID(session, subagent string) modelID {
	return sha256.Sum256([]byte(session + "\x00" + subagent))
}

// reader is one model.
type reader struct {
	id     modelID
	unread []notice
	told   map[string]bool // by line
	// running counts the calls that have begun and not ended.
	running int
}

func (r *reader) isInCall() bool { return r.running > 0 }

func (r *reader) add(n notice) {
	at := slices.IndexFunc(r.unread, func(other notice) bool { return other.line == n.line })
	switch {
	case r.told[n.line], n.isStray && r.told[strayMark+n.line]:
	case at >= 0:
		r.unread[at].isStray = r.unread[at].isStray && n.isStray
	case len(r.unread) < mostUnread:
		r.unread = append(r.unread, n)
	}
}

// strayMark keeps a stray notice from hiding the same block, when a call causes it later.
const strayMark = "\x00"

func (r *reader) take() []notice {
	if r.told == nil || len(r.told) > mostTold {
		r.told = map[string]bool{}
	}
	taken := r.unread
	r.unread = nil
	for _, n := range taken {
		if n.isStray {
			r.told[strayMark+n.line] = true
		} else {
			r.told[n.line] = true
		}
	}
	return taken
}

// board keeps each notice until the models that may have caused it have heard of it. Nothing says which call a block
// came from, so it goes to every model that has a call running. It is safe for concurrent use.
type board struct {
	mu      sync.Mutex
	readers []*reader // the most recent last
	// early has the blocks from before the first hook, such as those of an MCP server as it starts.
	early reader
	// announcesCalls says that the agent runs the hook before a call too.
	announcesCalls bool
}

func (b *board) post(n notice) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.readers) == 0 {
		if n.kind != warning { // the user has seen the warnings of the start
			b.early.add(n)
		}
		return
	}
	isForAll := !slices.ContainsFunc(b.readers, (*reader).isInCall)
	n.isStray = isForAll && b.announcesCalls
	for _, r := range b.readers {
		if isForAll || r.isInCall() {
			r.add(n)
		}
	}
}

// with calls use with a model's reader, which it first makes if there is none.
func (b *board) with(id modelID, use func(*reader)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	r := &reader{id: id, unread: b.early.take()}
	if at := slices.IndexFunc(b.readers, func(other *reader) bool { return other.id == id }); at >= 0 {
		r = b.readers[at]
		b.readers = slices.Delete(b.readers, at, at+1)
	} else if len(b.readers) == mostModels {
		b.readers = slices.Delete(b.readers, 0, 1)
	}
	b.readers = append(b.readers, r)
	use(r)
}

// start notes that a model has a new context, and so remembers no block.
func (b *board) start(id modelID) { b.with(id, func(r *reader) { r.told = nil }) }

// endCalls notes that a model has no call running. Agents run no hook after a call that was interrupted.
func (b *board) endCalls(id modelID) { b.with(id, func(r *reader) { r.running = 0 }) }

func (b *board) beginCall(id modelID) {
	b.with(id, func(r *reader) {
		if !b.announcesCalls {
			for i := range r.unread {
				r.unread[i].isStray = true
			}
		}
		b.announcesCalls = true
		r.running++
	})
}

// endCall returns what a model is to hear with a call's result.
func (b *board) endCall(id modelID) (unread []notice) {
	b.with(id, func(r *reader) {
		r.running = max(r.running-1, 0)
		unread = r.take()
	})
	return unread
}

// stop returns what a model has still to hear, if a call that no hook followed has caused a block.
func (b *board) stop(id modelID) (unread []notice) {
	b.with(id, func(r *reader) {
		if r.running > 0 && slices.ContainsFunc(r.unread, func(n notice) bool { return !n.isStray }) {
			unread = r.take()
		}
		r.running = 0
	})
	return unread
}

// refuseCall is endCall for a call that does not run. It returns the notices other than the refusal.
func (b *board) refuseCall(id modelID, refusal notice) []notice {
	return slices.DeleteFunc(b.endCall(id), func(n notice) bool { return n.line == refusal.line })
}
