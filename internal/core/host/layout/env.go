package layout

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/policy"
)

const defaultPath = "/usr/local/bin:/usr/bin:/bin"

func (p *planner) pass(names ...string) {
	for _, name := range names {
		if value, ok := p.Host.Getenv(name); ok {
			p.plan.Env[name] = value
		}
	}
}

// searchPath returns the host's PATH without its relative entries, which would lead into the workspace.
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
	p.pass("USER")
	dirs := p.searchPath()
	if tools := p.Host.ToolsDir(); tools != "" && !strings.Contains(tools, ":") {
		dirs = slices.Insert(slices.DeleteFunc(dirs, func(dir string) bool { return dir == tools }), 0, tools)
	}
	p.plan.Env["PATH"] = strings.Join(dirs, ":")
	p.plan.Env["CORDON"] = "1"
}

func (p *planner) addEnv() error {
	if uid, _ := p.identity(); uid == 0 { // tar would try to give its files away, and fail
		p.plan.Env["TAR_OPTIONS"] = "--no-same-owner"
	}
	p.passVisible("DOTNET_ROOT")
	p.addPresetSettings()
	p.pointJavaAtGateway()
	p.setListed()
	p.addRoots()
	return nil
}

// passVisible passes each variable that names a path which the sandbox shows.
func (p *planner) passVisible(names ...string) {
	for _, name := range names {
		if dir := p.Host.PathVariable(name, ""); dir != "" && p.shows(p.fs.Resolve(dir)) {
			p.pass(name)
		}
	}
}

// setListed runs last: what the policy names wins over what Cordon chose, but not over a placeholder.
func (p *planner) setListed() {
	for _, entry := range p.Policy.Entries(policy.EnvPass) {
		p.pass(entry.Text)
	}
	for _, entry := range p.Policy.Entries(policy.EnvSet) {
		p.plan.Env[entry.Name] = entry.Text
	}
	maps.Copy(p.plan.Env, p.secrets.Env)
	maps.Copy(p.plan.Env, p.secrets.Placeholders)
}
