package layout

import (
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/git/gitconfig"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// A sandbox has no SSH key, but a code host serves the same repositories over HTTPS. So for a host that has a
// credential, git gets insteadOf settings that send SSH addresses there. The repository's config stays as it is.

// SSHRoutes finds the HTTPS addresses that stand for SSH addresses.
type SSHRoutes struct {
	// hosts are the patterns of the credentials' hosts.
	hosts  []string
	config *sshHosts
}

// NewSSHRoutes reads the user's ssh config, for its aliases.
func NewSSHRoutes(c *config.Config, hosts []string) *SSHRoutes {
	return &SSHRoutes{hosts: hosts, config: readSSHHosts(c)}
}

// sshFronts has the names under which code hosts serve SSH on the port of HTTPS.
var sshFronts = map[string]string{
	"ssh.github.com": "github.com", "altssh.gitlab.com": "gitlab.com", "altssh.bitbucket.org": "bitbucket.org",
}

// sshRoute says that base stands for start, the part of an SSH address before the repository's path.
type sshRoute struct {
	start, base string
	// server is where ssh would connect.
	server policy.Target
}

// OverHTTPS returns an address, or the start of one, for HTTPS. It returns it unchanged if there is no such route.
func (r *SSHRoutes) OverHTTPS(address string) string {
	if route, found := r.find(address); found {
		return route.base + address[len(route.start):]
	}
	return address
}

func (r *SSHRoutes) find(address string) (route sshRoute, found bool) {
	start, authority := splitSSH(address)
	alias, port, hasPort := strings.Cut(authority[strings.LastIndexByte(authority, '@')+1:], ":")
	if alias == "" {
		return route, false
	}
	name := r.config.resolve(alias)
	if hasPort {
		name += ":" + port
	}
	server, err := policy.ParseAuthority(name, gitconfig.SSHPort)
	if err != nil {
		return route, false
	}
	web := server
	if front, isFront := sshFronts[web.Name]; isFront {
		web.Name = front
	}
	// HTTPS is on its usual port, or else on the one that the credential names.
	ports := []uint16{443}
	for _, host := range r.hosts {
		named, _ := policy.ParseAuthority(host, 443)
		ports = append(ports, named.Port)
	}
	for _, web.Port = range ports {
		if web.Port != 0 && (policy.Credential{Hosts: r.hosts}).Covers(web) {
			return sshRoute{start, "https://" + strings.TrimSuffix(web.String(), ":443") + "/", server}, true
		}
	}
	return route, false
}

// splitSSH returns the part of an SSH address before the repository's path, and the USER@HOST:PORT in that. Both are
// empty for any other address.
func splitSSH(address string) (start, authority string) {
	scheme, rest, isURL := strings.Cut(address, "://")
	if isURL {
		authority, _, hasPath := strings.Cut(rest, "/")
		if !hasPath || !slices.Contains([]string{"ssh", "git+ssh", "ssh+git"}, scheme) {
			return "", ""
		}
		return scheme + "://" + authority + "/", authority
	}
	authority, name, hasColon := strings.Cut(address, ":")
	switch {
	case !hasColon || strings.Contains(authority, "/") || strings.HasPrefix(name, ":"):
		return "", ""
	case strings.HasPrefix(name, "/"):
		return authority + ":/", authority
	}
	return authority + ":", authority
}

// sshRoute finds no route to a server that the run was given over SSH, unless its pushes are to be judged.
func (p *planner) sshRoute(address string) (route sshRoute, found bool) {
	g := &p.userGit
	if len(p.secrets.Logins) == 0 {
		return route, false
	}
	if g.routes == nil {
		var hosts []string
		for _, login := range p.secrets.Logins {
			hosts = append(hosts, login.Host)
		}
		g.routes = NewSSHRoutes(p.Config, hosts)
	}
	route, found = g.routes.find(address)
	hasSSH := p.Policy.Reaches(route.server) && (p.hasSSHAgent() || p.Policy.AllowsByName(route.server))
	return route, found && (!hasSSH || p.Policy.Permits(paths.PullRequest))
}

// rerouted turns an insteadOf that leads to SSH into one that leads to HTTPS, as git applies only one to an address.
func (p *planner) rerouted(s gitconfig.Setting) (_ gitconfig.Setting, isChanged bool) {
	_, base := s.Split()
	route, found := p.sshRoute(base)
	if found {
		s.Key = "url." + route.base + base[len(route.start):] + "." + s.Name()
	}
	return s, found
}

// sshSettings returns the settings for the routes. Of two insteadOfs with the same value git takes the first, so those
// in first must precede all others. They override what git inside reads for itself.
func (p *planner) sshSettings() (first, last []gitconfig.Setting) {
	if len(p.secrets.Logins) == 0 {
		return nil, nil
	}
	g := &p.userGit
	addresses := p.likelySSHAddresses()
	var rewritten []string
	for _, s := range slices.Concat(g.active, gitconfig.Flatten(g.place.Holds, g.repository...)) {
		if s.IsAddress() {
			addresses = append(addresses, s.Value)
		}
		if s.Role() != gitconfig.Rewrite {
			continue
		}
		changed, isChanged := p.rerouted(s.Setting)
		isCarried := s.File != systemGitConfig && slices.Contains(g.active, s)
		if isChanged && !isCarried && !p.isSecretSetting(changed) {
			first = append(first, changed)
		}
		if s.Name() == "insteadof" && strings.Contains(s.Value, ":") {
			rewritten = append(rewritten, s.Value)
		}
	}
	for _, address := range addresses {
		route, found := p.sshRoute(address)
		isUsersToRewrite := func(start string) bool { return strings.HasPrefix(route.start, start) }
		setting := gitconfig.Setting{Key: "url." + route.base + ".insteadof", Value: route.start}
		if found && !slices.ContainsFunc(rewritten, isUsersToRewrite) && !slices.Contains(last, setting) {
			last = append(last, setting)
		}
	}
	return first, last
}

// likelySSHAddresses returns those of the submodules, and the usual forms for what a command may go on to clone.
func (p *planner) likelySSHAddresses() (addresses []string) {
	const mostModules = 1000
	data, _ := hostfs.ReadBeneath(p.Workspace, ".gitmodules", gitconfig.MaxFileSize)
	for _, s := range gitconfig.Parse(data) {
		if s.IsAddress() && len(addresses) < mostModules {
			addresses = append(addresses, s.Value)
		}
	}
	p.sshRoute("") // which reads the aliases
	names := p.userGit.routes.config.aliases()
	for _, login := range p.secrets.Logins {
		if server, err := policy.ParseAuthority(login.Host, 443); err == nil && !IsAPIHost(server.Name) {
			names = append(names, server.Name)
		}
	}
	for _, name := range names {
		for _, form := range []string{
			"git@%:", "git@%:/", "%:", "ssh://git@%/", "ssh://git@%:22/", "ssh://%/", "git+ssh://git@%/",
		} {
			addresses = append(addresses, strings.Replace(form, "%", name, 1))
		}
	}
	for front := range sshFronts {
		addresses = append(addresses, "ssh://git@"+front+":443/")
	}
	slices.Sort(addresses)
	return addresses
}

// IsAPIHost reports whether a name is one under which a code host serves only its API, and no repositories.
func IsAPIHost(name string) bool {
	return strings.HasPrefix(name, "api.") || strings.HasPrefix(name, "uploads.")
}
