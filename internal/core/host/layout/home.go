package layout

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/host/home"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

const (
	// spareHome is where the private home stands if it cannot stand at the host's. Otherwise it is a link to that,
	// as the scripts and environments in a lasting home may name it.
	spareHome = link.OwnDir + "/home"
	// HomesDir is in the state directory. Its last name is the format's version.
	HomesDir = "homes/v1"
)

// privateHome is the plan for the sandbox's home.
type privateHome struct {
	// at is its real path in the sandbox, or "" if the workspace serves as the home.
	at string
	// host is the real path of the user's own home, or "".
	host string
	// kept is its folder on the host, or "" if it is a tmpfs.
	kept string
	// items has what Cordon puts in it, by their names.
	items map[string]home.Item
	// copies has the sandbox's own files that are to be copied into it, by their names there.
	copies map[string]string
}

// isAtHost reports whether the home stands at the host's home path.
func (h *privateHome) isAtHost() bool { return h.at != "" && h.at == h.host }

// holds reports whether a real path in the sandbox is the home, or lies in it.
func (h *privateHome) holds(name string) bool { return h.at != "" && paths.Within(name, h.at) }

// nameOf returns the name of a host's real path within the user's home.
func (h *privateHome) nameOf(onHost string) (name string, isInHome bool) {
	name, isInHome = strings.CutPrefix(onHost, h.host+"/")
	return name, isInHome && h.host != ""
}

// add adds an item, and the folders above it.
func (h *privateHome) add(item home.Item) {
	for dir := path.Dir(item.Name); dir != "."; dir = path.Dir(dir) {
		if h.items[dir].Kind.IsLink() {
			return
		}
	}
	h.items[item.Name] = item
	for dir := path.Dir(item.Name); dir != "."; dir = path.Dir(dir) {
		h.items[dir] = home.Item{Kind: home.Folder, Name: dir}
	}
}

func (p *planner) addHome() error {
	p.home.items = map[string]home.Item{}
	p.home.copies = map[string]string{}
	if p.Host.Home != "" {
		p.home.host = p.fs.Resolve(p.Host.Home).Path
	}
	switch kind := p.Policy.Text(policy.Home); {
	case p.Launch != nil:
		p.placeHome(p.Launch.Home)
	case kind == "workspace":
		p.plan.Env["HOME"] = p.Workspace
	case kind == "ephemeral":
		p.placeHome("")
	case p.Host.StateDir() == "":
		return errors.New("there is nowhere to keep a private home; " +
			`set HOME or XDG_STATE_HOME, or set filesystem.home = "ephemeral"`)
	default:
		p.placeHome(p.fs.Resolve(path.Join(p.Host.StateDir(), HomesDir, homeName(p.Origin, p.Agent))).Path)
	}
	if uid, _ := p.identity(); uid == 0 && p.findProgram("yarn") != "" {
		// For root, Yarn 1 takes /usr/local/share for the home.
		p.plan.Env["XDG_CACHE_HOME"] = p.plan.Env["HOME"] + "/.cache"
	}
	p.addPasswd(p.plan.Env["HOME"])
	return nil
}

// placeHome takes the home's folder on the host, or "" for a home that ends with the run.
func (p *planner) placeHome(kept string) {
	p.home.kept = kept
	p.home.at = spareHome
	p.plan.Env["HOME"] = spareHome
	if p.canStandAtHost() {
		p.home.at = p.home.host
		p.plan.Env["HOME"] = p.Host.Home
		p.links[spareHome] = p.home.at
		p.addLinks(p.fs.Resolve(p.Host.Home))
		p.linkCallersPath()
	} else {
		p.linkListedGrants()
	}
	mount := link.Mount{Op: link.Tmpfs, Flags: link.Writable | link.Personal, Path: p.home.at, Source: p.tmpSize()}
	if kept != "" {
		mount = link.Mount{Op: link.Bind, Flags: link.Writable, Path: p.home.at, Source: kept}
		if !p.fs.Exists(kept) {
			p.plan.Folders = append(p.plan.Folders, Folder{kept, 0o700})
		}
	}
	p.addOwn(mount)
	p.scratch[p.home.at] = true
}

// linkCallersPath keeps the path by which the user's shell reached the workspace, as where ~/src is a link.
func (p *planner) linkCallersPath() {
	dir := p.Host.PathVariable("PWD", "")
	if place := p.fs.Resolve(dir); dir != "" && paths.Within(place.Path, p.Workspace) {
		isPlanted := func(l hostfs.Link) bool { return p.isHostile(l.Path) }
		if !slices.ContainsFunc(place.Links, isPlanted) {
			p.addLinks(place)
		}
	}
}

// canStandAtHost is false where the home would cover something else: a grant, the sandbox's own files, or an image's.
func (p *planner) canStandAtHost() bool {
	if p.home.host == "" || p.shape.Unmounted || p.shape.Image {
		return false
	}
	place := p.fs.Resolve(p.Host.Home)
	if p.isVisible(place.Path) || !isGrantable(place) || p.plantedLink(place, nil) != "" {
		return false
	}
	isCovered := func(own string) bool { return paths.Within(own, place.Path) }
	return !slices.ContainsFunc(slices.Concat(systemPaths, withheld, []string{"/var/tmp", "/dev/shm"}), isCovered)
}

// linkListedGrants makes ~ lead to what the policy grants in the user's home, from a home that stands elsewhere.
func (p *planner) linkListedGrants() {
	for _, granted := range parentsFirst(p.grants) {
		if name, isInHome := p.home.nameOf(granted); isInHome && p.grants[granted].isListed {
			p.home.add(home.Item{Kind: home.Shortcut, Name: name, Content: granted})
		}
	}
}

// homeName is where a workspace's home for one agent is kept. It is stored
// state: changing it would orphan every home.
func homeName(workspace, agent string) string {
	name := journal.WorkspaceName(workspace) + "/"
	if agent == "" {
		return name + "default"
	}
	if server, found := strings.CutPrefix(agent, policy.MCPPrefix); found {
		return name + "mcp-" + server
	}
	return name + "agent-" + agent
}

// keptName returns the name in the lasting home of a path beneath a mount, if that shows a part of the home.
func (p *planner) keptName(name string, above link.Mount) (inHome string, isKept bool) {
	if p.home.kept == "" || above.Op != link.Bind || !p.scratch[above.Path] {
		return "", false
	}
	return strings.CutPrefix(above.Source+name[len(above.Path):], p.home.kept+"/")
}

// addMountPoint has the home hold what a mount needs. A link needs no mount after that.
func (p *planner) addMountPoint(name string, mount link.Mount) {
	item := home.Item{Kind: home.Folder, Name: name}
	if mount.Op == link.Symlink {
		item = home.Item{Kind: home.Link, Name: name, Content: mount.Source}
	} else if mount.Flags&link.IsFile != 0 {
		item.Kind = home.File
	}
	p.home.add(item)
}

// furnishTmpfs has init make the items of a home that ends with the run.
func (p *planner) furnishTmpfs() error {
	// Another program cannot make files beneath the sandbox's own folder.
	if p.home.at == "" || p.home.kept != "" || (p.shape.Scratch != "" && !p.home.isAtHost()) {
		return nil
	}
	for name, item := range p.home.items {
		if item.Kind.IsLink() {
			p.links[p.home.at+"/"+name] = item.Content
		} else if item.Kind != home.Folder {
			p.addOwn(link.Mount{Op: link.File, Path: p.home.at + "/" + name, Source: item.Content})
		}
	}
	return nil
}

// listHomeItems follows assemble, which adds the mount points.
func (p *planner) listHomeItems() error {
	p.plan.Home.Dir = p.home.kept
	p.fillCopies()
	p.guardSealedHome()
	for _, name := range slices.Sorted(maps.Keys(p.home.items)) {
		p.plan.Home.Items = append(p.plan.Home.Items, p.home.items[name])
	}
	return nil
}

// narrowLinks replaces a link to a folder that is visible only in part with a link to each of those parts. Where
// ~/.cache is a link to another disk, the rest of it is then still private and writable.
func (p *planner) narrowLinks() error {
	if !p.home.isAtHost() {
		return nil
	}
	named := slices.Concat(parentsFirst(p.grants), parentsFirst(p.links), parentsFirst(p.private))
	for _, name := range parentsFirst(p.links) {
		if !p.home.holds(name) || p.isVisible(name) {
			continue
		}
		target := p.fs.Resolve(name).Path
		if _, isOwn := p.private[target]; isOwn || p.isVisible(target) {
			continue
		}
		delete(p.links, name)
		for _, part := range named {
			_, _, isCovered := nearest(p.links, name+strings.TrimPrefix(part, target))
			if strings.HasPrefix(part, target+"/") && !isCovered {
				p.links[name+part[len(target):]] = part
			}
		}
	}
	return nil
}

// addPasswd gives the user's account the sandbox's home: Java and ssh look
// there, not at HOME. It also covers accounts that come from a directory service.
func (p *planner) addPasswd(dir string) {
	place := p.fs.Resolve("/etc/passwd")
	data, err := hostfs.ReadFile(place.Path, 16<<20)
	if err != nil || p.shape.Image || strings.ContainsAny(dir, ":\n") {
		return
	}
	user, group := p.identity()
	uid := strconv.Itoa(user)
	name := p.plan.Env["USER"]
	if name == "" || strings.ContainsAny(name, ":\n") {
		name = "user" + uid
	}
	own := []string{name, "x", uid, strconv.Itoa(group), "", dir, "/bin/sh"}
	var others []string
	for line := range strings.Lines(string(data)) {
		if fields := strings.Split(strings.TrimSpace(line), ":"); len(fields) == len(own) && fields[2] == uid {
			// The guard can read only the file that is made here, so it is told the real home.
			p.addRule(link.HostHome, fields[5], "", fields[0])
			own = fields
			own[1] = "x"
			own[5] = dir
		} else {
			others = append(others, line)
		}
	}
	p.plan.Env["USER"] = own[0]
	passwd := fmt.Sprintln(strings.Join(own, ":")) + strings.Join(others, "")
	p.addOwn(link.Mount{Op: link.File, Path: link.OwnDir + "/passwd", Source: passwd})
	if _, g, visible := nearest(p.grants, place.Path); visible && !g.writable {
		p.addOwn(link.Mount{Op: link.Copy, Flags: link.IsFile, Path: place.Path, Source: link.OwnDir + "/passwd"})
		p.standIns = append(p.standIns, place.Path)
	}
}
