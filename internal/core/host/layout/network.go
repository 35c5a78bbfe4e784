package layout

import (
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

func (p *planner) addNetwork() error {
	p.plan.Walls.HostPorts = p.Policy.Ports(policy.HostPorts)
	if p.hasNetwork() {
		p.plan.Walls.Routes = true
	}
	p.setProxy()
	p.addResolver()
	p.addHosts()
	p.addSockets()
	for _, preset := range p.Presets {
		maps.Copy(p.plan.Env, preset.Env)
		for name, content := range preset.Files {
			isAtTopOfCopy := p.shape.Copied && path.Dir(name) == "/" // a pod can add no file there
			if !p.isAskedFor(name) && !isAtTopOfCopy {
				p.replaceFile(name, content)
			}
		}
	}
	return p.checkPorts()
}

func (p *planner) hasNetwork() bool {
	return len(p.Policy.Entries(policy.Allow)) > 0 && !p.Policy.On(policy.Offline)
}

func (p *planner) checkPorts() error {
	for _, entry := range append(p.Policy.Granted(policy.HostPorts), p.Policy.Granted(policy.Publish)...) {
		if entry.Port() == link.GatewayPort || slices.Contains(p.secrets.Ports, entry.Port()) {
			return fmt.Errorf("%s: port %d is the gateway's own; use another", entry.Origin, entry.Port())
		}
		if entry.Key == policy.Publish && slices.Contains(p.plan.Walls.HostPorts, entry.Port()) {
			const format = "%s: port %d is in both %s and %s, so it would lead to itself; drop one"
			return fmt.Errorf(format, entry.Origin, entry.Port(), policy.Publish, policy.HostPorts)
		}
	}
	return nil
}

// setProxy points clients at the gateway. It is there even with no network,
// so that a refusal comes with its reason.
func (p *planner) setProxy() {
	address := "127.0.0.1:" + strconv.Itoa(link.GatewayPort)
	// Python's httpx fails on a SOCKS all_proxy, and reads the lower-case name first.
	for _, name := range []string{"HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy", "all_proxy"} {
		p.plan.Env[name] = "http://" + address
	}
	p.plan.Env["ALL_PROXY"] = "socks5h://" + address
	p.plan.Env["NO_PROXY"] = "localhost,127.0.0.1,::1,0.0.0.0,127.0.0.0/8"
	if own, err := os.Hostname(); err == nil && own != "localhost" {
		p.plan.Env["NO_PROXY"] += "," + own
	}
	p.plan.Env["no_proxy"] = p.plan.Env["NO_PROXY"]
}

// replaceFile shows content wherever a name leads, and returns that real path. It returns "" and does nothing if the
// policy names that place, or if the host has no file there to cover.
func (p *planner) replaceFile(name, content string) (replaced string) {
	place := hostfs.Place{Path: name}
	if !paths.Within(name, link.OwnDir) && (!p.shape.Image || p.isVisible(name)) {
		place = p.fs.Resolve(name)
	}
	_, isHidden := covering(p.hidden, place.Path)
	isMasked := p.hidden[place.Path].grant != "" // only for the credentials in it, which the new content lacks
	own, _, isOwn := nearest(p.private, place.Path)
	if granted, _, isShown := nearest(p.grants, place.Path); isShown && len(granted) > len(own) {
		isOwn = false // the host's folder covers the sandbox's own there
	}
	switch {
	case (isHidden && !isMasked) || isOwn || p.grants[place.Path].writable || p.plantedLink(place, nil) != "":
		return ""
	case !p.isVisible(path.Dir(place.Path)):
		p.addOwn(link.Mount{Op: link.File, Path: place.Path, Source: content})
	case place.Exists && place.Mode.IsRegular():
		source := link.OwnDir + "/" + strings.ReplaceAll(name[1:], "/", "-")
		for p.private[source].Path != "" { // a/b and a-b come to the same
			source += "-"
		}
		p.addOwn(link.Mount{Op: link.File, Path: source, Source: content})
		p.addOwn(link.Mount{Op: link.Copy, Flags: link.IsFile, Path: place.Path, Source: source})
	default:
		return ""
	}
	delete(p.hidden, place.Path)
	p.addLinks(place)
	return place.Path
}

// addStandIn is replaceFile for a file that holds no secret. It reports whether the file is replaced.
func (p *planner) addStandIn(name, content string) bool {
	replaced := p.replaceFile(name, content)
	if replaced != "" {
		p.standIns = append(p.standIns, replaced)
	}
	return replaced != ""
}

// addResolver leaves out the host's search domains, which would be tried on every name.
func (p *planner) addResolver() {
	p.plan.Walls.NameServer = 1 // where clients ask if they have no settings
	if p.addStandIn("/etc/resolv.conf", "nameserver 127.0.0.53\nsearch .\noptions ndots:0\n") {
		p.plan.Walls.NameServer = 53
	}
}

// addHosts drops from /etc/hosts each name that must reach the gateway as a name, and not as an address. The gateway
// reads the real file.
func (p *planner) addHosts() {
	const name, largest = "/etc/hosts", 64 << 10
	data, err := hostfs.ReadFile(name, largest)
	if hostfs.IsAbsent(err) {
		return
	}
	if err != nil || p.shape.Image {
		p.addStandIn(name, "127.0.0.1 localhost\n::1 localhost\n")
		return
	}
	if kept, differs := filterHosts(string(data), p.staysInside); differs {
		p.addStandIn(name, kept)
	}
}

// staysInside reports whether an entry of /etc/hosts may be resolved in the sandbox.
func (p *planner) staysInside(name string, addr netip.Addr) bool {
	if !addr.IsLoopback() {
		return strings.HasPrefix(name, "ip6-")
	}
	target, err := policy.ParseTarget(name, 0)
	_, isRedirected := p.Policy.Redirect(target)
	if err != nil || target.IsLocalhost() {
		return true
	}
	return (!isRedirected && !p.Policy.OpensPrivate(addr)) || !p.Policy.ReachesName(target.Name)
}

func filterHosts(text string, keep func(name string, addr netip.Addr) bool) (kept string, differs bool) {
	var out strings.Builder
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, "#")
		words := strings.Fields(line)
		if len(words) < 2 {
			continue
		}
		addr, _ := netip.ParseAddr(words[0])
		names := slices.DeleteFunc(words[1:], func(name string) bool { return !keep(name, addr) })
		differs = differs || len(names) < len(words)-1
		if len(names) > 0 {
			out.WriteString(words[0] + " " + strings.Join(names, " ") + "\n")
		}
	}
	return out.String(), differs
}

// socketVariables pass if the socket that they name does.
var socketVariables = []string{"SSH_AUTH_SOCK", "DOCKER_HOST", "CONTAINER_HOST"}

func (p *planner) addSockets() {
	entries := p.Policy.Granted(policy.Sockets)
	if len(entries) == 0 {
		return
	}
	for i, names := range p.expand(entries, forGrant) {
		found := false
		for _, name := range names {
			for _, name := range p.socketsAt(name) {
				p.addSocket(p.fs.Resolve(name), entries[i].Origin)
				found = true
			}
		}
		if !found {
			p.warn("%s: there is no socket at %s; start its server first", entries[i].Origin, entries[i].Text)
		}
	}
	for _, variable := range socketVariables {
		value, _ := p.Host.Getenv(variable)
		if name := strings.TrimPrefix(value, "unix://"); path.IsAbs(name) && p.sockets[p.fs.Resolve(name).Path] != "" {
			p.addLinks(p.fs.Resolve(name))
			p.pass(variable)
		}
	}
}

// socketsAt returns name if it is a socket, or those directly in it if it is a folder.
func (p *planner) socketsAt(name string) (names []string) {
	const mostEntries = 10_000
	if p.fs.Resolve(name).Mode&fs.ModeSocket != 0 {
		return []string{name}
	}
	entries, _, _ := hostfs.List(name, mostEntries)
	for _, entry := range entries {
		if entry.Type()&fs.ModeSocket != 0 {
			names = append(names, path.Join(name, entry.Name()))
		}
	}
	return names
}

func (p *planner) addSocket(place hostfs.Place, origin string) {
	by, isHidden := covering(p.hidden, place.Path)
	// Even within the workspace, a link could lead to a socket that was not named.
	planted := slices.IndexFunc(place.Links, func(l hostfs.Link) bool { return p.isHostile(l.Path) })
	switch {
	case planted >= 0:
		p.warn(plantedWarning, origin, place.Links[planted].Path)
	case isHidden:
		p.warn("%s: %s is hidden (%s), so it stays out of reach", origin, place.Path, by.origin)
	case isGrantable(place):
		p.addLinks(place)
		p.addOwn(link.Mount{Op: link.Bind, Flags: link.IsFile | link.Socket, Path: place.Path, Source: place.Path})
		p.sockets[place.Path] = origin
	}
}
