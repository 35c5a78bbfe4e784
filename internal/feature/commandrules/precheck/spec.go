package precheck

import (
	"path"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// Spec returns a config's command rules, with the folders that judging a command depends on.
func Spec(c *config.Config) link.Commands {
	spec := link.Commands{Workspace: c.Workspace, Home: c.Workspace}
	if c.Policy.Text(policy.Home) != "workspace" {
		spec.Home = hostfs.Resolve(c.Host.Home).Path
	}
	for entry := range c.Policy.All() {
		rule := link.CommandRule{List: link.CommandList(entry.ListID), Text: entry.Text, Origin: entry.Origin}
		switch entry.Key {
		case policy.Write:
			root := hostfs.Resolve(entry.Path().Root).Path
			spec.Writable = append(spec.Writable, link.Rule{Path: root, Glob: entry.Path().Glob})
			continue
		case policy.CommandsDeny:
			rule.List = link.DenyList
		case policy.CommandsOutside:
			rule.List = link.OutsideList
		case policy.CommandsPermit:
			rule.List = link.PermitList
		case policy.CommandsAllow:
		default:
			continue
		}
		spec.Rules = append(spec.Rules, rule)
	}
	search, _ := c.Host.Getenv("PATH")
	for _, entry := range c.Policy.Entries(policy.EnvSet) {
		if entry.Name == "PATH" {
			search = entry.Text
		}
	}
	for dir := range strings.SplitSeq(search, ":") {
		if path.IsAbs(dir) {
			spec.Path = append(spec.Path, path.Clean(dir))
		}
	}
	return spec
}

// ForSandbox is Spec for one sandbox. On a backend with no mounts, the sandbox's own folders have paths on the host,
// and so count as writable places too.
func (Rules) ForSandbox(c *config.Config, plan *layout.Plan, shape layout.Shape) link.Commands {
	spec := Spec(c)
	for _, rule := range plan.Rules {
		if shape.Unmounted && rule.Kind == link.Scratch {
			spec.Writable = append(spec.Writable, link.Rule{Path: rule.Path, Glob: "*"})
		}
	}
	for _, m := range plan.Walls.Mounts {
		isPrivateHome := m.Path == spec.Home && m.Source != m.Path
		if isPrivateHome || (len(spec.HomeMounts) > 0 && m.Source == m.Path && paths.Within(m.Path, spec.Home)) {
			spec.HomeMounts = append(spec.HomeMounts, m.Path)
		}
	}
	return spec
}
