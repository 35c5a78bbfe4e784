package agent

// Some agents try a host or a file at each start, and have no setting against that. Such a block is in the run's
// record. But the user and the model are not advised to allow it.

import (
	"path"

	"github.com/cordon/cordon/internal/core/host/supervisor"
)

// ownTryFilter keeps the agent's own tries from an Attendant.
type ownTryFilter struct {
	supervisor.Attendant
	launch *Launch
}

func (f ownTryFilter) Blocked(block supervisor.Block) {
	for _, pattern := range f.launch.agent.Session.TriesAtStart {
		fits, _ := path.Match(pattern, block.Category+": "+path.Base(block.What))
		if fits && f.launch.session.noteTry(pattern, block.What) {
			return
		}
	}
	f.Attendant.Blocked(block)
}

// noteTry reports whether a try is the agent's own: the first that fits the pattern, and before any prompt.
func (s *openSession) noteTry(pattern, what string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, isRepeated := s.ownTries[pattern]; isRepeated || s.id != "" {
		s.ownTries[pattern] = ""
		return false
	}
	s.ownTries[pattern] = what
	return true
}

// IsOwnTry reports whether nothing but the agent's own try at its start has caused a block.
func (l *Launch) IsOwnTry(block supervisor.Block) bool {
	l.session.mu.Lock()
	defer l.session.mu.Unlock()
	for _, what := range l.session.ownTries {
		if what != "" && what == block.What {
			return true
		}
	}
	return false
}
