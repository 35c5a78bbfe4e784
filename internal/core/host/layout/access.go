package layout

import (
	"slices"

	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/reach"
)

// Sees reports whether a command could read the host's file at a real path.
func (p *Plan) Sees(name string) bool { return p.hostReach().At(name) != reach.None }

// MayWrite reports whether the mounts let a command write at a real path. Package protect may still refuse.
func (p *Plan) MayWrite(name string) bool { return p.hostReach().At(name) == reach.Write }

// IsPinned reports whether a real path must stay where it is, as a restriction leads through it.
func (p *Plan) IsPinned(name string) bool { return p.planner.pins[name] }

// IsStandIn reports whether a mount replaces a file of the host's only to suit the sandbox, and not to hide anything.
func (p *Plan) IsStandIn(m link.Mount) bool {
	_, isHidden := p.Masks[m.Path]
	return !isHidden && slices.Contains(p.planner.standIns, m.Path)
}

// hostReach is for callers on the host, which act on a path as it is there. Most runs never ask, so it is built late.
func (p *Plan) hostReach() *reach.Map {
	p.reachOnce.Do(func() {
		for _, m := range p.Walls.Mounts {
			// Every sandbox has the basic devices, and a socket is only for connecting. Neither is a grant of a file.
			_, isOwn := p.planner.private[m.Path]
			if p.IsStandIn(m) || (isOwn && reach.Of(m) == reach.Special) {
				continue
			}
			if _, isHidden := p.Masks[m.Path]; !isHidden && p.isMapped(m.Path) {
				m.Source = m.Path
			}
			p.reach.Add(m)
		}
	})
	return &p.reach
}

// isMapped reports whether filesystem.map shows another folder at a path, or above it.
func (p *Plan) isMapped(name string) bool {
	return slices.ContainsFunc(p.Rules, func(rule link.Rule) bool {
		return rule.Kind == link.Mapped && paths.Within(name, rule.Path)
	})
}
