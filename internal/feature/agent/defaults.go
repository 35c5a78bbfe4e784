package agent

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/feature/credentials"
	"github.com/cordon/cordon/internal/feature/limits"
	"github.com/cordon/cordon/internal/feature/limits/cgroup"
	"github.com/cordon/cordon/internal/feature/secret"
)

// defaults returns the agent's settings, which the user's config can override. own is that config alone, and program
// is the path that the sandbox must see to run the agent. It also sets l.Keyless, and may add a warning.
func (l *Launch) defaults(own *config.Config, request Request, program string) (settings []config.Setting, err error) {
	set := func(key policy.Key, values ...string) {
		settings = append(settings, config.Setting{Key: key.String(), Values: values, Origin: paths.AgentOrigin})
	}
	denied, err := deniedSets(request.Permit)
	if err != nil {
		return nil, err
	}
	held, err := l.stored()
	if err != nil {
		return nil, err
	}
	settings = append(settings, config.AgentCooldown())
	set(policy.CommandsDeny, denied...)
	set(policy.TmpExec, "false")
	set(policy.EnvSet, append([]string{"TMPDIR=" + layout.ExecTmp}, l.agent.env...)...)
	if own.Policy.On(policy.Offline) {
		set(policy.EnvSet, "npm_config_offline=true") // otherwise OpenCode waits a minute for the registry
	}
	set(policy.NoFile, "4096")
	if !own.IsWritable("/tmp") || own.Workspace == "/tmp" {
		set(policy.TmpSize, "512m")
	}
	for _, limit := range []struct {
		key               policy.Key
		controller, value string
	}{{policy.Memory, cgroup.Memory, "4g"}, {policy.CPUs, cgroup.CPU, "2"}, {policy.Pids, cgroup.Pids, "512"}} {
		if limits.HasCgroup(own, limit.controller) {
			set(limit.key, limit.value)
		}
	}
	if program != "" {
		set(policy.Read, paths.Spell(program, own.Workspace))
	}
	if request.Login {
		set(policy.Allow, l.agent.loginHosts(nil)...)
		return settings, nil
	}
	set(policy.Allow, "@npm", "@go", "@pypi", "@crates", "@gems")
	if len(held) > 0 {
		l.checkedHosts = l.agent.loginHosts(held)
		set(policy.Allow, l.checkedHosts...)
	}
	if key := l.agent.chooseKey(own, request.Args); key != "" {
		set(policy.UseCredentials, key)
		if len(held) > 0 && len(l.agent.credentials) == 1 {
			l.Warnings = append(l.Warnings, "there is both a key and a login, and the key is used; "+
				"to use the login, unset the key or remove it from the store")
		}
	} else if len(held) == 0 && !mayReachModel(own.Policy, request.Args) {
		l.Keyless = l.agent.keyless()
	}
	return settings, nil
}

// deniedSets returns the sets of dangerous commands that are not permitted.
func deniedSets(permitted []string) ([]string, error) {
	if len(permitted) == 0 {
		return []string{paths.Dangerous}, nil
	}
	denied := slices.Clone(policy.CommandSets)
	for _, name := range permitted {
		if name != paths.Dangerous && !slices.Contains(policy.CommandSets, name) {
			return nil, fmt.Errorf("--permit: there is no set %q; use %s, or one of %s",
				name, paths.Dangerous, strings.Join(policy.CommandSets, ", "))
		}
		denied = slices.DeleteFunc(denied, func(set string) bool { return set == name || name == paths.Dangerous })
	}
	return denied, nil
}

// chooseKey returns the credential to give to the agent, among those that have a value: that of the model's provider,
// if the arguments name one, or else the first. It returns "" if the user's config has chosen already.
func (a *Agent) chooseKey(own *config.Config, args []string) (chosen string) {
	used, _ := own.Policy.UsedCredentials()
	if slices.ContainsFunc(used, func(c policy.Credential) bool { return slices.Contains(a.credentials, c.Name) }) {
		return ""
	}
	known := own.Policy.KnownCredentials()
	for _, name := range a.credentials {
		at := slices.IndexFunc(known, func(c policy.Credential) bool { return c.Name == name })
		if !credentials.Has(own.Host, known[at]) {
			continue
		}
		namesProvider := func(arg string) bool {
			return strings.HasPrefix(strings.TrimPrefix(arg, "--model="), name+"/")
		}
		if chosen == "" || slices.ContainsFunc(args, namesProvider) {
			chosen = name
		}
	}
	return chosen
}

// mayReachModel reports whether the agent may work with neither a built-in credential nor a login.
func mayReachModel(p *policy.Policy, args []string) bool {
	used, _ := p.UsedCredentials()
	isKey := func(entry policy.Entry) bool { return secret.NamesSecret(cmp.Or(entry.Name, entry.Text)) }
	isForModel := func(c policy.Credential) bool { return c.Name != "github" && len(c.Hosts) > 0 }
	needsNoModel := func(arg string) bool {
		return slices.Contains([]string{"--help", "-h", "--version", "-v", "-V"}, arg)
	}
	return p.On(policy.Offline) || len(p.Entries(policy.HostPorts)) > 0 ||
		slices.ContainsFunc(used, isForModel) ||
		slices.ContainsFunc(slices.Concat(p.Entries(policy.EnvPass), p.Entries(policy.EnvSet)), isKey) ||
		slices.ContainsFunc(args, needsNoModel)
}

// keyless returns the error that tells the user how to get a key or a login.
func (a *Agent) keyless() error {
	var variables []string
	for _, c := range policy.BuiltInCredentials() {
		if slices.Contains(a.credentials, c.Name) {
			variables = append(variables, c.Env[0])
		}
	}
	return fmt.Errorf("%s has neither a key nor a login here; "+
		"set %s, or store a key with `cordon secret set %s`, or log in with `cordon %s --login`",
		a.Title, strings.Join(variables, " or "), variables[0], a.Name)
}
