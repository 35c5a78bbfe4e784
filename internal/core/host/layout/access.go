package layout

import (
	"slices"

	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Sees reports whether a command could read the host's file at a real path.
func (p *Plan) Sees(name string) bool {
	_, hidden := covering(p.hidden, name)
	return p.planner.isVisible(name) && !hidden
}

// MayWrite reports whether a real path is writable, but for what the guard protects.
func (p *Plan) MayWrite(name string) bool {
	_, frozen := covering(p.frozen, name)
	return p.Sees(name) && !frozen && slices.ContainsFunc(p.writable, func(root string) bool { return paths.Within(name, root) })
}

// IsPinned reports whether a real path must stay where it is, as a restriction leads through it.
func (p *Plan) IsPinned(name string) bool { return p.planner.pins[name] }
