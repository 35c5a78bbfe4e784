package agent

// Some agents try a host at each start, and have no setting against that. Such a block is in the run's record. But the
// user and the model are not advised to allow the host.

import (
	"slices"

	"github.com/cordon/cordon/internal/core/host/supervisor"
)

// ownTryFilter keeps the agent's own tries from an Attendant.
type ownTryFilter struct {
	supervisor.Attendant
	launch *Launch
}

func (f ownTryFilter) Blocked(block supervisor.Block) {
	isListed := block.Category == "network" && slices.Contains(f.launch.agent.Session.TriesAtStart, block.What)
	if !isListed || !f.launch.session.noteTry(block.What) {
		f.Attendant.Blocked(block)
	}
}

// noteTry reports whether a try is the agent's own: the first at that host, and before any prompt.
func (s *openSession) noteTry(host string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, isRepeated := s.isOwnTry[host]
	if s.isOwnTry == nil {
		s.isOwnTry = map[string]bool{}
	}
	s.isOwnTry[host] = !isRepeated && s.id == ""
	return s.isOwnTry[host]
}

// IsOwnTry reports whether nothing but the agent's own try at its start has caused a block.
func (l *Launch) IsOwnTry(block supervisor.Block) bool {
	l.session.mu.Lock()
	defer l.session.mu.Unlock()
	return block.Category == "network" && l.session.isOwnTry[block.What]
}
