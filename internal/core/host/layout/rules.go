package layout

import (
	"path"
	"slices"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/printable"
)

func (p *planner) addRule(kind link.RuleKind, name, glob, text string) {
	p.plan.Rules = append(p.plan.Rules, link.Rule{Kind: kind, Path: name, Glob: glob, Text: text})
}

// addRules says what the guard, or else the mounts and the sweep, must protect.
func (p *planner) addRules() {
	p.addRule(link.Workspace, p.Workspace, "", "")
	p.addRule(link.HostHome, p.Host.Home, "", "")
	if p.repository != "" {
		p.addRule(link.Repository, p.repository, "", "")
	}
	var roots []string
	for _, name := range parentsFirst(p.grants) {
		if p.writableTop(name) == name && p.flagsFor(name, p.grants[name].mode)&link.Device == 0 {
			roots = append(roots, name)
			p.addRule(link.Guarded, name, "", "")
		}
	}
	for _, entry := range p.Policy.Entries(policy.Map) {
		p.addRule(link.Mapped, path.Join(p.Workspace, entry.Name), "", path.Join(p.Workspace, entry.Text))
	}
	for _, entry := range p.Policy.Entries(policy.Unprotect) {
		// A link that a command could have made must not carry the exception over to another path.
		pattern := entry.Path()
		place := p.fs.Resolve(pattern.Root)
		if !slices.ContainsFunc(place.Links, func(l hostfs.Link) bool { return p.isHostile(l.Path) }) {
			pattern.Root = place.Path
		}
		p.addRule(link.Unprotected, pattern.Root, pattern.Glob, "")
	}
	p.addDenials()
	p.addUnsaved()
	p.addUserGitRules(roots)
	p.addShadowRules(roots)
	p.addDotfileRules()
	p.addProjectRules(roots)
}

// addProjectRules protects the project files of the user's own profiles at any depth, as the built-in names are.
func (p *planner) addProjectRules(roots []string) {
	for _, name := range p.ProjectNames() {
		if paths.Covering(name) != nil {
			continue
		}
		p.restrictName(link.Protected, path.Join(p.Workspace, name), "", paths.AgentReason)
		for _, root := range roots {
			p.addRule(link.Protected, root, "**"+paths.Spell("/"+name, "/"), paths.AgentReason)
		}
	}
}

// restrictName adds a rule for where a name leads, and for each link on the way.
func (p *planner) restrictName(kind link.RuleKind, name, glob, text string) {
	place := p.fs.Resolve(name)
	for _, step := range place.Links {
		if p.isWritable(step.Path) {
			p.addRule(link.LinkOnPath, step.Path, "", text)
		}
	}
	p.addRule(kind, place.Path, glob, text)
}

func (p *planner) addDenials() {
	for _, entry := range p.Policy.Entries(policy.DenyWrite) {
		for _, pattern := range append(p.mappedTwins(entry.Path()), entry.Path()) {
			hint := printable.Denial(entry.Text, entry.Origin) + ", as --unprotect does not lift that"
			p.restrictName(link.Denied, pattern.Root, pattern.Glob, hint)
			if p.plan.Guarded {
				p.plan.Paths = append(p.plan.Paths, PathAccess{pattern.String(), accessProtected, entry.Origin})
			}
		}
	}
	for _, restrictions := range []map[string]restriction{p.hidden, p.frozen} {
		for name, r := range restrictions {
			if p.isWritable(name) && r.reopened == nil && r.grant == "" {
				p.addRule(link.Denied, name, "", r.howToAllow())
			}
		}
	}
	for name := range p.hidden {
		if p.isVisible(name) {
			p.addRule(link.Hidden, name, "", "")
		}
		if shown := p.hidden[name].disguise; shown != "" && p.shape.Unmounted {
			p.addRule(link.Disguised, name, "", p.onHost(shown))
		} else if shown != "" {
			p.addRule(link.Disguised, name, "", "")
		}
	}
}

// addUnsaved names what undo leaves alone.
func (p *planner) addUnsaved() {
	// A worktree that was made for the run goes when that ends, and its result is a branch.
	if p.Origin != p.Workspace {
		p.addRule(link.Unsaved, p.Workspace, "", "")
		if p.gitDir != "" {
			p.addRule(link.Unsaved, p.gitDir, "", "")
		}
	}
	// A checkpoint must make no copy of a secret that the command cannot change.
	for name, r := range p.hidden {
		isEditable := r.disguise != "" && p.plan.Guarded && !p.shape.Copied
		if p.isWritable(name) && r.reopened == nil && !isEditable {
			p.addRule(link.Unsaved, name, "", "")
		}
	}
}

// markGuardWritten marks the mounts where Landlock is to refuse writes, so that only the guard performs them.
// Landlock's write rule covers all beneath a folder, so a private folder with a host's path in it is marked too.
func (p *planner) markGuardWritten(mounts []link.Mount) {
	for i, m := range mounts {
		if m.Flags&link.Writable == 0 || m.Flags&link.Device != 0 || m.Op == link.Proc {
			continue
		}
		isScratch := p.isScratch(m)
		// Another run could move a host's path beneath any folder of the lasting home.
		_, isPartOfHome := p.keptName(m.Path, m)
		if isScratch {
			p.addRule(link.Scratch, m.Path, "", "")
		}
		if p.plan.Guarded && (!isScratch || p.shape.Unmounted || isPartOfHome || p.holdsOthers(m.Path)) {
			mounts[i].Flags |= link.GuardWritten
		}
	}
}
