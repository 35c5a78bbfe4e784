package agent

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/feature/credentials"
	"github.com/cordon/cordon/internal/feature/secret"
)

// Provider says how the agent chooses its model's provider.
type Provider struct {
	// Credentials names the built-in credentials that the agent can use, the likeliest first.
	Credentials []string `toml:"credentials"`
}

type chosenProvider struct {
	// key is the name of the credential that the agent gets, or "".
	key string
}

// findProvider sets l.Keyless if the agent has no key. findLogin clears that if it has a login.
func (l *Launch) findProvider() error {
	if l.request.Login {
		return nil
	}
	if l.provider.key = l.agent.chooseKey(l.own, l.args); l.provider.key != "" {
		l.set(policy.UseCredentials, l.provider.key)
	} else if !mayReachModel(l.own.Policy, l.args) && len(l.agent.Provider.Credentials) > 0 {
		l.Keyless = l.agent.keyless()
	}
	used, err := l.own.Policy.UsedCredentials()
	for _, key := range l.own.Policy.KnownCredentials() {
		isUsed := func(c policy.Credential) bool { return c.Name == key.Name }
		if key.Name != l.provider.key && !slices.ContainsFunc(used, isUsed) {
			continue
		}
		switch {
		case l.agent.Name == "codex" && key.Name == "openai":
			// Codex's built-in provider takes a key only from a login, so define a provider that reads the variable.
			base, _ := key.Base()
			address := "https://" + strings.TrimSuffix(base.String(), ":443") + key.BasePath
			const provider = `model_providers.cordon={name="OpenAI",wire_api="responses",base_url=%s,env_key=%s}`
			l.agent.Command = append(l.agent.Command, "-c", `model_provider="cordon"`,
				"-c", fmt.Sprintf(provider, quoted(address), quoted(key.Env[0])))
		case l.agent.Name == "opencode" && slices.Contains(l.agent.Provider.Credentials, key.Name):
			// OpenCode prefers a stored login to the variable, but the gateway refuses that as somebody else's key.
			options := object(l.agent.Files).child("/etc/opencode/opencode.json").child("provider").child(key.Name).
				child("options")
			options["apiKey"] = fmt.Sprintf("{env:%s}", key.Env[0])
			if key.Name == "anthropic" && key.BaseURLEnv != "" && key.BasePath == "" {
				options["baseURL"] = fmt.Sprintf("{env:%s}/v1", key.BaseURLEnv)
			}
		}
	}
	return err
}

// chooseKey returns the credential to give to the agent, among those that have a value: that of the model's provider,
// if the arguments name one, or else the first. It returns "" if the user's config has chosen already.
func (a *Agent) chooseKey(own *config.Config, args []string) (chosen string) {
	used, _ := own.Policy.UsedCredentials()
	if slices.ContainsFunc(used, func(c policy.Credential) bool { return slices.Contains(a.Provider.Credentials, c.Name) }) {
		return ""
	}
	known := own.Policy.KnownCredentials()
	for _, name := range a.Provider.Credentials {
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
		if slices.Contains(a.Provider.Credentials, c.Name) {
			variables = append(variables, c.Env[0])
		}
	}
	return fmt.Errorf("%s has neither a key nor a login here; "+
		"set %s, or store a key with `cordon secret set %s`, or log in with `cordon %s --login`",
		a.Title, strings.Join(variables, " or "), variables[0], a.Name)
}
