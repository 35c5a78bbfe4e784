package supervisor

import (
	"path"
	"strings"

	"github.com/cordon/cordon/internal/core/host/gateway"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// PlaceholderAdviser is told what a sandbox does, and warns when that seems to need a secret from a hidden file.
type PlaceholderAdviser interface {
	Started()
	Connected(gateway.Connection)
	// Requested is for gateway.Options.Requested.
	Requested(target policy.Target, query string, values []string)
	// Failed is called for each command whose status is not 0. argv is empty in a warm sandbox.
	Failed(argv []string, warn func(string))
}

// explainRefusal turns a call that failed inside into a block with a hint, if the sandbox was the cause. Nothing here
// decides what is allowed.
func (s *Sandbox) explainRefusal(message *link.Message) {
	name := path.Join("/", message.Text)
	switch message.RefusedKind() {
	case link.RefusedWrite:
		s.blocks.Add(s.protectedBlock(name, message.Hint))
	case link.RefusedCommand:
		s.blocks.Add(Block{Category: "command", What: message.Text, Hint: message.Hint})
	case link.RefusedNetwork:
		s.blocks.Add(Block{Category: "network", What: message.Text, Hint: message.Hint})
	case link.DeniedWrite:
		s.blocks.Add(Block{Category: "write", What: name, Hint: message.Hint})
	case link.HeldWrite:
		s.blocks.Force(s.heldBlock(name, message.Hint))
	case link.HostDatagrams:
		hint := "the " + s.backend.Name() + " backend has no UDP; use another"
		s.blocks.Add(Block{Category: "network", What: "UDP port " + message.Text, Hint: hint})
	case link.MissingFolder, link.ReadOnly, link.ReadOnlyFile, link.ForeignSocket, link.DatagramSocket:
		s.advise(message.RefusedKind(), name)
	case link.Unreadable:
		if s.request.Explain {
			s.advise(link.Unreadable, name)
		}
	}
}

// advise reports an access that the kernel has refused, with the grant that would allow it.
func (s *Sandbox) advise(kind link.RefusedKind, name string) {
	if s.supervisor.Advise == nil {
		return
	}
	if block, isWorthTelling := s.supervisor.Advise(s, kind, name); isWorthTelling {
		s.blocks.Add(block)
	}
}

// ExplainEnd reports what the sandbox had to do with how a command ended.
func (s *Sandbox) ExplainEnd(ending Ending) {
	if s.supervisor.ExplainEnd != nil {
		s.supervisor.ExplainEnd(s, ending)
	}
}

func (s *Sandbox) protectedBlock(name, hint string) Block {
	reason, _, _ := strings.Cut(hint, ";")
	return Block{Category: "write", What: name, Hint: hint, Grant: policy.Grant{
		Key: policy.Unprotect, Value: paths.Spell(name, s.Config().Workspace), Path: name,
		Warning: "this lets the command run code on the host: " + reason,
	}}
}
