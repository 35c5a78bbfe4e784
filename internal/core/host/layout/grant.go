package layout

import (
	"io/fs"
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// grant makes a host path visible.
type grant struct {
	writable bool
	mode     fs.FileMode
	origin   string
	// isListed means that the policy names the path.
	isListed bool
}

var systemPaths = []string{
	"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt",
	"/etc/hosts", // some distributions keep it elsewhere
	"/nix/store", "/run/current-system", "/gnu/store",
	"/sys/devices/system/cpu", // runtimes count cores and caches here
}

func (p *planner) grantSystem() {
	tools := p.Host.ToolsDir()
	if tools != "" {
		p.grantPath(tools, "tools directory")
	}
	if p.shape.Image {
		p.plan.Env["PATH"] = ""
		p.plan.Walls.ImagePath = true
		if tools != "" && !strings.Contains(tools, ":") {
			p.plan.Env["PATH"] = tools
		}
		return
	}
	for _, name := range systemPaths {
		p.grantPath(name, "system")
	}
	if runtime.GOOS == "darwin" {
		p.grantMacOS("")
	}
}

// grantWritable runs before the other grants, so that they know which links a command could have made.
func (p *planner) grantWritable() {
	writable := p.Policy.On(policy.WorkspaceWritable)
	p.addGrant(p.Workspace, grant{writable, fs.ModeDir, "workspace", false})
	if p.repository = p.findRepository(); p.repository != "" {
		p.addGrant(p.repository, grant{writable, fs.ModeDir, "the workspace's repository", false})
	}
	p.grantJJRepo(grant{writable, fs.ModeDir, "the workspace's repository", false})
	p.grantListed(policy.Write)
}

const plantedWarning = "%s: not following %s, a link that a sandboxed command can change; name its target instead"

// grantListed grants the entries of policy.Read or policy.Write.
func (p *planner) grantListed(key policy.Key) {
	writable := key == policy.Write
	type match struct {
		place  hostfs.Place
		origin string
	}
	var matches []match
	entries := p.Policy.Entries(key)
	// One write grant can hold a link that another passes through, in either order.
	beside := map[string]bool{}
	for i, names := range p.expand(entries, forGrant) {
		if len(names) == 0 && writable && entries[i].Path().Glob == "" && !p.isWritable(entries[i].Path().Root) {
			const format = "%s: %s does not exist, so it cannot be made writable; create it first"
			p.warn(format, entries[i].Origin, entries[i].Text)
		}
		for _, name := range names {
			place := p.fs.Resolve(name)
			matches = append(matches, match{place, entries[i].Origin})
			if writable {
				beside[place.Path] = true
			}
		}
	}
	for _, m := range matches {
		planted := p.plantedLink(m.place, beside)
		switch {
		case planted != "":
			p.warn(plantedWarning, m.origin, planted)
		case !isGrantable(m.place):
			p.warn("%s: %s is not shown, as it would expose the host's processes or terminals", m.origin, m.place.Path)
		case m.place.Exists:
			p.addLinks(m.place)
			p.addGrant(m.place.Path, grant{writable, m.place.Mode, m.origin, true})
		}
	}
}

// grantPath shows a path that Cordon chose, if it exists and is safe to follow.
func (p *planner) grantPath(name, origin string) bool {
	place := p.fs.Resolve(name)
	if name == "" || !place.Exists || !isGrantable(place) || p.plantedLink(place, nil) != "" {
		return false
	}
	p.addLinks(place)
	p.addGrant(place.Path, grant{mode: place.Mode, origin: origin})
	return true
}

func (p *planner) addLinks(place hostfs.Place) {
	for _, link := range place.Links {
		p.links[link.Path] = link.Target
	}
}

// plantedLink returns a link on the way to place that a command could have
// made, unless place lies in the workspace anyway.
func (p *planner) plantedLink(place hostfs.Place, alsoWritable map[string]bool) string {
	if paths.Within(place.Path, p.Workspace) && p.isWritable(place.Path) {
		return ""
	}
	for _, link := range place.Links {
		if _, _, beside := nearest(alsoWritable, link.Path); beside || p.isHostile(link.Path) {
			return link.Path
		}
	}
	return ""
}

func isGrantable(place hostfs.Place) bool {
	return !paths.Within(place.Path, "/proc") && !paths.Within(place.Path, "/dev/pts") &&
		place.Path != "/dev" && !paths.Within(place.Path, link.OwnDir)
}

func (p *planner) addGrant(name string, g grant) {
	if paths.Within(link.OwnDir, name) {
		p.grantChildren(name, g)
		return
	}
	if existing, ok := p.grants[name]; ok && (existing.writable || !g.writable) {
		return
	}
	p.grants[name] = g
}

// withheld are left out of a grant of "/". The sandbox has its own, and the
// host's /run and /tmp hold sockets that lead out.
var withheld = []string{"/proc", "/dev", "/sys", "/tmp", "/run", link.OwnDir}

// grantChildren grants what is in a folder, in place of the folder, so that the sandbox can add its own files there.
func (p *planner) grantChildren(dir string, g grant) {
	entries, _, _ := hostfs.List(dir, 0)
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		place := p.fs.Resolve(name)
		switch {
		case slices.Contains(withheld, name):
		case len(place.Links) > 0:
			p.links[name] = place.Links[0].Target
		case place.Exists:
			p.addGrant(name, grant{g.writable, place.Mode, g.origin, g.isListed})
		}
	}
}

// isWritable reports whether any grant makes a real path writable, before denials.
func (p *planner) isWritable(name string) bool { return p.writableTop(name) != "" }

// isHostile reports whether a repository or a command chose what is at a real path.
func (p *planner) isHostile(name string) bool {
	return paths.Within(name, p.Workspace) || p.isWritable(name) || p.WasWritable(name)
}

// writableTop returns the outermost writable grant that holds name, or "".
func (p *planner) writableTop(name string) (top string) {
	for {
		at, g, found := nearest(p.grants, name)
		if !found {
			return top
		}
		if g.writable {
			top = at
		}
		name = path.Dir(at)
	}
}

func (p *planner) isVisible(name string) bool {
	_, _, found := nearest(p.grants, name)
	return found
}
