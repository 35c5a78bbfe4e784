package layout

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/policy"
)

// proxyPort is on the sandbox's own loopback, above the ports that the kernel
// hands out and those that servers favour.
const proxyPort = 61080

const defaultPath = "/usr/local/bin:/usr/bin:/bin"

func (p *planner) pass(names ...string) {
	for _, name := range names {
		if value, ok := p.Host.Getenv(name); ok {
			p.plan.Env[name] = value
		}
	}
}

// searchPath returns the host's PATH, less relative entries: those lead into the workspace.
func (p *planner) searchPath() []string {
	value, _ := p.Host.Getenv("PATH")
	var dirs []string
	for dir := range strings.SplitSeq(value, ":") {
		if path.IsAbs(dir) && !slices.Contains(dirs, path.Clean(dir)) {
			dirs = append(dirs, path.Clean(dir))
		}
	}
	if len(dirs) == 0 {
		return strings.Split(defaultPath, ":")
	}
	return dirs
}

func (p *planner) setBasics() {
	p.pass("USER", "LANG", "TERM", "COLORTERM", "TZ")
	for _, variable := range p.Host.Environ {
		if name, value, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "LC_") {
			p.plan.Env[name] = value
		}
	}
	dirs := p.searchPath()
	if tools := p.Host.ToolsDir(); tools != "" && !strings.Contains(tools, ":") {
		dirs = slices.Insert(slices.DeleteFunc(dirs, func(dir string) bool { return dir == tools }), 0, tools)
	}
	p.plan.Env["PATH"] = strings.Join(dirs, ":")
	p.plan.Env["CORDON"] = "1"
}

// setProxy points clients at the gateway. It is there even with no network,
// so that a refusal comes with its reason.
func (p *planner) setProxy() {
	p.plan.Walls.ProxyPort = proxyPort
	address := "127.0.0.1:" + strconv.Itoa(proxyPort)
	// Python's httpx fails on a SOCKS all_proxy, and reads the lower-case name first.
	for _, name := range []string{"HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy", "all_proxy"} {
		p.plan.Env[name] = "http://" + address
	}
	p.plan.Env["ALL_PROXY"] = "socks5h://" + address
	p.plan.Env["NO_PROXY"] = "localhost,127.0.0.1,::1,0.0.0.0"
	p.plan.Env["no_proxy"] = p.plan.Env["NO_PROXY"]
}

// setListed runs last: what the policy names wins over what Cordon chose.
func (p *planner) setListed() {
	for _, entry := range p.Policy.Entries(policy.EnvPass) {
		p.pass(entry.Text)
	}
	for _, entry := range p.Policy.Entries(policy.EnvSet) {
		p.plan.Env[entry.Name] = entry.Text
	}
}
