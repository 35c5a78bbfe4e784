package supervisor

import (
	"context"
	"io"
	"net"
	"path"
	"slices"
	"sync"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

// Attendant follows a whole agent's run, and answers its hooks.
type Attendant interface {
	Observer
	// ServeHook is the gateway's Hook. Any command may call it, so the request is untrusted.
	ServeHook(ctx context.Context, request io.Reader, client net.Conn)
	// Ended is called once all that the command wrote to the terminal has been shown.
	Ended()
}

// attendance is a sandbox's part in that.
type attendance struct {
	attendant Attendant // nil unless the request has Attend
	// settling is held from a Settle message until its answer arrives on settled. It guards lastSettle.
	settling   sync.Mutex
	lastSettle int64
	settled    chan int64
}

func (s *Sandbox) attend() {
	if s.request.Attend == nil {
		return
	}
	s.settled = make(chan int64, 1)
	s.attendant = s.request.Attend(s)
	s.Observer = s.attendant
}

// Settle returns once the Observer has been told of all that the sandbox has refused so far, or ctx has ended.
func (s *Sandbox) Settle(ctx context.Context) {
	select {
	case <-s.network.started:
	case <-ctx.Done():
		return
	}
	s.settling.Lock()
	defer s.settling.Unlock()
	s.lastSettle++
	if ctx.Err() != nil || s.Send(&link.Message{Kind: link.Settle, Number: s.lastSettle}) != nil {
		return
	}
	for answered := int64(0); answered != s.lastSettle; {
		select {
		case answered = <-s.settled:
		case <-ctx.Done():
			return
		case <-s.ctx.Done():
			return
		}
	}
}

// takeSettled replaces any answer that came too late for its Settle.
func (a *attendance) takeSettled(number int64) {
	select {
	case <-a.settled:
	default:
	}
	select {
	case a.settled <- number:
	default:
	}
}

// preview tells only the Attendant. If the block stands, init reports it again at the end.
func (s *Sandbox) preview(message *link.Message) {
	name := path.Join("/", message.Text)
	switch kind := message.RefusedKind(); {
	case s.attendant == nil, kind == link.Unreadable && !s.request.Explain:
	case kind == link.HeldWrite:
		s.attendant.Blocked(s.heldBlock(name, message.Hint))
	case s.supervisor.Advise != nil:
		if block, isWorthTelling := s.supervisor.Advise(s, kind, name); isWorthTelling {
			s.attendant.Blocked(block)
		}
	}
}

// AddBlock reports something that the Attendant has refused.
func (s *Sandbox) AddBlock(block Block) { s.blocks.Add(block) }

// withHookAllowed adds the agent's hook to each allowlist, as the user did not ask for it to run.
func (s *Sandbox) withHookAllowed(rules link.Commands) link.Commands {
	if s.attendant == nil {
		return rules
	}
	hook := printable.ShellWord(s.plan.Env[link.HookVariable])
	for _, rule := range slices.Clone(rules.Rules) {
		rule.Text = hook
		if rule.List >= 0 && !slices.Contains(rules.Rules, rule) {
			rules.Rules = append(rules.Rules, rule)
		}
	}
	return rules
}
