package supervisor

import (
	"slices"
	"sync"

	"github.com/cordon/cordon/internal/core/shared/link"
)

// Ending is a command that has ended, with what is known of why.
type Ending struct {
	Request Request
	Status  int
	Clues   *Clues
	// Blocks and Warn are the command's own.
	Blocks *BlockLog
	Warn   func(string)
}

// Clues keeps init's clues about one command, up to a limit. It is safe for concurrent use.
type Clues struct {
	mu     sync.Mutex
	byKind map[link.ClueKind][]string
}

// Add takes a link.Clue message, which is untrusted.
func (c *Clues) Add(message *link.Message) {
	const mostKinds, mostOfAKind, longest = 32, 1000, 4096
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byKind == nil {
		c.byKind = map[link.ClueKind][]string{}
	}
	kind := message.ClueKind()
	if len(c.byKind) < mostKinds && len(c.byKind[kind]) < mostOfAKind && len(message.Text) <= longest {
		c.byKind[kind] = append(c.byKind[kind], message.Text)
	}
}

// Of returns the text of each clue of a kind, in the order of arrival. It is not escaped.
func (c *Clues) Of(kind link.ClueKind) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.byKind[kind])
}

// AddClue notes a clue for each running command. Only Supervisor.Advise may call it.
func (s *Sandbox) AddClue(kind link.ClueKind, text string) { s.report(link.NewClue(kind, text)) }

// List returns the blocks so far.
func (l *BlockLog) List() []Block {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.blocks)
}
